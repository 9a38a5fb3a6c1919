"""Numbers as people write them, with a decimal point or a decimal comma."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from raysweep.data.tables.cells import is_unknown
from raysweep.data.tables.table import Table, as_text

COUNT = r"[-+]?(?:\d{1,7}(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?0?\d)?"
"""A time that is a number of hours or the like, and no date."""


def _in_thousands(mark: str) -> str:
    return rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+"


def _shows_decimal(cells: pd.Series, mark: str, grouping: str) -> bool:
    """Whether some cell can be read only with `mark` as the decimal mark."""
    ends_so = cells.str.fullmatch(rf"[-+]?[\d.,]*[{mark}]\d+(?:[eE][-+]?\d+)?")
    in_millions = cells.str.fullmatch(rf"{_in_thousands(grouping)}[{grouping}]\d{{3}}")
    return bool((ends_so & ~cells.str.fullmatch(_in_thousands(mark)) | in_millions).any())


def _decimal_mark(table: Table, cells: dict[str, pd.Series], typed: dict[str, pd.Series]) -> str:
    if table.separator == "," and not any(column.str.contains(r",|\.\d+\.").any() for column in cells.values()):
        return "point"
    # Typed numbers count as they would in a CSV of the same table.
    written = [*cells.values(), *(as_text(column.dropna()) for column in typed.values())]
    used = [mark for mark, other in (".,", ",.") if any(_shows_decimal(column, mark, other) for column in written)]
    for name, column in cells.items() if not used else ():
        cause = "could mark thousands or decimals; set the task's `decimal` to point or comma"
        table.refuse(column.str.fullmatch(r"[-+]?\d+,\d{3}"), name, f"this comma {cause}")
        if table.separator == ";" or (table.separator != "," and column.str.fullmatch(r"[-+]?\d+").any()):
            table.refuse(column.str.fullmatch(_in_thousands(".")), name, f"this point {cause}")
    return "comma" if used == [","] else "point"


def read_numbers(
    table: Table, columns: Sequence[str], decimal: str | None, advice: Mapping[str, str] = {}
) -> pd.DataFrame:
    """The columns as floats, NaN where empty. They are read together, as their text shares a decimal mark."""
    numbers, cells = {}, {}
    for name, column in table.cells[list(dict.fromkeys(columns))].items():
        if column.dtype.kind not in "iuf":
            typed = column.mask(column.map(type).eq(str)) if column.dtype == object else pd.Series(np.nan, column.index)
            text, column = as_text(column[typed.isna()]), typed
            cells[name] = text.str.strip().str.replace("−", "-").mask(is_unknown(text))
        numbers[name] = column.astype(float)
    decimal = decimal or _decimal_mark(table, cells, numbers)
    mark, grouping = (",", ".") if decimal == "comma" else (".", ",")
    for name, column in cells.items():
        grouped = column.str.fullmatch(rf"{_in_thousands(grouping)}(?:[{mark}]\d*)?")
        plain = column.mask(grouped, column.str.replace(grouping, ""))
        readable = plain.str.fullmatch(rf"[-+]?(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:[eE][-+]?\d+)?") | column.isna()
        numbers[name] = numbers[name].fillna(plain.where(readable, "inf").str.replace(mark, ".").astype(float))
    for name, column in numbers.items():  # what could not be read is infinite too
        expected = f"expected a number with a decimal {decimal}, or an empty cell"
        table.refuse(np.isinf(column), name, expected + advice.get(name, ""))
    return pd.DataFrame(numbers, index=table.cells.index)
