"""Tables that come as rows: CSV and its kin, JSON Lines, and Excel workbooks."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, product
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from raysweep import limits
from raysweep.data.tables.table import Table, Wanted, spelt
from raysweep.errors import InputError

HEADER_WITHIN = 50
TOO_LONG = f"a cell may have at most {limits.DOCUMENT_CHARACTERS:,} characters"

Rows = Iterator[tuple[int, Sequence[str]]]
_SEPARATORS = ",;\t|"
_UNESCAPED = {'\\"': '""', "\\\\": "\\"}


class Header(NamedTuple):
    lines_above: int
    separator: str
    names: list[str]


def delimited(lines: Iterable[str], wanted: Wanted, most: int | None) -> Iterator[Table]:
    names, rows, separator = delimited_rows(lines, wanted)
    while True:
        part = dict(islice(rows, most))
        yield table_of(wanted.origin, names, part, "line", separator)
        if len(part) != most:
            return


def delimited_rows(stream: Iterable[str], wanted: Wanted) -> tuple[list[str], Rows, str]:
    """The wanted columns' names, their rows and the separator."""
    stream = iter(stream)
    if wanted.quotes == "backslash":
        stream = (re.sub(r'\\["\\]', lambda escape: _UNESCAPED[escape[0]], line) for line in stream)
    top = list(islice(stream, HEADER_WITHIN))
    above, separator, header = find_header(top, wanted)
    first = next(filter(str.strip, top[above + 1 :]), "")
    names, cells = (re.sub(r'"[^"]*(?:"|$)', '"', line).split(separator) for line in (top[above], first))
    spaced = {
        cell[0] == " " for name, cell in zip(names[1:], cells[1:], strict=False) if name[:1] == " " and cell.strip()
    }
    # R's write.table gives its row names no heading.
    if set(map(str.strip, names)) == {'"'} and re.match(r'"\d+"', first):
        row = next(csv.reader(top[above + 1 :], delimiter=separator))
        if len(row) == len(header) + 1 and row[-1]:
            header = ["", *header]
    lines = chain(top[above + 1 :], stream)
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=spaced == {True} or ' "' in cells)

    def rows() -> Rows:
        line = above + 2
        try:
            for row in reader:
                yield line, row
                line = above + 2 + reader.line_num
        except csv.Error as error:
            if "field limit" in str(error):
                raise InputError(f"{wanted.origin}, line {line}: {TOO_LONG}. Is a quote mark left open?") from None
            raise InputError(
                f"{wanted.origin}, line {line}: this row's quoting is broken or the file is cut off ({error}). "
                "A quote mark inside a quoted cell must be doubled. If it follows a backslash, as Spark writes it, "
                "set the task's `quotes` to backslash."
            ) from None

    return *_selected(wanted, header, above + 1, rows(), "line"), separator


def find_header(lines: Sequence[str], wanted: Wanted) -> Header:
    """The first line and separator that give the most of the required names."""
    if not any(line.strip() for line in lines):
        raise InputError(f"{wanted.origin}: the file is empty.")
    if "\0" in lines[0]:
        raise InputError(f"{wanted.origin}: this is not a table in text. If it is UTF-16, set the task's `encoding`.")
    csv.field_size_limit(limits.LINE_CHARACTERS)
    tried = []
    for (above, line), separator in product(enumerate(lines), _SEPARATORS):
        names = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        tried.append(Header(above, separator, names))
        if len(names) > 1 and wanted.matches(names) == len(wanted.required):
            return tried[-1]
    return max(tried, key=lambda header: (wanted.matches(header.names), -header.lines_above, len(header.names)))


def json_lines(stream: Iterable[str], wanted: Wanted, most: int | None) -> Iterator[Table]:
    """A part has the keys of its own lines and of all earlier ones."""
    every, header = _json_records(stream, wanted.origin), list[str]()
    while records := dict(islice(every, most)):
        header = list(dict.fromkeys(chain(header, *records.values())))
        rows = ((place, [_cell_of(record.get(name)) for name in header]) for place, record in records.items())
        yield _with_numbers(wanted, header, 0, rows, "line")
    if not header:
        raise InputError(f"{wanted.origin}: the file is empty.")


def _json_records(stream: Iterable[str], origin: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for place, line in ((place, line) for place, line in enumerate(stream, start=1) if line.strip()):
        try:
            record = json.loads(line, parse_int=str)  # so that a long id loses no digits
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(f"{origin}, line {place}: expected one JSON object on each line.")
        yield place, record


def workbook(path: Path, wanted: Wanted) -> Table:
    import openpyxl

    sheet = wanted.sheet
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
            headers[page.title] = max(enumerate(top, start=1), key=lambda numbered: wanted.matches(numbered[1]))
        fitting = [name for name in headers if wanted.matches(headers[name][1]) == len(wanted.required)]
        if len(fitting) > 1:
            raise InputError(f"{path}: the sheets {' and '.join(fitting)} all fit. Choose with the task's `sheet`.")
        title = max(headers, key=lambda name: wanted.matches(headers[name][1]))
        place, header = headers[title]
        cells = ([*map(_as_shown, row), *[""] * len(header)] for row in islice(book[title].rows, place, None))
        rows = ((number, row[: len(header)]) for number, row in enumerate(cells, start=place + 1))
        return _with_numbers(wanted, header, place, rows, "row")


def _as_shown(cell: Any) -> str:
    """A workbook keeps 007 as 7 with a format, and a carriage return as _x000D_."""
    text = _cell_of(cell.value)
    if cell.data_type == "n" and text.isdecimal() and re.fullmatch("0+", cell.number_format):
        return text.zfill(len(cell.number_format))
    return text if cell.data_type == "n" else text.replace("_x000D_", "\r")


def table_of(
    origin: str, names: list[str], rows: Mapping[Any, Sequence[str]], unit: str, separator: str = ","
) -> Table:
    """`rows` is by place in the file."""
    return Table(origin, pd.DataFrame(list(rows.values()), list(rows), names, "str"), unit, separator)


def _selected(
    wanted: Wanted, header: Sequence[str], header_place: int, rows: Rows, unit: str
) -> tuple[list[str], Rows]:
    """The wanted columns' names, and their cells in each row that is not empty."""
    positions = wanted.positions(header, header_place, unit)
    width = max(i for i, name in enumerate(header, start=1) if name.strip())

    def filled_rows() -> Rows:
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
                raise InputError(f"{wanted.origin}, {unit} {place}: {TOO_LONG}.")
            yield place, kept

    return list(positions), filled_rows()


class _Fraction(str):
    """A number that its file holds as one, so that no decimal mark applies to it."""


def _cell_of(value: Any) -> str:
    return _Fraction(spelt(value)) if isinstance(value, float) and value % 1 > 0 else spelt(value)


def _with_numbers(wanted: Wanted, header: Sequence[str], header_place: int, rows: Rows, unit: str) -> Table:
    """For rows made by `_cell_of`."""
    names, rows = _selected(wanted, header, header_place, rows, unit)
    kept = dict(rows)
    table = table_of(wanted.origin, names, kept, unit)
    for name, column in zip(names, zip(*kept.values(), strict=True), strict=False):
        if _Fraction in map(type, column):
            values = [float(cell) if type(cell) is _Fraction else cell for cell in column]
            table.cells[name] = pd.Series(values, table.cells.index, object)
    return table
