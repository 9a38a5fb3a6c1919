"""Dates and times as people write them. Nothing ambiguous is guessed."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
from dateutil import parser

from raysweep.data.tables.cells import is_unknown
from raysweep.data.tables.table import Table, in_training, record_convention

SECONDS = {"milliseconds": 0.001, "seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}
_TIME = "datetime64[us]"
_NUMERIC_DATE = r"^(\d{1,2})[-/.] ?(\d{1,2})[-/.] ?(\d{4}|\d{2})(?!\d)"
_ISO_ZONE = r"(\d:\d\d(?:[.,]\d+)?) ?(?:Z|[-+]\d\d(?::?\d\d)?)$"
_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?: ?(?:Z|[-+]\d\d(?::?\d\d)?))?)?"
# Parsing against two different defaults shows whether the text itself gave the year, month, day and minute.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3, 0, 59)
_PARTS = {"wall": _TIME, "offset": "timedelta64[us]", "zone_name": "str", "hour_only": bool}
_SAY_WHICH = "set the task's `date_order` to dmy, mdy or ymd"
_UNKNOWN_OFFSET = timedelta(microseconds=1)


def read_clocks(
    table: Table, columns: Sequence[str], date_order: str | None, time_zone: str | None = None
) -> dict[str, pd.DataFrame]:
    """For each column, the `wall` clock as it is written, its `offset` from UTC if that is given, and `hour_only`.

    They are read together, as they must share a date order, and all have a zone or none.
    """
    known = {name: ~is_unknown(table.cells[name]) for name in columns}
    typed = [name for name in columns if table.cells[name].dtype.kind == "M"]
    cells = {name: table.text(name).str.strip().where(known[name]) for name in columns if name not in typed}
    order = _order(table, cells, date_order)
    clocks = {name: _from_text(cells[name], order) if name in cells else _typed(table.cells[name]) for name in columns}
    zoned = any(clock["offset"].notna().any() for clock in clocks.values())
    names = pd.concat([clock["zone_name"] for clock in clocks.values()]).dropna()
    for name, clock in clocks.items():
        wrong = known[name] & ~clock["wall"].dt.year.between(1, 9999)
        table.refuse(wrong, name, "expected a date or a time, such as 2024-01-31 14:05; a number needs `time_unit`")
        if time_zone is not None:
            its_names = {ZoneInfo(time_zone).tzname(datetime(2020, month, 1)) for month in (1, 7)}
            other = f"its zone's name is not one of {time_zone}'s; write an offset, such as -08:00"
            table.refuse(clock["zone_name"].notna() & ~clock["zone_name"].isin(its_names), name, other)
        else:
            unzoned = "this time has no time zone, and others have one; set the task's `time_zone` to its own"
            table.refuse(known[name] & clock["offset"].isna() & zoned, name, unzoned)
            renamed = "its zone has another name than an earlier time's, as in EST and EDT; set the task's `time_zone`"
            table.refuse(clock["zone_name"].notna() & ~clock["zone_name"].isin(names.head(1)), name, renamed)
    return clocks


def read_times(
    table: Table, columns: Sequence[str], date_order: str | None, time_zone: str | None = None
) -> pd.DataFrame:
    """The columns as times, NaT where empty. Those with a zone are in UTC."""
    clocks = read_clocks(table, columns, date_order, time_zone)
    return pd.DataFrame({name: instants(clock, time_zone) for name, clock in clocks.items()})


def clock_at(wall: pd.Series) -> pd.DataFrame:
    return pd.DataFrame({"wall": wall, "offset": None, "zone_name": None, "hour_only": False}).astype(_PARTS)


def instants(clock: pd.DataFrame, time_zone: str | None, *, latest: bool = False) -> pd.Series:
    """Where clocks change, a time with no offset may be either of two instants."""
    local = clock["wall"]
    if time_zone is not None:
        earlier, gap = np.full(len(local), not latest), timedelta(hours=1 if latest else -1)
        zoned = _real(local).dt.tz_localize(time_zone, ambiguous=earlier, nonexistent=gap)
        local = zoned.dt.tz_convert(None).fillna(local)
    return (clock["wall"] - clock["offset"]).fillna(local).astype(_TIME)


def is_midnight(wall: pd.Series) -> pd.Series:
    return wall == wall.dt.normalize()


def in_zone(utc: pd.Series, zone: str) -> pd.Series:
    return _real(utc).dt.tz_localize("UTC").dt.tz_convert(zone).dt.tz_localize(None).fillna(utc)


def _real(times: pd.Series) -> pd.Series:
    """Without stand-ins such as 9999-12-31, which no zone can move."""
    return times.where(times.dt.year.between(2, 9998))


def _typed(column: pd.Series) -> pd.DataFrame:
    times = pa.array(column)
    utc = pd.Series(np.asarray(times), column.index).astype(_TIME)
    if zone := getattr(times.type, "tz", None):
        wall = in_zone(utc, zone)
        return clock_at(wall).assign(offset=wall - utc)
    return clock_at(utc)


def _from_text(column: pd.Series, order: str | None) -> pd.DataFrame:
    iso = column.where(column.str.fullmatch(_ISO))
    unzoned = iso.str.replace(_ISO_ZONE, r"\1", regex=True)
    wall, utc = (
        pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None).astype(_TIME)
        for text in (unzoned, iso.where(iso != unzoned))
    )
    clock = clock_at(wall.where(utc.notna() | (iso == unzoned))).assign(offset=wall - utc)
    others = column[clock["wall"].isna()].dropna()
    parsed = {text: parts for text in others.unique() if (parts := _parse(text, order))}
    others = others[others.isin(parsed)]
    rest = pd.DataFrame([parsed[text] for text in others], others.index, list(_PARTS)).astype(_PARTS)
    return pd.concat([clock.drop(rest.index), rest]).loc[column.index] if len(rest) else clock


def _order(table: Table, cells: dict[str, pd.Series], date_order: str | None) -> str | None:
    """The order of dates that are all numbers and do not start with a four-digit year."""
    parts = {name: column.str.extract(_NUMERIC_DATE) for name, column in cells.items()}
    numbers = {name: part.astype(float) for name, part in parts.items()}
    learnt = None if date_order else in_training("date_order")
    if date_order is None:
        # 24-01-31 could start with its day or its year, so only a four-digit year shows that the day is first.
        if any(((numbers[name][0] > 12) & (part[2].str.len() == 4)).any() for name, part in parts.items()):
            date_order = "dmy"
        elif any((number[1] > 12).any() for number in numbers.values()):
            date_order = "mdy"
        if date_order := date_order or learnt:
            record_convention("date_order", date_order)
    for name, number in numbers.items():
        cause = "this date could be read in several ways"
        plain = (number[0] == number[1]) & (parts[name][2].str.len() == 4)
        if date_order is None:
            table.refuse(number[0].notna() & ~plain, name, f"{cause}; {_SAY_WHICH}")
            continue
        if learnt not in (None, date_order):
            unclear = (number[[0, 1]] <= 12).all(axis=1) & ~plain
            table.refuse(unclear, name, f"{cause}, as the model's own table had the order {learnt}; {_SAY_WHICH}")
        misplaced = (number[date_order.index("m")] > 12) | (number[date_order.index("d")] > 31)
        table.refuse(misplaced, name, f"this date is not in the order {date_order}")
    return date_order


def _parse(text: str, order: str | None) -> tuple[datetime, timedelta | None, str | None, bool] | None:
    if re.fullmatch(r"\d{13}", text):  # milliseconds, as pandas writes JSON
        return datetime(1970, 1, 1) + timedelta(milliseconds=int(text)), timedelta(0), None, False
    if re.fullmatch(r"[-+]?[\d.,]{1,7}|\d+[.,]\d+|\d{9,11}", text):
        return None  # a plain number, such as a spreadsheet's count of days
    text = re.sub(r"^(\d\d?[A-Za-z]{3}\d+):", r"\1 ", text)  # SAS
    text = re.sub(r"^(\d{4}-\d\d-\d\d)(Z|[-+]\d\d:\d\d)$", r"\1T00:00\2", text)  # XML's date with a zone
    # After a zone's name, as in GMT-0500, dateutil would reverse the offset or ignore it.
    text = re.sub(r"(:\d\d(?:\.\d+)? ?(?:[AP]M )?)[A-Z]{3,5} ?(?=[-+]\d)", r"\1", text)
    order = order if re.match(_NUMERIC_DATE, text) else None
    hints = {"dayfirst": order == "dmy", "yearfirst": order == "ymd", "tzinfos": _zone}
    try:
        first, second = (parser.parse(text, default=default, **hints) for default in _DEFAULTS)
    except (ValueError, OverflowError):
        return None
    if first.date() != second.date():
        return None
    offset, name = (None, first.tzname()) if first.utcoffset() == _UNKNOWN_OFFSET else (first.utcoffset(), None)
    return first.replace(tzinfo=None), offset, name, first.minute != second.minute


def _zone(name: str | None, seconds: int | None) -> timezone | None:
    """A name such as CST or IST stands for several zones, so it gives no offset."""
    if seconds is None:
        return timezone(_UNKNOWN_OFFSET, name) if name else None
    return timezone(timedelta(seconds=seconds))
