"""Tables in text: CSV and its kin, and JSON Lines."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from raysweep import limits
from raysweep.data.tables.rows import HEADER_WITHIN, TOO_LONG, Rows, cell_of, select, table_with_numbers
from raysweep.data.tables.table import Columns, Table
from raysweep.errors import InputError

_SEPARATORS = ",;\t|"
_UNESCAPED = {'\\"': '""', "\\\\": "\\"}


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


def delimited_rows(stream: Iterable[str], wanted: Columns, quotes: str = "doubled") -> tuple[list[str], Rows, str]:
    """The wanted columns' names, their rows and the separator."""
    stream = iter(stream)
    if quotes == "backslash":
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
        header = [""] * (len(row) == len(header) + 1 and row[-1] != "") + header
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

    return *select(wanted, header, above + 1, rows(), "line"), separator


def json_lines(stream: Iterable[str], wanted: Columns) -> Table:
    return next(json_lines_in_parts(stream, wanted, None))


def json_lines_in_parts(stream: Iterable[str], wanted: Columns, most: int | None) -> Iterator[Table]:
    """A part has the keys of its own lines and of all earlier ones."""
    every, header = _json_records(stream, wanted.origin), list[str]()
    while records := dict(islice(every, most)):
        header = list(dict.fromkeys(chain(header, *records.values())))
        rows = ((place, [cell_of(record.get(name)) for name in header]) for place, record in records.items())
        yield table_with_numbers(wanted, *select(wanted, header, 0, rows, "line"), "line")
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
