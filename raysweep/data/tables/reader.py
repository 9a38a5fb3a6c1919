"""The one reader of users' tables. A cell is text unless its source gives it a type: none is guessed from a sample."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd

from raysweep import limits
from raysweep._util.wording import plain_name
from raysweep.data.tables.delimited import delimited, json_lines, workbook
from raysweep.data.tables.opening import (
    check_expansion,
    check_lines,
    check_size,
    inner_suffix,
    lines_of,
    open_text,
    reading,
)
from raysweep.data.tables.table import Table, Wanted, origin_of
from raysweep.data.tables.typed import PACKAGE_READERS, data_frame, package_file, parquet, parquet_in_parts
from raysweep.errors import InputError

PARQUET = (".parquet", ".pq")
_WORKBOOK = (".xlsx", ".xlsm")
_JSON = (".jsonl", ".ndjson", ".json")
_NOT_READ = (".xls", ".ods", ".numbers", ".rds", ".rda", ".rdata", ".sav", ".feather", ".arrow", ".pkl", ".pickle")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_ROWS_AT_ONCE = 100_000


def read_table(
    path: Path | pd.DataFrame, required: Sequence[str], optional: Sequence[str] = (), **options: Any
) -> Table:
    """Read the `required` columns, and those of `optional` that are there. `options` are the rest of `Wanted`."""
    wanted = Wanted(origin_of(path), required, optional, **options)
    if isinstance(path, Path) and path.is_dir():
        return _whole_folder(path, wanted)
    (table,) = _tables(path, wanted, None)
    return table


def read_in_parts(
    path: Path | pd.DataFrame,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    rows: int | None = None,
    **options: Any,
) -> Iterator[Table]:
    """As `read_table`, for a table that need not fit in memory. A workbook or a package's file is loaded whole."""
    wanted, rows = Wanted(origin_of(path), required, optional, **options), rows or _ROWS_AT_ONCE
    for table in _tables(path, wanted, rows):
        for first in range(0, len(table.cells), rows):
            yield replace(table, cells=table.cells.iloc[first : first + rows])


def _tables(path: Path | pd.DataFrame, wanted: Wanted, most: int | None) -> Iterator[Table]:
    """One for each file or, where its format allows that, for each `most` rows."""
    with reading(wanted.origin):
        if isinstance(path, pd.DataFrame):
            yield data_frame(path, wanted)
        elif path.is_dir():
            for file in _files_in(path):
                yield from _part_of(path, file, wanted, most)
        else:
            yield from _file(path, wanted, most)


def _file(path: Path, wanted: Wanted, most: int | None) -> Iterator[Table]:
    kind = inner_suffix(path)
    if kind in _NOT_READ:
        raise InputError(f"{path}: {kind} files are not read. Use CSV, TSV, JSON Lines, parquet or xlsx.")
    if kind in (*PARQUET, *_WORKBOOK, *PACKAGE_READERS) and kind != path.suffix.lower():
        raise InputError(f"{path}: a {kind} file is read only as it is. Unpack it.")
    check_expansion(path)
    if kind in PARQUET:
        yield from parquet_in_parts(path, wanted, most) if most else [parquet(path, wanted)]
    elif kind in _WORKBOOK:
        yield workbook(path, wanted)
    elif kind in PACKAGE_READERS:
        yield package_file(path, wanted)
    else:
        if most is None and (path.stat().st_size > limits.ROWS or kind != path.suffix.lower()):
            check_lines(path, wanted.encoding)
        read = json_lines if kind in _JSON else delimited
        with open_text(path, wanted.encoding) as stream:
            yield from read(lines_of(stream, wanted.origin), wanted, most)


def _whole_folder(folder: Path, wanted: Wanted) -> Table:
    with reading(folder):
        files = _files_in(folder)
    stored, expanded = sum((folder / file).stat().st_size for file in files), 0
    frames: list[pd.DataFrame] = []
    for file in files:
        (part,) = _part_of(folder, file, wanted, None)
        if frames and set(part.cells) != set(frames[0]):
            raise InputError(f"{folder}: {file} has other columns than {files[0]}. A folder must hold one table.")
        check_size(folder, expanded := expanded + part.cells.memory_usage(index=False, deep=True).sum(), stored)
        frames.append(part.cells)
    filled = [frame for frame in frames if len(frame)] or frames
    return replace(part, cells=pd.concat(filled))


def _part_of(folder: Path, file: Path, wanted: Wanted, most: int | None) -> Iterator[Table]:
    """A level of the file's path, such as split=train, stands for a column."""
    asked = {plain_name(name): name for name in (*wanted.required, *wanted.optional)}
    pairs = (map(unquote, level.split("=", 1)) for level in file.parent.parts)
    keys = {asked[plain_name(key)]: value.replace(_NO_VALUE, "") for key, value in pairs if plain_name(key) in asked}
    required = [name for name in wanted.required if name not in keys]
    for part in _tables(folder / file, replace(wanted, origin=str(folder / file), required=required), most):
        places = [f"{place} of {file}" for place in part.cells.index]
        yield replace(part, origin=wanted.origin, cells=part.cells.assign(**keys).set_axis(places))


def _files_in(folder: Path) -> list[Path]:
    """In the order of their numbers, without the marks and checksums that lie beside them."""
    if (folder / "_delta_log").exists():
        raise InputError(f"{folder}: a Delta table keeps its deleted rows in these files too. Export it as parquet.")
    files = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    files = [file for file in files if file.suffix == ".parquet" or (folder / file).stat().st_size]  # Spark's empty CSV
    files = [file for file in files if not any(level[0] in "._" and "=" not in level for level in file.parts)]
    for file in files:
        if not re.fullmatch(r"(?:[^/]*=[^/]*/)*(?:part[-.]\d[^/]*|(?:[\da-f-]+|data_?\d*)\.parquet)", file.as_posix()):
            raise InputError(
                f"{folder}: a folder is read as one table only if it holds numbered parts, such as part-00000.parquet, "
                f"and this one holds {file}. Name the table's own file."
            )
    if not files:
        raise InputError(f"{folder}: this folder holds no table.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), file.as_posix()))
