"""From the rows of a text file or a workbook to a table."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from raysweep import limits
from raysweep.data.tables.table import Columns, Table, spelt
from raysweep.errors import InputError

HEADER_WITHIN = 50
TOO_LONG = f"a cell may have at most {limits.DOCUMENT_CHARACTERS:,} characters"

Rows = Iterator[tuple[int, Sequence[str]]]


class _Fraction(str):
    """A number that its file holds as one, so that no decimal mark applies to it."""


def cell_of(value: Any) -> str:
    return _Fraction(spelt(value)) if isinstance(value, float) and value % 1 > 0 else spelt(value)


def select(wanted: Columns, header: Sequence[str], header_place: int, rows: Rows, unit: str) -> tuple[list[str], Rows]:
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
                raise InputError(f"{wanted.origin}, {unit} {place}: {TOO_LONG}.")
            yield place, kept

    return list(positions), selected()


def table_of(wanted: Columns, names: list[str], rows: Rows, unit: str, separator: str = ",") -> Table:
    kept = dict(rows)
    cells = pd.DataFrame(list(kept.values()), index=list(kept), columns=names, dtype="str")
    return Table(wanted.origin, cells, unit, separator)


def table_with_numbers(wanted: Columns, names: list[str], rows: Rows, unit: str) -> Table:
    """For rows made by `cell_of`."""
    kept = dict(rows)
    table = table_of(wanted, names, iter(kept.items()), unit)
    for name, column in zip(names, zip(*kept.values(), strict=True), strict=False):
        if _Fraction in map(type, column):
            values = [float(cell) if type(cell) is _Fraction else cell for cell in column]
            table.cells[name] = pd.Series(values, table.cells.index, object)
    return table
