"""Which notes of a table are known to come before their cut-off."""

import pandas as pd

from raysweep.data.tables.cells import read_numbers
from raysweep.data.tables.table import Table
from raysweep.data.tables.times import SECONDS, clock_at, in_zone, instants, is_midnight, read_clocks
from raysweep.errors import InputError
from raysweep.findings import Finding
from raysweep.space.tasks import NotesTable

_HOUR, _SECOND = pd.Timedelta(hours=1), pd.Timedelta(seconds=1)
_END_OF_DAY = 24 * _HOUR - _SECOND
_LEAST_ALIKE = 20
MOVED_DATES = (
    "every time is at the same hour, or at one of two, as when dates are given an hour or moved to another zone. "
    "That would let in notes from after the cut-off"
)
_LONGEST_STAY = 10 * 365 * 86_400  # seconds; a count from 1900, 1960 or 1970 is more


def note_times(
    table: Table, task: NotesTable, time: str, ids: pd.Series, warnings: list[Finding]
) -> tuple[pd.Series, dict[str, pd.Series]]:
    """The latest that each note can have been written, and the rows that each rule on time removes."""
    clocks = _clocks(table, task)
    note, written = clocks[time], _latest(clocks[time], task.time_zone)
    if task.cutoff is None:
        return written, {"No time": written.isna()}
    cutoff = table.one_value_each(instants(clocks[task.cutoff], task.time_zone), ids, task.cutoff)
    stated = clocks[task.cutoff].groupby(ids).transform("first")
    # With offsets alone, a day on which the clocks go back and which has 25 hours shows only as another offset.
    longer = is_midnight(note["wall"]) & note["offset"].notna() & (note["offset"] != stated["offset"])
    late = written.mask(longer & (task.time_zone is None), written + _HOUR) > cutoff
    same_day = is_midnight(stated["wall"]) & (note["wall"].dt.normalize() == stated["wall"])
    if unsure := (late & (same_day | (instants(note, task.time_zone) <= cutoff))).sum():
        left_out = (
            "Left out {notes:note} from the day of the cut-off: without a time of day for both, a note may be later "
            "than its cut-off."
        )
        warnings.append(Finding("same_day_notes", left_out, notes=unsure))
    if task.time_zone is None and are_moved_dates(note["wall"].dropna()):
        raise InputError(f"{table.origin}, column '{time}': {MOVED_DATES}. Give bare dates, or set `time_zone`.")
    return written, {"No time": written.isna(), "No cut-off": cutoff.isna(), "After the cut-off": late}


def has_whole_times(table: Table, task: NotesTable) -> bool | None:
    """A model's own table decides, so that a new patient's notes do not depend on the others' times."""
    if task.has_whole_times is not None or not (task.time and task.time_unit):
        return task.has_whole_times
    times = _counts(table, task)[task.time]
    return bool((times.dropna() % 1 == 0).all())


def are_moved_dates(wall: pd.Series) -> bool:
    hours = wall - wall.dt.normalize()
    alike = hours.nunique() == 1 or (hours.nunique() == 2 and hours.max() - hours.min() == _HOUR)
    return alike and hours.max() > _SECOND and wall.nunique() >= _LEAST_ALIKE


def _clocks(table: Table, task: NotesTable) -> dict[str, pd.DataFrame]:
    if task.time_unit is None:
        return read_clocks(table, task.time_columns, task.date_order, task.time_zone)
    numbers = _counts(table, task)
    seconds, whole = numbers * SECONDS[task.time_unit], has_whole_times(table, task)
    is_whole = (numbers[task.time] % 1 == 0) & bool(whole)
    for name in numbers:
        table.refuse(seconds[name].abs() > 1e11, name, f"as {task.time_unit}, this is over 3,000 years")
    # Every program counts dates from a midnight, and which one makes no difference here. Hours since admission
    # have no midnights, so they are moved off them.
    since_admission = seconds.abs().max(axis=None) < _LONGEST_STAY and not (whole and task.time_unit == "days")
    walls = seconds.mul(1000).round().astype("datetime64[ms]") + pd.Timedelta(microseconds=int(since_admission))
    known = {"offset": pd.Timedelta(0), "hour_only": is_whole & (task.time_unit == "hours")}
    return {name: clock_at(walls[name]).assign(**known) for name in numbers}


def _counts(table: Table, task: NotesTable) -> pd.DataFrame:
    return read_numbers(
        table, task.time_columns, task.decimal, dict.fromkeys(task.time_columns, ", as `time_unit` is set")
    )


def _latest(clock: pd.DataFrame, time_zone: str | None) -> pd.Series:
    """A note with only a date could be from any hour of it. Workbooks and databases store a bare date as midnight."""

    def by(wall: pd.Series, offset: pd.Series) -> pd.Series:
        end = wall.mask(clock["hour_only"], wall + _HOUR - _SECOND).mask(is_midnight(wall), wall + _END_OF_DAY)
        return instants(clock.assign(wall=end, offset=offset), time_zone, latest=True)

    as_written = by(clock["wall"], clock["offset"])
    if time_zone is None:
        return as_written
    local = in_zone(instants(clock, time_zone), time_zone)
    end_of_local_day = by(local, clock_at(local)["offset"]).where(is_midnight(local))
    return as_written.mask(end_of_local_day > as_written, end_of_local_day)
