"""Numbers as people write them, with a decimal point or a decimal comma."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from raysweep.data.tables.cells import is_unknown
from raysweep.data.tables.table import Table, as_text


def _in_thousands(mark: str) -> str:
    return rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+"


def _is_decimal(cells: pd.Series, mark: str) -> pd.Series:
    """Where `mark` can only be the decimal mark."""
    return cells.str.fullmatch(rf"[-+]?[\d.,]*[{mark}]\d+(?:[eE][-+]?\d+)?") & ~cells.str.fullmatch(_in_thousands(mark))


def read_numbers(table: Table, columns: Sequence[str], decimal: str | None) -> pd.DataFrame:
    """The columns as floats, NaN where empty. They are read together, as their text shares a decimal mark."""
    numbers, cells = {}, {}
    for name, column in table.cells[list(dict.fromkeys(columns))].items():
        if column.dtype.kind not in "iuf":
            typed = column.mask(column.map(type).eq(str)) if column.dtype == object else pd.Series(np.nan, column.index)
            text, column = as_text(column[typed.isna()]), typed
            cells[name] = text.str.strip().str.replace("−", "-").mask(is_unknown(text))
        numbers[name] = column.astype(float)
    if decimal is None and any(column.str.contains(",").any() for column in cells.values()):
        # Typed numbers count as they would in a CSV of the same table.
        written = [*cells.values(), *(as_text(column.dropna()) for column in numbers.values())]
        used = [mark for mark in ".," if any(_is_decimal(column, mark).any() for column in written)]
        for name, column in cells.items() if not used else ():
            cause = "this comma could mark thousands or decimals; set the task's `decimal` to point or comma"
            table.refuse(column.str.fullmatch(r"[-+]?\d+,\d{3}"), name, cause)
        decimal = "comma" if used == [","] else "point"
    mark, grouping = (",", ".") if decimal == "comma" else (".", ",")
    for name, column in cells.items():
        grouped = column.str.fullmatch(rf"{_in_thousands(grouping)}(?:[{mark}]\d*)?")
        plain = column.mask(grouped, column.str.replace(grouping, ""))
        readable = plain.str.fullmatch(rf"[-+]?(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:[eE][-+]?\d+)?") | column.isna()
        numbers[name] = numbers[name].fillna(plain.where(readable, "inf").str.replace(mark, ".").astype(float))
    for name, column in numbers.items():  # what could not be read is infinite too
        table.refuse(np.isinf(column), name, f"expected a number with a decimal {decimal or 'point'}, or an empty cell")
    return pd.DataFrame(numbers, index=table.cells.index)
