"""The `hourly` source: any table with a patient column and a time column."""

from pathlib import Path

import numpy as np
import pandas as pd

from raysweep.data.flow import Flow
from raysweep.data.hourly.series import Series, hourly_grid
from raysweep.data.tables import cells
from raysweep.data.tables.numbers import read_numbers
from raysweep.data.tables.reader import read_table
from raysweep.data.tables.table import Table
from raysweep.data.tables.times import read_times
from raysweep.errors import InputError
from raysweep.space.tasks import HourlyTable

_SPREADSHEET_DAYS = 30_000, 120_000  # 1982 to 2228, which takes in MIMIC's shifted dates


def table_series(name: str, task: HourlyTable, path: Path | pd.DataFrame) -> Series:
    required = [task.group, task.time, *filter(None, [task.outcome]), *(task.variables or ())]
    table = read_table(
        path, required, [cells.SYNTHETIC_COLUMN], others=not task.variables, encoding=task.encoding, sheet=task.sheet
    )
    return series_from_cells(name, task, table)


def series_from_cells(name: str, task: HourlyTable, table: Table) -> Series:
    """Hours are counted from each patient's first row."""
    keys = (task.group, task.time, task.outcome, cells.SYNTHETIC_COLUMN)
    variables = task.variables or [column for column in table.cells if column not in keys]
    if table.cells.empty or not variables:
        raise InputError(f"{table.origin}: there are no {'rows' if variables else 'columns of variables'}.")
    patients = cells.identifiers(table, task.group)
    table.refuse(cells.is_unknown(clock := table.cells[task.time]), task.time, "this time is empty")
    if clock.dtype.kind in "iufM":
        in_hours = clock.dtype.kind != "M" and (clock.astype(float).abs() < 1e7).mean() >= 0.5
    else:
        in_hours = table.text(task.time).str.fullmatch(r"\s*[-+]?\d{1,7}(?:[.,]\d*)?\s*").mean() >= 0.5
    numbers = read_numbers(table, [*variables, task.time] if in_hours else variables, task.decimal)
    times = numbers[task.time] if in_hours else read_times(table, [task.time], task.date_order)[task.time]
    if in_hours and times.between(*_SPREADSHEET_DAYS).all():
        cause = "these look like a spreadsheet's count of days; save them as dates, or as hours from each stay's start"
        table.refuse(times % 1 != 0, task.time, cause)
    elapsed = times - times.groupby(patients).transform("min")
    hours = np.floor((elapsed if in_hours else elapsed / pd.Timedelta(hours=1)).round(6)).astype(np.int64)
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
        {"first_hour": np.floor(first), "first_time": pd.NaT} if in_hours else {"first_hour": 0, "first_time": first}
    )
    return Series(
        task=name,
        origin=table.origin,
        synthetic=cells.SYNTHETIC_COLUMN in table.cells,
        patients=order,
        starts=pd.DataFrame(starts),
        variables=variables,
        stays=stays,
        outcome=task.outcome,
        flow=flow.steps,
        warnings=[],
    )
