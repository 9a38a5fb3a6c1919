"""Dates and times as people write them. Nothing ambiguous is guessed."""

import re
from collections.abc import Sequence
from datetime import datetime

import pandas as pd
from dateutil import parser

from raysweep.data.cells import is_unknown
from raysweep.data.table_file import Table

_DAY_AND_MONTH = r"^(\d{1,2})[-/.] ?(\d{1,2})[-/.] ?(?:\d{4}|\d{2})(?!\d)"
_CLOCK = r"\d:\d\d|\dT\d\d|\d ?[AaPp]\.?[Mm]\b"
_ZONE = r"(?:\d:\d\d(?:[.,]\d+)?|T\d+) ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$"
# Parsing against two different defaults shows whether the text itself gave the year, month and day.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)


def read_times(table: Table, columns: Sequence[str], date_order: str | None) -> pd.DataFrame:
    """The columns as times, NaT where empty. They are read together, as they must share a date order and a clock."""
    cells = pd.DataFrame({name: table.cells[name].str.strip().mask(is_unknown(table.cells[name])) for name in columns})
    day_first = _is_day_first(table, cells, date_order)
    zoned = cells.apply(lambda column: column.str.contains(_ZONE, na=False))
    times = {}
    for name, column in cells.items():
        if zoned.any(axis=None):
            table.refuse(column.notna() & ~zoned[name], name, "this time has no time zone, and others have one")
        iso = column.where(column.str.match(r"\d{4}-\d\d-\d\d", na=False))
        found = pd.to_datetime(iso, format="ISO8601", errors="coerce", utc=True).astype("datetime64[us, UTC]")
        others = column[found.isna()].dropna()
        parsed = others.map({text: _parse(text, day_first) for text in others.unique()})
        found = found.fillna(pd.to_datetime(parsed, utc=True).astype(found.dtype))
        table.refuse(column.notna() & found.isna(), name, "expected a date or a time, such as 2024-01-31 14:05")
        times[name] = found.dt.tz_localize(None)
    return pd.DataFrame(times)


def has_clock_time(cells: pd.Series) -> pd.Series:
    return cells.str.contains(_CLOCK)


def _is_day_first(table: Table, cells: pd.DataFrame, date_order: str | None) -> bool:
    pairs = {name: column.str.extract(_DAY_AND_MONTH).astype(float) for name, column in cells.items()}
    if date_order is None:
        if any((pair[0] > 12).any() for pair in pairs.values()):
            date_order = "dmy"
        elif any((pair[1] > 12).any() for pair in pairs.values()):
            date_order = "mdy"
    for name, pair in pairs.items():
        if date_order is None:
            cause = "the day and the month could be either way round; set the task's `date_order` to dmy or mdy"
            table.refuse(pair[0].notna() & (pair[0] != pair[1]), name, cause)
        else:
            table.refuse(pair[date_order.index("m")] > 12, name, f"this date is not in the order {date_order}")
    return date_order == "dmy"


def _parse(text: str, day_first: bool) -> datetime | None:
    if re.fullmatch(r"[-+]?[\d.,]{1,7}|\d+[.,]\d+", text):
        return None  # a plain number, such as a spreadsheet's count of days
    day_first = day_first and bool(re.match(_DAY_AND_MONTH, text))
    try:
        first, second = (parser.parse(text, default=default, dayfirst=day_first) for default in _DEFAULTS)
    except (ValueError, OverflowError):
        return None
    return first if first == second else None
