"""Files that a user asks for by name."""

import csv
import json
import os
import secrets
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain, starmap
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raysweep._util.wording import not_a_formula
from raysweep.data.tables.cells import SYNTHETIC_COLUMN
from raysweep.data.text.cohort import Cohort
from raysweep.errors import InputError, StorageError, listed

PREDICTIONS = (".parquet", ".csv", ".jsonl")


def check_path(path: Path, source: Path | None = None, suffixes: Sequence[str] = (".parquet",)) -> None:
    if source and path.resolve() == source.resolve():
        raise InputError(f"--to {path}: that is the file to be read, which would be lost.")
    if path.suffix not in suffixes or not path.parent.is_dir():
        raise InputError(f"--to {path}: expected a {listed([*suffixes], 'or')} file in a folder that exists.")
    if path.is_dir() or not os.access(path.parent, os.W_OK | os.X_OK):
        raise InputError(f"--to {path}: a file cannot be written there.")


def _parquet(first: pa.Table, tables: Iterable[pa.Table], path: Path) -> None:
    with pq.ParquetWriter(path, first.schema, compression="zstd") as writer:
        for table in tables:
            writer.write_table(table)


def _csv(first: pa.Table, tables: Iterable[pa.Table], path: Path) -> None:
    """Lists are written as JSON. So is a note, whose offsets would be spoilt by a guard against formulas."""

    def written(name: str, cell: object) -> object:
        return json.dumps(cell) if isinstance(cell, list) or (name == "text" and cell) else not_a_formula(cell)

    with path.open("w", encoding="utf-8", newline="") as file:
        (writer := csv.writer(file)).writerow(first.column_names)
        for row in (row for table in tables for row in table.to_pylist()):
            writer.writerow(starmap(written, row.items()))


def _jsonl(first: pa.Table, tables: Iterable[pa.Table], path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(row)}\n" for table in tables for row in table.to_pylist())


def write(tables: Iterable[pa.Table], path: Path) -> None:
    """The file appears whole, or not at all."""
    tables, writer = iter(tables), {".parquet": _parquet, ".csv": _csv, ".jsonl": _jsonl}[path.suffix]
    first, temporary = next(tables), path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        writer(first, chain([first], tables), temporary)
        temporary.replace(path)
    except OSError as error:
        raise StorageError(f"{path}: could not be written ({os.strerror(error.errno or 0)}).") from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def export_cohort(cohort: Cohort, path: Path) -> None:
    write((_table(cohort, rows) for rows in cohort.slices(np.arange(len(cohort.examples)))), path)


def _table(cohort: Cohort, rows: np.ndarray) -> pa.Table:
    examples = cohort.examples.iloc[rows]
    return pa.table(
        {
            "subject_id": examples["group_id"].to_numpy(np.int64),
            cohort.id_name: examples["doc_id"].to_numpy(np.int64),
            "split": examples["split"].tolist(),
            "text": pa.array(cohort.texts(rows), pa.large_string()),
            **{name: values.to_numpy() for name, values in cohort.labels.iloc[rows].items()},
            **({SYNTHETIC_COLUMN: np.ones(len(rows), np.int8)} if cohort.synthetic else {}),
        }
    )
