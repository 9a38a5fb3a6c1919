"""The `events` source: a long table of patient, time, variable and value, read a part at a time."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pandas as pd

from raysweep.data.hourly.labelled import SeriesCohort
from raysweep.data.hourly.series import Series
from raysweep.data.sources.events.log import EventLog
from raysweep.data.sources.events.reading import EventReader
from raysweep.data.sources.events.windows import through_windows
from raysweep.data.tables import cells
from raysweep.data.tables.reader import read_in_parts, read_table
from raysweep.data.tables.table import Table
from raysweep.errors import InputError
from raysweep.space.tasks import EventsTable


def events_series(
    name: str, task: EventsTable, path: Path | pd.DataFrame, outcomes: Path | None, scratch: Path
) -> Series | SeriesCohort:
    about = [*task.labels, *filter(None, [task.cutoff, task.outcome_time, task.split_column])]
    required = [task.group, task.time, task.variable, task.value, *([] if outcomes else about)]
    optional = [cells.SYNTHETIC_COLUMN, *([] if outcomes else task.implied_split)]
    (required if task.unit else optional).extend(task.unit_columns)
    labelled, synthetic = list[pd.DataFrame](), False
    origin = "the data frame" if isinstance(path, pd.DataFrame) else str(path)
    with closing(EventLog(scratch, origin)) as log:
        reader = EventReader(task, log)
        for table in read_in_parts(path, required, optional, **task.reading):
            synthetic |= cells.SYNTHETIC_COLUMN in table.cells
            reader.add(table)
            labelled += [] if outcomes or not about else [_examples(table, task, reader)]
        if not log.rows:
            raise InputError(f"{origin}: there are no rows.")
        if outcomes:
            table = read_table(
                outcomes, [task.group, *about], task.implied_split, encoding=task.encoding, quotes=task.quotes
            )
            labelled, origin = [_examples(table, task, reader)], str(outcomes)
        examples = _one_row_each(pd.concat(labelled), task, table, origin) if labelled else None
        clock = bool(reader.on_clock)
        return through_windows(name, task, log, examples, [], clock=clock, synthetic=synthetic, lives=reader.lives)


def _examples(table: Table, task: EventsTable, reader: EventReader) -> pd.DataFrame:
    """Indexed by place in the file."""
    rows = pd.DataFrame({"group_id": reader.patients(table)}, table.cells.index)
    for name in task.labels:
        rows[name] = cells.binary(table, name, task.unknown_labels)
    for key, column in {"stop": task.cutoff, "outcome_time": task.outcome_time}.items():
        if column:
            rows[key] = reader.times(table, column)[0]
    if split := task.split_among(table.cells):
        rows["split"] = cells.split_names(table, split)
    return rows.drop_duplicates()


def _one_row_each(rows: pd.DataFrame, task: EventsTable, like: Table, origin: str) -> pd.DataFrame:
    """An example is a patient and a time of prediction. What is known of it need be on only one of its rows."""
    if task.cutoff:
        rows["stop"] = rows["stop"].fillna(rows.groupby("group_id")["stop"].transform("first"))
    keys = ["group_id", *["stop"] * bool(task.cutoff)]
    table, examples = replace(like, origin=origin, cells=rows), rows.groupby(keys, dropna=False).ngroup()
    for name in task.labels:
        rows[name] = table.one_value_each(rows[name], examples, name)
    if task.outcome_time:
        rows["outcome_time"] = rows.groupby("group_id")["outcome_time"].transform("min")
    if "split" in rows:
        column = task.split_column or "split"
        table.require_agreement(rows["split"], rows["group_id"], column, "the same patient is in another split")
    return rows.drop_duplicates(keys)
