"""The one reader of users' tables. A cell is text unless its source gives it a type: none is guessed from a sample."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd

from raysweep._util.wording import plain_name
from raysweep.data.tables.delimited import delimited_rows, json_lines, json_lines_in_parts, table_of, workbook
from raysweep.data.tables.opening import check_expansion, check_size, inner_suffix, lines_of, open_text, reading
from raysweep.data.tables.table import Columns, Table
from raysweep.data.tables.typed import PACKAGE_READERS, data_frame, package_file, parquet, parquet_in_parts
from raysweep.errors import InputError

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_PARQUET, _WORKBOOK = (".parquet", ".pq"), (".xlsx", ".xlsm")
_JSON, _ROWS_AT_ONCE = (".jsonl", ".ndjson", ".json"), 100_000
_NOT_READ = (".xls", ".ods", ".numbers", ".rds", ".rda", ".rdata", ".sav", ".feather", ".arrow", ".pkl", ".pickle")


def folder_of_parts(folder: Path, wanted: Columns, read_file: Callable[[Path, Columns], Table]) -> Table:
    files, expanded = parts_of(folder), 0
    frames: list[pd.DataFrame] = []
    stored = sum((folder / file).stat().st_size for file in files)
    asked = {plain_name(name): name for name in (*wanted.required, *wanted.optional)}
    for file in files:
        # A folder such as split=train stands for a column.
        pairs = (map(unquote, level.split("=", 1)) for level in file.parent.parts)
        keys = {asked[plain_name(key)]: value for key, value in pairs if plain_name(key) in asked}
        required = [name for name in wanted.required if name not in keys]
        with reading(folder / file):
            part = read_file(folder / file, replace(wanted, origin=str(folder / file), required=required))
        cells = part.cells.assign(**{key: value.replace(_NO_VALUE, "") for key, value in keys.items()})
        if frames and set(cells) != set(frames[0]):
            raise InputError(f"{folder}: {file} has other columns than {files[0]}. A folder must hold one table.")
        check_size(folder, expanded := expanded + cells.memory_usage(deep=True).sum(), stored)
        frames.append(cells.set_axis([f"{place} of {file}" for place in cells.index]))
    filled = [frame for frame in frames if len(frame)] or frames
    return replace(part, origin=wanted.origin, cells=pd.concat(filled))


def parts_of(folder: Path) -> list[Path]:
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


def read_table(
    path: Path | pd.DataFrame,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    others: bool | Callable[[str], bool] = False,
    encoding: str = "utf-8",
    sheet: str | None = None,
    quotes: str = "doubled",
) -> Table:
    """Read the `required` columns, those of `optional` that are there, and with `others` the rest too."""
    wanted = Columns("the data frame" if isinstance(path, pd.DataFrame) else str(path), required, optional, others)
    read_file = partial(_file, encoding=encoding, sheet=sheet, quotes=quotes)
    with reading(wanted.origin):
        if isinstance(path, pd.DataFrame):
            return data_frame(path, wanted, encoding)
        return folder_of_parts(path, wanted, read_file) if path.is_dir() else read_file(path, wanted)


def read_in_parts(
    path: Path | pd.DataFrame,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    rows: int | None = None,
    **options: Any,
) -> Iterator[Table]:
    """As `read_table`, for a table that need not fit in memory. A workbook or a package's file comes whole."""
    rows = rows or _ROWS_AT_ONCE
    if isinstance(path, pd.DataFrame):
        yield from _sliced(read_table(path, required, optional, **options), rows)
        return
    for file in [path / part for part in parts_of(path)] if path.is_dir() else [path]:
        wanted, encoding = Columns(str(file), required, optional), options["encoding"]
        with reading(file):
            if file.suffix.lower() in _PARQUET:
                parts = parquet_in_parts(file, wanted, encoding, rows)
            elif inner_suffix(file) in (*_NOT_READ, *_PARQUET, *_WORKBOOK, *PACKAGE_READERS):
                parts = _sliced(_file(file, wanted, **options), rows)
            else:
                parts = _text_in_parts(file, wanted, encoding, options["quotes"], rows)
            for part in parts:
                yield (
                    replace(part, cells=part.cells.rename(lambda n, own=file.name: f"{n} of {own}"))
                    if path.is_dir()
                    else part
                )


def _sliced(table: Table, rows: int) -> Iterator[Table]:
    return (replace(table, cells=table.cells.iloc[first : first + rows]) for first in range(0, len(table.cells), rows))


def _text_in_parts(path: Path, wanted: Columns, encoding: str, quotes: str, most: int) -> Iterator[Table]:
    check_expansion(path)
    with open_text(path, encoding) as stream:
        lines = lines_of(stream, wanted.origin)
        if inner_suffix(path) in _JSON:
            yield from json_lines_in_parts(lines, wanted, most)
            return
        names, rows, separator = delimited_rows(lines, wanted, quotes)
        while len((part := table_of(wanted, names, islice(rows, most), "line", separator)).cells):
            yield part


def _file(path: Path, wanted: Columns, *, encoding: str, sheet: str | None, quotes: str) -> Table:
    kind = inner_suffix(path)
    if kind in _NOT_READ:
        raise InputError(f"{path}: {kind} files are not read. Use CSV, TSV, JSON Lines, parquet or xlsx.")
    if kind in (*_PARQUET, *_WORKBOOK, *PACKAGE_READERS) and kind != path.suffix.lower():
        raise InputError(f"{path}: a {kind} file is read only as it is. Unpack it.")
    check_expansion(path)
    if kind in _PARQUET:
        return parquet(path, wanted, encoding)
    if kind in _WORKBOOK:
        return workbook(path, wanted, sheet)
    if kind in PACKAGE_READERS:
        return package_file(path, wanted, encoding)
    with open_text(path, encoding) as stream:
        if kind in _JSON:
            return json_lines(lines_of(stream, wanted.origin), wanted)
        names, rows, separator = delimited_rows(lines_of(stream, wanted.origin), wanted, quotes)
        return table_of(wanted, names, rows, "line", separator)
