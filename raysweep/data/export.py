"""Parquet files that a user asks for by name."""

import os
import secrets
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raysweep.data.tables.cells import SYNTHETIC_COLUMN
from raysweep.data.text.cohort import Cohort
from raysweep.errors import InputError, StorageError


def check_parquet_path(path: Path, source: Path | None = None) -> None:
    if source and path.resolve() == source.resolve():
        raise InputError(f"--to {path}: that is the file to be read, which would be lost.")
    if path.suffix != ".parquet" or not path.parent.is_dir():
        raise InputError(f"--to {path}: expected a .parquet file in a folder that exists.")


def write_parquet(tables: Iterable[pa.Table], path: Path) -> None:
    """The file appears whole, or not at all."""
    tables = iter(tables)
    first, temporary = next(tables), path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with pq.ParquetWriter(temporary, first.schema, compression="zstd") as writer:
            for table in chain([first], tables):
                writer.write_table(table)
        temporary.replace(path)
    except OSError as error:
        raise StorageError(f"{path}: could not be written ({os.strerror(error.errno or 0)}).") from None
    finally:
        temporary.unlink(missing_ok=True)


def export_cohort(cohort: Cohort, path: Path) -> None:
    write_parquet((_table(cohort, rows) for rows in cohort.slices(np.arange(len(cohort.examples)))), path)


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
