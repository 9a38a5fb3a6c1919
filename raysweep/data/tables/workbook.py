"""Excel workbooks."""

import re
from itertools import islice
from pathlib import Path
from typing import Any

from raysweep.data.tables.rows import HEADER_WITHIN, cell_of, select, table_with_numbers
from raysweep.data.tables.table import Columns, Table
from raysweep.errors import InputError


def workbook(path: Path, wanted: Columns, sheet: str | None) -> Table:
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
        return table_with_numbers(wanted, *select(wanted, header, place, rows, "row"), "row")


def _as_shown(cell: Any) -> str:
    """A workbook keeps 007 as 7 with a format, and a carriage return as _x000D_."""
    text = cell_of(cell.value)
    if cell.data_type == "n" and text.isdecimal() and re.fullmatch("0+", cell.number_format):
        return text.zfill(len(cell.number_format))
    return text if cell.data_type == "n" else text.replace("_x000D_", "\r")
