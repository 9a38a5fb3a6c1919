"""Numbers as people write them, with a decimal point or a decimal comma."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd

from raysweep.data.tables.cells import is_unknown
from raysweep.data.tables.conventions import in_training, record
from raysweep.data.tables.table import Table, as_text

COUNT = r"[-+]?(?:\d{1,7}(?:[.,]\d*)?|[.,]\d+)(?:[eE](?:-\d{1,3}|\+?0{0,2}\d))?"
"""A time that is a number of hours or the like, and no date."""
_NAMES, _SAY_WHICH = {".": "point", ",": "comma"}, "set the task's `decimal` to point or comma"


def _in_thousands(mark: str) -> str:
    return rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+"


def _shows_decimal(cells: pd.Series, mark: str, grouping: str) -> bool:
    """Whether some cell can be read only with `mark` as the decimal mark."""
    ends_so = cells.str.fullmatch(rf"[-+]?[\d.,]*[{mark}]\d+(?:[eE][-+]?\d+)?")
    in_millions = cells.str.fullmatch(rf"{_in_thousands(grouping)}[{grouping}]\d{{3}}")
    return bool((ends_so & ~cells.str.fullmatch(_in_thousands(mark)) | in_millions).any())


def _decimal_mark(table: Table, cells: dict[str, pd.Series], typed: dict[str, pd.Series]) -> str:
    """For each mark, training recorded the `decimal` under which it read a cell such as 1.125, or would have."""
    is_plain = table.separator == "," and not any(column.str.contains(r",|\.\d+\.").any() for column in cells.values())
    if is_plain and in_training(".") != "comma":
        record(".", "point")
        return "point"
    # Typed numbers count as they would in a CSV of the same table.
    written = [*cells.values(), *(as_text(column.dropna()) for column in typed.values())]
    used = [mark for mark, other in (".,", ",.") if any(_shows_decimal(column, mark, other) for column in written)]
    decimal = "comma" if used == [","] else "point" if used else None
    for (name, column), mark in product(cells.items(), ",."):
        unclear, learnt = column.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}"), in_training(mark)
        if not unclear.any():
            continue
        is_doubtful = mark == "," or table.separator == ";"
        is_doubtful |= table.separator != "," and column.str.fullmatch(r"[-+]?\d+").any()
        cause = f"this {_NAMES[mark]} could mark thousands or decimals"
        if decimal and learnt not in (None, decimal):
            table.refuse(unclear, name, f"{cause}, as the model's own table had a decimal {learnt}; {_SAY_WHICH}")
        elif not decimal and is_doubtful and (not learnt or (mark, learnt) == (".", "point")):
            table.refuse(unclear, name, f"{cause}; {_SAY_WHICH}")
        decimal = decimal or learnt
        record(mark, decimal or "point")
    for mark in used:
        record(mark, decimal or "point")
    return decimal or "point"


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
