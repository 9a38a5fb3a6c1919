"""Which columns of an hourly table are variables, and what its clock counts."""

import re

import numpy as np
import pandas as pd

from raysweep.data.tables import cells
from raysweep.data.tables.table import Table
from raysweep.errors import InputError
from raysweep.findings import Finding
from raysweep.space.tasks import HourlyTable

_ADDED = r"(?i)unnamed: ?\d+(?:\.\d+)?|__index_level_\d+__|__null_dask_index__|\.\.\.\d+|_n_|_merge|redcap_\w+"
# These could also be measurements, so they must look like row numbers too.
_MAYBE_ADDED = r"X(?:\.?\d)?|(?i:index|idx|level_0|row[_. ]?(?:id|nr|num|number|names?)?|obs|_c0|v1|var1|column_?1|f1)"
_OTHER_UNITS = {"min", "mins", "minute", "minutes", "sec", "secs", "second", "seconds", "day", "days"}
_SPREADSHEET_DAYS = 30_000, 120_000  # 1982 to 2228, which takes in MIMIC's shifted dates
_MOST_HOURS_APART, _LEAST_ROWS = 12, 20
_SET_UNIT = "set the task's `time_unit` to seconds, minutes, hours or days"


def variables_of(table: Table, task: HourlyTable, warnings: list[Finding]) -> list[str]:
    """Row order can carry the outcome, so what an exporter added is no variable."""
    if task.variables:
        return list(dict.fromkeys(task.variables + task.descriptors))
    names = [
        name
        for name in table.cells
        if name not in (task.group, task.time, *task.about_patients, cells.SYNTHETIC_COLUMN)
    ]
    from_redcap = any(name.lower().startswith("redcap_") for name in names)
    added = [
        name
        for name in names
        if re.fullmatch(_ADDED, name)
        or (from_redcap and name.endswith("_complete"))
        or (re.fullmatch(_MAYBE_ADDED, name) and _numbers_rows(table.text(name)))
    ]
    if added:
        left_out = "Left out, as an exporter adds such columns: {columns}. `variables` can name them."
        warnings.append(Finding("exporters_columns", left_out, columns=", ".join(added)))
    return [name for name in names if name not in added]


def _numbers_rows(column: pd.Series) -> bool:
    return column.is_unique and column.str.strip().str.isdecimal().all()


def without_row_counters(numbers: pd.DataFrame, patients: pd.Series, warnings: list[Finding]) -> list[str]:
    """The variables, but for those that only rise, down the file and from one patient to the next."""
    rising = [name for name in numbers if (np.diff(numbers[name]) > 0).all()]
    if not rising or len(numbers) < _LEAST_ROWS or patients.nunique() < 2 or len(rising) == numbers.shape[1]:
        return list(numbers)
    left_out = "Left out, as each rises with every row like a row number: {columns}. `variables` can name them."
    warnings.append(Finding("row_counters", left_out, columns=", ".join(rising)))
    return [name for name in numbers if name not in rising]


def check_assumed_hours(table: Table, task: HourlyTable, times: pd.Series, patients: pd.Series) -> list[Finding]:
    """For a clock of numbers with no `time_unit`. Returns a warning where hours are possible but unlikely."""
    column = task.time
    if times.between(*_SPREADSHEET_DAYS).all():
        cause = f"these look like a spreadsheet's count of days; save them as dates, or {_SET_UNIT}"
        table.refuse(times % 1 != 0, column, cause)
    place, words = (
        f"{table.origin}, column '{column}'",
        set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", column).lower())),
    )
    if words & _OTHER_UNITS and not words & {"hour", "hours", "hr", "h", "of"}:
        raise InputError(f"{place}: its name says that it does not count hours; {_SET_UNIT}.")
    gaps = times.sort_values().groupby(patients).diff()
    if task.codebook and (gaps > 0).sum() < _LEAST_ROWS:  # one new patient may well be seldom measured
        return []
    gap = gaps[gaps > 0].median()
    found = f"as hours, a patient's rows are typically {gap:.3g} apart"
    if gap > _MOST_HOURS_APART:
        raise InputError(f"{place}: {found}, which would leave the hourly grid nearly empty; {_SET_UNIT}.")
    if gap > 4 or gap < 0.2:
        doubt = "With '{column}' read {spacing}. If it counts something else, {way}."
        return [Finding("unlikely_hours", doubt, column=column, spacing=found, way=_SET_UNIT)]
    return []
