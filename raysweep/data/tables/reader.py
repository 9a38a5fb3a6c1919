"""The one reader of users' tables. A cell is text unless its source gives it a type: none is guessed from a sample."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pandas.api.types import is_float, is_integer

from raysweep import limits
from raysweep._util.spelling import plain_name
from raysweep.data.tables.opening import check_expansion, check_size, inner_suffix, lines_of, open_text, reading
from raysweep.data.tables.table import Columns, Table, as_text, spelt
from raysweep.errors import InputError

_SEPARATORS = ",;\t|"
HEADER_WITHIN = 50
_TOO_LONG = f"a cell may have at most {limits.DOCUMENT_CHARACTERS:,} characters"

Rows = Iterator[tuple[int, Sequence[str]]]


def read_table(
    path: Path | pd.DataFrame,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    others: bool = False,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> Table:
    """Read the `required` columns, those of `optional` that are there, and with `others` the rest too."""
    if isinstance(path, pd.DataFrame):
        return _frame(path, Columns("the data frame", required, optional, others))
    wanted = Columns(str(path), required, optional, others)
    with reading(path):
        kind = inner_suffix(path)
        if kind in (".xls", ".ods", ".numbers"):
            raise InputError(f"{path}: {kind} files are not read. Use CSV, TSV, JSON Lines, parquet or xlsx.")
        if kind in (".parquet", ".pq", ".xlsx", ".xlsm") and kind != path.suffix.lower():
            raise InputError(f"{path}: a {kind} file is compressed already, and is read only as it is. Unpack it.")
        check_expansion(path)
        if kind in (".parquet", ".pq"):
            return _parquet(path, wanted)
        if kind in (".xlsx", ".xlsm"):
            return _workbook(path, wanted, sheet)
        with open_text(path, encoding) as stream:
            if kind in (".jsonl", ".ndjson", ".json"):
                return _json_lines(lines_of(stream, wanted.origin), wanted)
            return _table(wanted, *delimited_rows(lines_of(stream, wanted.origin), wanted), "line")


def find_header(lines: Sequence[str], wanted: Columns) -> tuple[int, str, list[str]]:
    """The first line and separator that give the most of the required names: (lines above it, separator, names)."""
    csv.field_size_limit(limits.LINE_CHARACTERS)
    candidates = (
        (above, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
        for above, line in enumerate(lines)
        for separator in _SEPARATORS
    )
    if not any(line.strip() for line in lines):
        raise InputError(f"{wanted.origin}: the file is empty.")
    if "\0" in lines[0]:
        raise InputError(f"{wanted.origin}: this is not a table in text. If it is UTF-16, set the task's `encoding`.")
    tried = []
    for found in candidates:
        if len(found[2]) > 1 and wanted.matches(found[2]) == len(wanted.required):
            return found
        tried.append(found)
    return max(tried, key=lambda found: (wanted.matches(found[2]), -found[0], len(found[2])))


def delimited_rows(stream: Iterable[str], wanted: Columns) -> tuple[list[str], Rows]:
    stream = iter(stream)
    top = list(islice(stream, HEADER_WITHIN))
    above, separator, header = find_header(top, wanted)
    spaced = f"{separator} " in top[above]
    reader = csv.reader(chain(top[above + 1 :], stream), delimiter=separator, strict=True, skipinitialspace=spaced)

    def rows() -> Rows:
        line = above + 2
        try:
            for row in reader:
                yield line, row
                line = above + 2 + reader.line_num
        except csv.Error as error:
            if "field limit" in str(error):
                raise InputError(f"{wanted.origin}, line {line}: {_TOO_LONG}. Is a quote mark left open?") from None
            raise InputError(
                f"{wanted.origin}, line {line}: this row's quoting is broken or the file is cut off ({error}). "
                "A quote mark inside a quoted cell must be doubled."
            ) from None

    return _select(wanted, header, above + 1, rows(), "line")


def _select(wanted: Columns, header: Sequence[str], header_place: int, rows: Rows, unit: str) -> tuple[list[str], Rows]:
    """The wanted columns' names, and their cells in each row that is not empty."""
    positions = wanted.positions(header, header_place, unit)
    width = max(i for i, name in enumerate(header, start=1) if name.strip())

    def selected() -> Rows:
        for place, row in rows:
            if not any(map(str.strip, row)):
                continue
            if len(row) < width or any(map(str.strip, row[len(header) :])):
                raise InputError(
                    f"{wanted.origin}, {unit} {place}: this row has {len(row)} cells and the header has "
                    f"{len(header)}. A cell that holds the separator or a line break must be in quotes."
                )
            kept = [row[position] for position in positions.values()]
            if max(map(len, kept)) > limits.DOCUMENT_CHARACTERS:
                raise InputError(f"{wanted.origin}, {unit} {place}: {_TOO_LONG}.")
            yield place, kept

    return list(positions), selected()


def _table(wanted: Columns, names: list[str], rows: Rows, unit: str) -> Table:
    kept = dict(rows)
    return Table(wanted.origin, pd.DataFrame(list(kept.values()), index=list(kept), columns=names, dtype="str"), unit)


def _json_lines(stream: Iterable[str], wanted: Columns) -> Table:
    records = {}
    for place, line in enumerate(stream, start=1):
        if not line.strip():
            continue
        try:
            # Numbers keep their spelling, so that a long id loses no digits.
            records[place] = json.loads(line, parse_int=str)
        except (ValueError, RecursionError):
            records[place] = None
        if not isinstance(records[place], dict):
            raise InputError(f"{wanted.origin}, line {place}: expected one JSON object on each line.")
    if not records:
        raise InputError(f"{wanted.origin}: the file is empty.")
    header = list(dict.fromkeys(chain.from_iterable(records.values())))
    rows = ((place, [spelt(record.get(name)) for name in header]) for place, record in records.items())
    return _table(wanted, *_select(wanted, header, 0, rows, "line"), "line")


def _workbook(path: Path, wanted: Columns, sheet: str | None) -> Table:
    import openpyxl

    with path.open("rb") as stream:
        try:
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        except (KeyError, ValueError):
            raise InputError(f"{path}: this is not an Excel workbook, or it is damaged. Save it again.") from None
        if sheet is not None and sheet not in book.sheetnames:
            raise InputError(f"{path}: there is no sheet '{sheet}'. The sheets are {', '.join(book.sheetnames)}.")
        headers = {}
        for page in book.worksheets if sheet is None else [book[sheet]]:
            page.reset_dimensions()  # some programs record a wrong size, which would cut the sheet short
            top = [list(map(_as_shown, row)) for row in islice(page.rows, HEADER_WITHIN)] or [[]]
            headers[page.title] = max(enumerate(top, start=1), key=lambda found: wanted.matches(found[1]))
        fitting = [name for name in headers if wanted.matches(headers[name][1]) == len(wanted.required)]
        if len(fitting) > 1:
            raise InputError(f"{path}: the sheets {' and '.join(fitting)} all fit. Choose with the task's `sheet`.")
        title = max(headers, key=lambda name: wanted.matches(headers[name][1]))
        place, header = headers[title]
        cells = ([*map(_as_shown, row), *[""] * len(header)] for row in islice(book[title].rows, place, None))
        rows = ((number, row[: len(header)]) for number, row in enumerate(cells, start=place + 1))
        return _table(wanted, *_select(wanted, header, place, rows, "row"), "row")


def _as_shown(cell: Any) -> str:
    """A workbook keeps 007 as 7 with a format, and a carriage return as _x000D_."""
    text = spelt(cell.value)
    if cell.data_type == "n" and text.isdecimal() and re.fullmatch("0+", cell.number_format):
        return text.zfill(len(cell.number_format))
    return text.replace("_x000D_", "\r")


def _parquet(path: Path, wanted: Columns) -> Table:
    source = pq.ParquetFile(path)
    fields = {name: source.schema_arrow[at] for name, at in wanted.positions(source.schema_arrow.names).items()}
    groups = map(source.metadata.row_group, range(source.num_row_groups))
    check_size(path, max(sum(group.total_byte_size for group in groups), 8 * source.metadata.num_rows * len(fields)))
    columns, expanded = {}, 0  # a dictionary's entries count once above, however often they are used
    for name, field in fields.items():
        kind, chunks = field.type.value_type if pa.types.is_dictionary(field.type) else field.type, []
        for batch in source.iter_batches(65_536 if pa.types.is_primitive(kind) else 64, columns=[field.name]):
            chunks.append(batch[field.name].cast(kind))
            check_size(path, expanded := expanded + chunks[-1].nbytes)
            chunks[-1].validate(full=True)
        columns[name] = pa.chunked_array(chunks, kind)
    return _typed(wanted, pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype))


def _frame(frame: pd.DataFrame, wanted: Columns) -> Table:
    """A level of the index stands in for a column that is asked for by name and is not there."""
    absent = {*map(plain_name, [*wanted.required, *wanted.optional])} - {plain_name(str(name)) for name in frame}
    levels = [at for at, name in enumerate(frame.index.names) if name is not None and plain_name(str(name)) in absent]
    frame = frame.set_axis([*map(str, frame)], axis=1).reset_index(levels, allow_duplicates=True)
    positions = wanted.positions([*map(str, frame)])
    return _typed(wanted, frame.iloc[:, list(positions.values())].set_axis(list(positions), axis=1))


def _typed(wanted: Columns, frame: pd.DataFrame) -> Table:
    cells = pd.DataFrame({name: _column(column) for name, column in frame.set_axis(range(1, len(frame) + 1)).items()})
    texts = {name: as_text(column) for name, column in cells.items() if column.dtype.kind == "O"}
    kept = np.any([texts[name].str.strip() != "" if name in texts else cells[name].notna() for name in cells], axis=0)
    too_long = kept & np.any([text.str.len() > limits.DOCUMENT_CHARACTERS for text in texts.values()], axis=0)
    if too_long.any():
        raise InputError(f"{wanted.origin}, row {too_long.argmax() + 1}: {_TOO_LONG}.")
    return Table(wanted.origin, cells[kept], "row")


def _column(column: pd.Series) -> pd.Series:
    """Numbers, times and booleans stay typed. Of other cells, only numbers do not become text."""
    if column.dtype.kind in "biufM" and not isinstance(column.dtype, pd.SparseDtype):
        return column.astype(float) + 0.0 if column.dtype.kind == "f" else column  # one kind of null, and of zero
    if re.fullmatch(r"(large_)?str(ing.*)?", column.dtype.name):
        return pa.array(column).cast(pa.large_string()).fill_null("").to_pandas().set_axis(column.index)
    values = pa.array(column).to_pylist() if isinstance(column.dtype, pd.ArrowDtype) else column.astype(object)
    cells = [cell if is_float(cell) or is_integer(cell) or type(cell) is Decimal else spelt(cell) for cell in values]
    return pd.Series(cells, column.index, "str" if all(isinstance(cell, str) for cell in cells) else object)
