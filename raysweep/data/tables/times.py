"""Dates and times as people write them. Nothing ambiguous is guessed."""

import re
from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
from dateutil import parser

from raysweep.data.tables.cells import is_unknown
from raysweep.data.tables.table import Table

_NUMERIC_DATE = r"^(\d{1,2})[-/.] ?(\d{1,2})[-/.] ?(\d{4}|\d{2})(?!\d)"
_ZONE = r"(?:\d:\d\d(?:[.,]\d+)?|T\d+) ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$"
# Parsing against two different defaults shows whether the text itself gave the year, month and day.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)


def read_times(table: Table, columns: Sequence[str], date_order: str | None) -> pd.DataFrame:
    """The columns as times, NaT where empty. They are read together, as they must share a date order and a clock."""
    known = {name: ~is_unknown(table.cells[name]) for name in columns}
    typed = {name: pa.array(table.cells[name]) for name in columns if table.cells[name].dtype.kind == "M"}
    cells = {name: table.text(name).str.strip().where(known[name]) for name in columns if name not in typed}
    order = _order(table, cells, date_order)
    zoned = {name: column.str.contains(_ZONE, na=False) for name, column in cells.items()}
    zoned |= {name: known[name] & bool(getattr(column.type, "tz", None)) for name, column in typed.items()}
    times = pd.DataFrame(index=table.cells.index)
    for name in columns:
        if any(column.any() for column in zoned.values()):
            table.refuse(known[name] & ~zoned[name], name, "this time has no time zone, and others have one")
        found = _from_text(cells[name], order) if name in cells else pd.Series(np.asarray(typed[name]), times.index)
        wrong = known[name] & ~found.dt.year.between(1, 9999)
        table.refuse(wrong, name, "expected a date or a time, such as 2024-01-31 14:05")
        times[name] = found.astype("datetime64[us]")
    return times


def _from_text(column: pd.Series, order: str | None) -> pd.Series:
    iso = column.where(column.str.match(r"\d{4}-\d\d-\d\d", na=False))
    found = pd.to_datetime(iso, format="ISO8601", errors="coerce", utc=True).astype("datetime64[us, UTC]")
    others = column[found.isna()].dropna()
    parsed = others.map({text: _parse(text, order) for text in others.unique()})
    return found.fillna(pd.to_datetime(parsed, utc=True).astype(found.dtype)).dt.tz_localize(None)


def _order(table: Table, cells: dict[str, pd.Series], date_order: str | None) -> str | None:
    """The order of dates that are all numbers and do not start with a four-digit year."""
    parts = {name: column.str.extract(_NUMERIC_DATE) for name, column in cells.items()}
    numbers = {name: part.astype(float) for name, part in parts.items()}
    if date_order is None:
        # 24-01-31 could start with its day or its year, so only a four-digit year shows that the day is first.
        if any(((numbers[name][0] > 12) & (part[2].str.len() == 4)).any() for name, part in parts.items()):
            date_order = "dmy"
        elif any((number[1] > 12).any() for number in numbers.values()):
            date_order = "mdy"
    for name, number in numbers.items():
        if date_order is None:
            plain = (number[0] == number[1]) & (parts[name][2].str.len() == 4)
            cause = "this date could be read in several ways; set the task's `date_order` to dmy, mdy or ymd"
            table.refuse(number[0].notna() & ~plain, name, cause)
        else:
            misplaced = (number[date_order.index("m")] > 12) | (number[date_order.index("d")] > 31)
            table.refuse(misplaced, name, f"this date is not in the order {date_order}")
    return date_order


def _parse(text: str, order: str | None) -> datetime | None:
    if re.fullmatch(r"[-+]?[\d.,]{1,7}|\d+[.,]\d+", text):
        return None  # a plain number, such as a spreadsheet's count of days
    order = order if re.match(_NUMERIC_DATE, text) else None
    hints = {"dayfirst": order == "dmy", "yearfirst": order == "ymd"}
    try:
        first, second = (parser.parse(text, default=default, **hints) for default in _DEFAULTS)
    except (ValueError, OverflowError):
        return None
    return first if first == second else None
