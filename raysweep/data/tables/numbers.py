"""Numbers as people write them, with a decimal point or a decimal comma."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from raysweep.data.tables.cells import is_unknown
from raysweep.data.tables.table import Table


def _in_thousands(mark: str) -> str:
    return rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+"


def _is_decimal(cells: pd.Series, mark: str) -> pd.Series:
    """Where `mark` can only be the decimal mark."""
    return cells.str.fullmatch(rf"[-+]?[\d.,]*[{mark}]\d+(?:[eE][-+]?\d+)?") & ~cells.str.fullmatch(_in_thousands(mark))


def read_numbers(table: Table, columns: Sequence[str], decimal: str | None) -> pd.DataFrame:
    """The columns as floats, NaN where empty. They are read together, as they share a decimal mark."""
    cells = {
        name: table.cells[name].str.strip().str.replace("−", "-").mask(is_unknown(table.cells[name]))
        for name in columns
    }
    if decimal is None:
        used = [mark for mark in ".," if any(_is_decimal(column, mark).any() for column in cells.values())]
        for name, column in cells.items() if not used else ():
            cause = "this comma could mark thousands or decimals; set the task's `decimal` to point or comma"
            table.refuse(column.str.fullmatch(r"[-+]?\d+,\d{3}"), name, cause)
        decimal = "comma" if used == [","] else "point"
    mark, grouping = (",", ".") if decimal == "comma" else (".", ",")
    numbers = {}
    for name, column in cells.items():
        grouped = column.str.fullmatch(rf"{_in_thousands(grouping)}(?:[{mark}]\d*)?")
        plain = column.mask(grouped, column.str.replace(grouping, ""))
        readable = plain.str.fullmatch(rf"[-+]?(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:[eE][-+]?\d+)?")
        numbers[name] = plain.where(readable).str.replace(mark, ".").astype(float)
        cause = f"expected a number with a decimal {decimal}, or an empty cell"
        table.refuse(column.notna() & ~np.isfinite(numbers[name]), name, cause)
    return pd.DataFrame(numbers, index=table.cells.index)
