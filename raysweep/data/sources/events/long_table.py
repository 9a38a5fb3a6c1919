"""The `events` source: a long table of patient, time, variable and value, read a part at a time."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from raysweep.data.hourly.labelled import SeriesCohort
from raysweep.data.hourly.series import Series
from raysweep.data.sources.events.log import EventLog, as_unit, as_word
from raysweep.data.sources.events.windows import through_windows
from raysweep.data.tables import cells
from raysweep.data.tables.numbers import read_numbers
from raysweep.data.tables.reader import read_in_parts, read_table
from raysweep.data.tables.table import Table
from raysweep.data.tables.times import SECONDS, instants, is_midnight, read_clocks
from raysweep.errors import InputError
from raysweep.space.tasks import EventsTable

_WITH_POINT, _WITH_COMMA = (rf"(?:\d+|\d{{1,3}}(?:[{other}]\d{{3}})+)(?:[{mark}]\d*)?" for mark, other in (".,", ",."))
_NUMBER = rf"[-+−]?(?:{_WITH_POINT}|{_WITH_COMMA}|[.,]\d+)(?:[eE][-+]?\d{{1,2}})?"
_DURATION = r"(?:(-?\d+) days? \+?)?(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?"
_OTHER_UNITS = r"(?i)(?<![a-z])(min(ute)?|sec(ond)?|day|offset)s?(?![a-z])"
_MOST_HOURS = 20_000


def events_series(
    name: str, task: EventsTable, path: Path | pd.DataFrame, outcomes: Path | None, scratch: Path
) -> Series | SeriesCohort:
    about = [*task.labels, *filter(None, [task.cutoff, task.outcome_time, task.split])]
    required = [
        task.group,
        task.time,
        task.variable,
        task.value,
        *filter(None, [task.unit]),
        *([] if outcomes else about),
    ]
    times, warnings, labelled, synthetic = _Times(task), list[str](), list[pd.DataFrame](), False
    origin = "the data frame" if isinstance(path, pd.DataFrame) else str(path)
    with closing(EventLog(scratch, origin)) as log:
        for table in read_in_parts(
            path, required, [cells.SYNTHETIC_COLUMN, *["unit"] * (not task.unit)], **task.reading
        ):
            synthetic |= cells.SYNTHETIC_COLUMN in table.cells
            _add(log, table, task, times)
            labelled += [] if outcomes or not about else [_examples(table, task, times)]
        if not log.rows:
            raise InputError(f"{origin}: there are no rows.")
        if outcomes:
            table = read_table(outcomes, [task.group, *about], encoding=task.encoding, quotes=task.quotes)
            labelled = [_examples(table, task, times)]
        examples = (
            _one_row_each(pd.concat(labelled), task, table, origin if outcomes is None else str(outcomes))
            if labelled
            else None
        )
        return through_windows(name, task, log, examples, warnings, clock=bool(times.on_clock), synthetic=synthetic)


def _distinct(table: Table, column: str) -> tuple[Table, np.ndarray]:
    """The first row that has each of a column's values, and for every row the number of its own among them."""
    numbers = pd.factorize(table.cells[column], use_na_sentinel=False)[0]
    return replace(table, cells=table.cells[[column]].iloc[np.unique(numbers, return_index=True)[1]]), numbers


class _Times:
    """Seconds from a patient's own zero, or on the clock. A task's times must all be of one kind."""

    def __init__(self, task: EventsTable) -> None:
        self._task, self.on_clock = task, None if task.time_unit is None else False
        self._zoned: set[bool] = set()

    def read(self, whole: Table, column: str, *, latest: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The seconds, and whether each is at midnight."""
        task, (table, numbers) = self._task, _distinct(whole, column)
        known, text = ~cells.is_unknown(table.cells[column]), table.text(column).str.strip()
        spans, midnight = text.str.extract(f"^{_DURATION}$").astype(float), np.full(len(text), None)
        is_count = task.time_unit is not None or text[known].str.fullmatch(r"[-+]?\d{0,7}(?:[.,]\d*)?").all()
        on_clock = not (is_count or spans[1][known].notna().all())
        if known.any() and self.on_clock not in (None, on_clock):
            table.refuse(
                known, column, "some of the task's times are dates, and others are counts from a patient's start"
            )
        self.on_clock = on_clock if known.any() else self.on_clock
        if on_clock:
            clock = read_clocks(table, [column], task.date_order, task.time_zone)[column]
            seconds = (instants(clock, task.time_zone, latest=latest) - pd.Timestamp(0)) / pd.Timedelta(seconds=1)
            self._zoned |= set(clock["offset"][known].notna())
            if len(self._zoned) > 1 and not task.time_zone:
                table.refuse(
                    known, column, "some of the task's times have a zone and others have none; set `time_zone`"
                )
            midnight = is_midnight(clock["wall"]).astype(object).where(known, None).to_numpy()
        elif spans[1][known].notna().all():
            seconds = (spans.fillna(0) @ [86_400, 3600, 60, 1]).where(known)
        else:
            counts = read_numbers(table, [column], task.decimal)[column]
            if not task.time_unit and (re.search(_OTHER_UNITS, column) or counts.median() > _MOST_HOURS):
                raise InputError(
                    f"{table.origin}, column '{column}': its name or its size suggests that these are not hours. "
                    "Set `time_unit`; a spreadsheet's dates are days."
                )
            seconds = (counts * SECONDS[task.time_unit or "hours"]).round(3)
        return seconds.to_numpy(float)[numbers], midnight[numbers]


def _add(log: EventLog, table: Table, task: EventsTable, times: _Times) -> None:
    table.refuse(
        cells.is_unknown(table.cells[task.variable]) & table.text(task.variable).str.strip().str.lower().ne("na"),
        task.variable,
        "this variable has no name",
    )
    seconds, at_midnight = times.read(table, task.time, latest=True)
    units = {}
    if (column := task.unit or "unit") in table.cells:
        units["unit"] = as_unit(table.text(column))
    log.add(
        len(table.cells),
        patient=_patients(table, task),
        seconds=seconds,
        at_midnight=at_midnight,
        variable=table.text(task.variable).str.strip().str.normalize("NFC"),
        **dict(_values(table, task)),
        **units,
    )


def _patients(table: Table, task: EventsTable) -> np.ndarray:
    distinct, numbers = _distinct(table, task.group)
    return cells.identifiers(distinct, task.group).to_numpy()[numbers]


def _values(whole: Table, task: EventsTable) -> Iterator[tuple[str, np.ndarray]]:
    if whole.cells[task.value].dtype.kind in "biuf":
        yield "value", read_numbers(whole, [task.value], task.decimal)[task.value].to_numpy()
        return
    table, numbers = _distinct(whole, task.value)
    text = table.text(task.value).str.strip()
    bare = text.str.replace(r"^[<>≤≥]=?\s*", "", regex=True)
    is_number, flags = bare.str.fullmatch(_NUMBER), text.map(cells.zero_or_one).astype(float)
    figures = replace(table, cells=bare.where(is_number, "").to_frame(task.value))
    # One letter is more often a category, such as F, than a truth value.
    values = read_numbers(figures, [task.value], task.decimal)[task.value].fillna(flags.where(text.str.len() > 1))
    words = as_word(text).where(~is_number & ~cells.is_unknown(text))
    for name, column in {"value": values, "word": words, "is_bound": is_number & (bare != text)}.items():
        yield name, column.to_numpy()[numbers]


def _examples(table: Table, task: EventsTable, times: _Times) -> pd.DataFrame:
    """Indexed by place in the file."""
    found = pd.DataFrame({"group_id": _patients(table, task)}, table.cells.index)
    for name in task.labels:
        found[name] = cells.binary(table, name, task.unknown_labels)
    for key, column in {"stop": task.cutoff, "outcome_time": task.outcome_time}.items():
        if column:
            found[key] = times.read(table, column)[0]
    return (found.assign(split=cells.split_names(table, task.split)) if task.split else found).drop_duplicates()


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
    if task.split:
        table.require_agreement(rows["split"], rows["group_id"], task.split, "the same patient is in another split")
    return rows.drop_duplicates(keys)
