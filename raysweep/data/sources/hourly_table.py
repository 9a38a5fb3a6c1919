"""The `hourly` source: any table with a patient column and a time column."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from raysweep.data.flow import Flow
from raysweep.data.hourly.labelled import SeriesCohort, from_series
from raysweep.data.hourly.series import Series, hourly_grid
from raysweep.data.sources.hourly_columns import check_assumed_hours, variables_of, without_row_counters
from raysweep.data.tables import cells
from raysweep.data.tables.numbers import COUNT, read_numbers
from raysweep.data.tables.reader import read_table
from raysweep.data.tables.table import Table
from raysweep.data.tables.times import SECONDS, is_midnight, read_times
from raysweep.errors import InputError
from raysweep.findings import Finding
from raysweep.space.tasks import HourlyTable
from raysweep.store.codebook import Codebook, names_of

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
    variables = variables_of(table, task, warnings)
    if table.cells.empty or not variables:
        raise InputError(f"{table.origin}: there are no {'rows' if variables else 'columns of variables'}.")
    patients = cells.identifiers(table, task.group)
    table.refuse(cells.is_unknown(table.cells[task.time]), task.time, "this time is empty")
    numbers, times = _numbers_and_times(table, task, variables, patients, warnings)
    if not task.variables:
        variables = without_row_counters(numbers[variables], patients, warnings)
    in_hours, elapsed = times.dtype.kind != "M", times - times.groupby(patients).transform("min")
    hours = np.floor((elapsed if in_hours else elapsed / _HOUR).round(6)).astype(np.int64)
    index = pd.MultiIndex.from_arrays([patients, hours])
    if task.repeats == "refuse":
        places = table.cells.index.to_series()
        table.require_agreement(
            places,
            pd.Series(index.factorize()[0], places.index),
            task.time,
            "unless the task sets `repeats: mean`, a patient has one row an hour, and this hour is also",
        )

    flow = Flow("Rows in the table", len(index), "rows")
    flow.remove(f"After the first {task.max_hours} hours", (hours >= task.max_hours).sum())
    outcome = (
        cells.binary(table, task.outcome, task.unknown_labels) if task.outcome else pd.Series(np.nan, table.cells.index)
    )
    order, stays = hourly_grid(
        numbers[variables].set_axis(index).groupby(level=[0, 1]).mean(),
        outcome.set_axis(index).groupby(level=[0, 1]).max(),
        (hours.groupby(patients).max() + 1).clip(upper=task.max_hours),
        task.split_seed,
    )
    first = times.groupby(patients).min().loc[order]
    starts = (
        {"first_hour": np.floor(first.round(6)), "first_time": pd.NaT}
        if in_hours
        else {"first_hour": 0, "first_time": first}
    )
    series = Series(
        task=name,
        origin=table.origin,
        synthetic=cells.SYNTHETIC_COLUMN in table.cells,
        patients=order,
        starts=pd.DataFrame(starts),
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


def _outcomes(
    table: Table, task: HourlyTable, patients: pd.Series, hours: pd.Series, *, timeline: bool
) -> pd.DataFrame:
    """By patient. A label that changes within any patient is a timeline."""
    by_row = pd.DataFrame(
        {name: cells.binary(table, name, task.unknown_labels) for name in task.labels}, table.cells.index
    )
    found = by_row.groupby(patients).max()
    changing = [name for name in task.labels if timeline or (by_row[name].groupby(patients).nunique() > 1).any()]
    found["early"] = (by_row[changing].eq(1).any(axis=1) & (hours < task.max_hours)).groupby(patients).any()
    if task.split:
        table.require_agreement(
            splits := cells.split_names(table, task.split), patients, task.split, "the same patient is in another split"
        )
        found["split"] = splits.groupby(patients).first()
    # A timeline that stops before the time of prediction has nothing left to predict.
    found["ended"] = bool(changing) & (hours.groupby(patients).max() < task.max_hours)
    return found


def _as_figures(table: Table, column: str) -> pd.Series:
    """With 1 and 0 for yes and no."""
    if table.cells[column].dtype.kind in "iuf":
        return table.cells[column]
    text = table.text(column)
    flags = text.map({cell: cells.zero_or_one(cell) for cell in text.unique()}).astype(float)
    return flags.astype(object).where(flags.notna(), table.cells[column].astype(object))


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
    advice = dict.fromkeys(variables, _NOT_A_VARIABLE * (not task.variables))
    advice |= {task.time: ", as `time_unit` is set"} if task.time_unit else {}
    numbers = read_numbers(table, [*variables, task.time] if counts else variables, task.decimal, advice)
    if counts:
        warnings += [] if task.time_unit else check_assumed_hours(table, task, numbers[task.time], patients)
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
