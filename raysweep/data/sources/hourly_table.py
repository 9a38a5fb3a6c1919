"""The `hourly` source: any table with a patient column and a time column."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from raysweep._util.wording import words_in
from raysweep.data.examples import Flow
from raysweep.data.series import Series, SeriesCohort, from_series, hourly_grid
from raysweep.data.tables import cells
from raysweep.data.tables.cells import COUNT, read_numbers
from raysweep.data.tables.reader import read_table
from raysweep.data.tables.table import Table
from raysweep.data.tables.times import SECONDS, is_midnight, read_times
from raysweep.errors import InputError
from raysweep.findings import Finding
from raysweep.space.tasks import HourlyTable
from raysweep.store.entries import Codebook, names_of

_ADDED = r"(?i)unnamed: ?\d+(?:\.\d+)?|__index_level_\d+__|__null_dask_index__|\.\.\.\d+|_n_|_merge|redcap_\w+"
# These could also be measurements, so they must look like row numbers too.
_MAYBE_ADDED = r"X(?:\.?\d)?|(?i:index|idx|level_0|row[_. ]?(?:id|nr|num|number|names?)?|obs|_c0|v1|var1|column_?1|f1)"
_OTHER_UNITS = {"min", "mins", "minute", "minutes", "sec", "secs", "second", "seconds", "day", "days"}
_SPREADSHEET_DAYS = 30_000, 120_000  # 1982 to 2228, which takes in MIMIC's shifted dates
_MOST_HOURS_APART, _LEAST_ROWS = 12, 20
_SET_UNIT = "set the task's `time_unit` to seconds, minutes, hours or days"
_HOUR = pd.Timedelta(hours=1)
_NOT_A_VARIABLE = "; if this column is no variable, list those that are in the task's `variables`"


def table_series(name: str, task: HourlyTable, path: Path | pd.DataFrame) -> Series | SeriesCohort:
    if task.codebook:
        task = task.model_copy(update={"variables": names_of(task.codebook.meanings)})
    required = [task.group, task.time, *task.about_patients, *task.descriptors, *(task.variables or ())]
    table = read_table(
        path, required, [cells.SYNTHETIC_COLUMN, *task.implied_split], others=not task.variables, **task.reading
    )
    return series_from_cells(name, task, table)


def series_from_cells(name: str, task: HourlyTable, table: Table, *, timeline: bool = False) -> Series | SeriesCohort:
    """Hours are counted from each patient's first row. In a `timeline`, a label is 1 from when its outcome came."""
    warnings: list[Finding] = []
    task = task.model_copy(update={"split": task.split_among(table.cells)})
    variables = _variables_of(table, task, warnings)
    if table.cells.empty or not variables:
        raise InputError(f"{table.origin}: there are no {'rows' if variables else 'columns of variables'}.")
    patients = cells.identifiers(table, task.group)
    table.refuse(cells.is_unknown(table.cells[task.time]), task.time, "this time is empty")
    numbers, times = _numbers_and_times(table, task, variables, patients, warnings)
    if not task.variables:
        variables = _without_row_counters(numbers[variables], patients, warnings)
    in_hours, elapsed = times.dtype.kind != "M", times - times.groupby(patients).transform("min")
    hours = np.floor((elapsed if in_hours else elapsed / _HOUR).round(6)).astype(np.int64)
    index = pd.MultiIndex.from_arrays([patients, hours])
    if task.repeats == "refuse":
        places = table.cells.index.to_series()
        cause = "unless the task sets `repeats: mean`, a patient has one row an hour, and this hour is also"
        table.require_agreement(places, pd.Series(index.factorize()[0], places.index), task.time, cause)

    flow = Flow("Rows in the table", len(index), "rows")
    flow.remove(f"After the first {task.max_hours} hours", (hours >= task.max_hours).sum())
    outcome = pd.Series(np.nan, table.cells.index)
    if task.outcome:
        outcome = cells.binary(table, task.outcome, task.unknown_labels)
    order, stays = hourly_grid(
        numbers[variables].set_axis(index).groupby(level=[0, 1]).mean(),
        outcome.set_axis(index).groupby(level=[0, 1]).max(),
        (hours.groupby(patients).max() + 1).clip(upper=task.max_hours),
        task.split_seed,
    )
    first = times.groupby(patients).min().loc[order].to_numpy()
    series = Series(
        task=name,
        origin=table.origin,
        synthetic=cells.SYNTHETIC_COLUMN in table.cells,
        patients=order,
        starts=np.floor(first.round(6)) if in_hours else first,
        variables=variables,
        codebook=Codebook.of_columns(variables, stays.values),
        stays=stays,
        outcome=task.outcome,
        flow=flow.steps,
        warnings=warnings,
    )
    if not task.is_classified:
        return series
    return from_series(series, task, _outcomes(table, task, patients, hours, timeline=timeline))


def _variables_of(table: Table, task: HourlyTable, warnings: list[Finding]) -> list[str]:
    """Row order can carry the outcome, so what an exporter added is no variable."""
    if task.variables:
        return list(dict.fromkeys(task.variables + task.descriptors))
    no_inputs = (task.group, task.time, *task.about_patients, cells.SYNTHETIC_COLUMN)
    names = [name for name in table.cells if name not in no_inputs]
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


def _without_row_counters(numbers: pd.DataFrame, patients: pd.Series, warnings: list[Finding]) -> list[str]:
    """The variables, but for those that only rise, down the file and from one patient to the next."""
    rising = [name for name in numbers if (np.diff(numbers[name]) > 0).all()]
    if not rising or len(numbers) < _LEAST_ROWS or patients.nunique() < 2 or len(rising) == numbers.shape[1]:
        return list(numbers)
    left_out = "Left out, as each rises with every row like a row number: {columns}. `variables` can name them."
    warnings.append(Finding("row_counters", left_out, columns=", ".join(rising)))
    return [name for name in numbers if name not in rising]


def _numbers_and_times(
    table: Table, task: HourlyTable, variables: list[str], patients: pd.Series, warnings: list[Finding]
) -> tuple[pd.DataFrame, pd.Series]:
    """The variables, and the clock as hours or as times."""
    if (clock := table.cells[task.time]).dtype.kind in "iufM":
        counts = clock.dtype.kind != "M" and (clock.astype(float).abs() < 1e7).mean() >= 0.5
    else:
        counts = table.text(task.time).str.strip().str.fullmatch(COUNT).mean() >= 0.5
    counts |= task.time_unit is not None
    if task.codebook:
        truths = [meaning.name for meaning in task.codebook.meanings if meaning.kind == "truth"]
    else:
        truths = [name for name in variables if cells.is_yes_or_no(table, name)]
    table = replace(table, cells=table.cells.assign(**{name: _as_figures(table, name) for name in truths}))
    advice = {} if task.variables else dict.fromkeys(variables, _NOT_A_VARIABLE)
    if task.time_unit:
        advice[task.time] = ", as `time_unit` is set"
    numbers = read_numbers(table, [*variables, task.time] if counts else variables, task.decimal, advice)
    if counts:
        if not task.time_unit:
            warnings += _check_assumed_hours(table, task, numbers[task.time], patients)
        return numbers, numbers[task.time] * (SECONDS[task.time_unit or "hours"] / SECONDS["hours"])
    if clock.dtype.kind == "O" and table.text(task.time).str.fullmatch(r"-?\d+ days(?: \+?[\d:.]+)?").all():
        spans = pd.to_timedelta(table.text(task.time), errors="coerce")
        table.refuse(spans.isna(), task.time, "expected a duration, such as 0 days 01:30:00")
        return numbers, spans / _HOUR
    times = read_times(table, [task.time], task.date_order, task.time_zone)[task.time]
    if is_midnight(times).all() and times.groupby(patients).nunique().max() > 1:
        sparse = "'{column}' holds dates with no time of day, so 23 hours in 24 have no values."
        warnings.append(Finding("bare_dates", sparse, column=task.time))
    return numbers, times


def _as_figures(table: Table, column: str) -> pd.Series:
    """With 1 and 0 for yes and no."""
    if table.cells[column].dtype.kind in "iuf":
        return table.cells[column]
    text = table.text(column)
    flags = text.map({cell: cells.zero_or_one(cell) for cell in text.unique()}).astype(float)
    return flags.astype(object).where(flags.notna(), table.cells[column].astype(object))


def _check_assumed_hours(table: Table, task: HourlyTable, times: pd.Series, patients: pd.Series) -> list[Finding]:
    """For a clock of numbers with no `time_unit`. Returns a warning where hours are possible but unlikely."""
    column = task.time
    if times.between(*_SPREADSHEET_DAYS).all():
        cause = f"these look like a spreadsheet's count of days; save them as dates, or {_SET_UNIT}"
        table.refuse(times % 1 != 0, column, cause)
    place, words = f"{table.origin}, column '{column}'", set(words_in(column))
    if words & _OTHER_UNITS and not words & {"hour", "hours", "hr", "h", "of"}:
        raise InputError(f"{place}: its name says that it does not count hours; {_SET_UNIT}.")
    gaps = times.sort_values().groupby(patients).diff()
    if task.codebook and (gaps > 0).sum() < _LEAST_ROWS:  # one new patient may well be seldom measured
        return []
    gap = gaps[gaps > 0].median()
    spacing = f"as hours, a patient's rows are typically {gap:.3g} apart"
    if gap > _MOST_HOURS_APART:
        raise InputError(f"{place}: {spacing}, which would leave the hourly grid nearly empty; {_SET_UNIT}.")
    if gap > 4 or gap < 0.2:
        doubt = "With '{column}' read {spacing}. If it counts something else, {way}."
        return [Finding("unlikely_hours", doubt, column=column, spacing=spacing, way=_SET_UNIT)]
    return []


def _outcomes(
    table: Table, task: HourlyTable, patients: pd.Series, hours: pd.Series, *, timeline: bool
) -> pd.DataFrame:
    """By patient. A label that changes within any patient is a timeline."""
    labels = {name: cells.binary(table, name, task.unknown_labels) for name in task.labels}
    by_row = pd.DataFrame(labels, table.cells.index)
    outcomes = by_row.groupby(patients).max()
    changing = [name for name in task.labels if timeline or (by_row[name].groupby(patients).nunique() > 1).any()]
    outcomes["early"] = (by_row[changing].eq(1).any(axis=1) & (hours < task.max_hours)).groupby(patients).any()
    if task.split:
        outcomes["split"] = cells.splits_by_patient(table, task.split, patients).groupby(patients).first()
    # A timeline that stops before the time of prediction has nothing left to predict.
    outcomes["ended"] = bool(changing) & (hours.groupby(patients).max() < task.max_hours)
    return outcomes
