"""The `events` source: a long table of patient, time, variable and value. `meds` reads its cells by the same rules."""

import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from raysweep.data.series import Series, SeriesCohort
from raysweep.data.sources.events.log import EventLog, unit_spelt_alike
from raysweep.data.sources.events.windows import through_windows
from raysweep.data.tables import cells
from raysweep.data.tables.cells import COUNT, read_numbers
from raysweep.data.tables.reader import read_in_parts, read_table
from raysweep.data.tables.table import Table, origin_of
from raysweep.data.tables.times import SECONDS, instants, is_midnight, read_clocks
from raysweep.errors import InputError
from raysweep.space.tasks import EventsTable

_WITH_POINT, _WITH_COMMA = (rf"(?:\d+|\d{{1,3}}(?:[{other}]\d{{3}})+)(?:[{mark}]\d*)?" for mark, other in (".,", ",."))
_NUMBER = rf"[-+−]?(?:{_WITH_POINT}|{_WITH_COMMA}|[.,]\d+)(?:[eE][-+]?0?\d{{1,2}})?"
_DURATION = r"(?:(-?\d+) days? \+?)?(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?"
_OTHER_UNITS = r"(?i)(?<![a-z])(min(ute)?|sec(ond)?|day|offset)s?(?![a-z])"
_MOST_HOURS = 20_000
_LIFE = r"(?i)^MEDS_(BIRTH|DEATH)(?://|$)"


def events_series(
    name: str, task: EventsTable, path: Path | pd.DataFrame, outcomes: Path | None, scratch: Path
) -> Series | SeriesCohort:
    about = [*task.labels, *filter(None, [task.cutoff, task.outcome_time, task.split_column])]
    required = [task.group, task.time, task.variable, task.value, *([] if outcomes else about)]
    optional = [cells.SYNTHETIC_COLUMN, *([] if outcomes else task.implied_split)]
    (required if task.unit else optional).extend(task.unit_columns)
    labelled, origin = [], origin_of(path)
    with closing(EventLog(scratch, origin)) as log:
        reader = EventReader(task, log)
        for table in read_in_parts(path, required, optional, **task.reading):
            reader.add(table)
            if about and not outcomes:
                labelled.append(_examples(table, task, reader))
        if not log.rows:
            raise InputError(f"{origin}: there are no rows.")
        if outcomes:
            table = read_table(
                outcomes, [task.group, *about], task.implied_split, encoding=task.encoding, quotes=task.quotes
            )
            labelled, origin = [_examples(table, task, reader)], str(outcomes)
        examples = _one_row_each(pd.concat(labelled), task, table, origin) if labelled else None
        return through_windows(name, task, log, examples, clock=bool(reader.on_clock), lives=reader.lives)


class EventReader:
    """Reads a table a part at a time. Times are seconds from a patient's own zero, or on the clock; never both."""

    def __init__(self, task: EventsTable, log: EventLog) -> None:
        self._task, self._log, self._zoned = task, log, set[bool]()
        self.on_clock = None if task.time_unit is None else False
        self._lives = [pd.DataFrame({"patient": [], "event": [], "seconds": []})]

    @property
    def lives(self) -> pd.DataFrame:
        """Each patient's `birth` and `death`, by MEDS's codes. Neither is an input."""
        earliest = pd.concat(self._lives).groupby(["patient", "event"])["seconds"].min()
        return earliest.unstack().reindex(columns=["birth", "death"]).astype(float)

    def add(self, table: Table) -> None:
        task = self._task
        names, numbers = _distinct(table, task.variable)
        name = names.text(task.variable).str.strip().str.normalize("NFC")
        names.refuse(cells.is_unknown(name) & name.str.lower().ne("na"), task.variable, "this variable has no name")
        seconds, at_midnight = self.times(table, task.time, latest=True)
        events = pd.DataFrame(
            {"patient": self.patients(table), "seconds": seconds, "at_midnight": at_midnight}
            | {"variable": name.array[numbers], **self._values(table), **self._units(table)}
        )
        life = name.str.extract(_LIFE)[0].str.lower().to_numpy()[numbers]
        of_life = pd.notna(life)
        table.refuse((life == "death") & np.isnan(seconds), task.time, "a death needs its time")
        self._lives.append(events.loc[of_life, ["patient", "seconds"]].assign(event=life[of_life]))
        self._log.add(events[~of_life])
        self._log.synthetic |= cells.SYNTHETIC_COLUMN in table.cells

    def patients(self, table: Table) -> np.ndarray:
        distinct, numbers = _distinct(table, self._task.group)
        return cells.identifiers(distinct, self._task.group).to_numpy()[numbers]

    def times(self, whole: Table, column: str, *, latest: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The seconds, and whether each is at midnight."""
        task, (table, numbers) = self._task, _distinct(whole, column)
        known, is_typed_clock = ~cells.is_unknown(table.cells[column]), table.cells[column].dtype.kind == "M"
        text = table.text(column).str.strip() if not is_typed_clock else pd.Series("a date", known.index, "str")
        spans, midnight = text.str.extract(f"^{_DURATION}$").astype(float), np.full(len(text), None)
        is_count = task.time_unit is not None or text[known].str.fullmatch(COUNT).all()
        on_clock = not (is_count or spans[1][known].notna().all())
        if known.any() and self.on_clock not in (None, on_clock):
            mixed = "some of the task's times are dates, and others are counts from a patient's start"
            table.refuse(known, column, mixed)
        self.on_clock = on_clock if known.any() else self.on_clock
        if on_clock:
            clock = read_clocks(table, [column], task.date_order, task.time_zone)[column]
            seconds = (instants(clock, task.time_zone, latest=latest) - pd.Timestamp(0)) / pd.Timedelta(seconds=1)
            self._zoned |= set(clock["offset"][known].notna())
            if len(self._zoned) > 1 and not task.time_zone:
                mixed = "some of the task's times have a zone and others have none; set `time_zone`"
                table.refuse(known, column, mixed)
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

    def _units(self, whole: Table) -> dict[str, np.ndarray]:
        if not (column := next((name for name in self._task.unit_columns if name in whole.cells), None)):
            return {}
        table, numbers = _distinct(whole, column)
        text = table.text(column)
        return {"unit": text.map(unit_spelt_alike).where(~cells.is_unknown(text), None).to_numpy()[numbers]}

    def _values(self, whole: Table) -> dict[str, np.ndarray]:
        task = self._task
        if whole.cells[task.value].dtype.kind in "biuf":
            return {"value": read_numbers(whole, [task.value], task.decimal)[task.value].to_numpy()}
        table, numbers = _distinct(whole, task.value)
        text = table.text(task.value).str.strip().str.normalize("NFC")
        bare = text.str.replace(r"^[<>≤≥]=?\s*", "", regex=True)
        is_number = bare.str.fullmatch(_NUMBER)
        # One letter is more often a category, such as F, than a truth value.
        flags = text.map(cells.zero_or_one).astype(float).where(text.str.len() > 1)
        is_typed = table.cells[task.value].map(type).ne(str) & is_number
        figures = bare.where(is_number, "").astype(object).mask(is_typed, table.cells[task.value])
        values = read_numbers(replace(table, cells=figures.to_frame(task.value)), [task.value], task.decimal)
        is_bound = is_number & (bare != text)
        words = text.mask(flags.notna(), text.str.lower()).where((is_bound | ~is_number) & ~cells.is_unknown(text))
        columns = {"value": values[task.value].fillna(flags), "word": words, "is_bound": is_bound}
        return {name: column.to_numpy()[numbers] for name, column in columns.items()}


def _distinct(table: Table, column: str) -> tuple[Table, np.ndarray]:
    """The first row that has each of a column's values, and for every row the number of its own among them."""
    numbers = pd.factorize(table.cells[column], use_na_sentinel=False)[0]
    return replace(table, cells=table.cells[[column]].iloc[np.unique(numbers, return_index=True)[1]]), numbers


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
    keys = ["group_id", "stop"] if task.cutoff else ["group_id"]
    table, examples = replace(like, origin=origin, cells=rows), rows.groupby(keys, dropna=False).ngroup()
    for name in task.labels:
        rows[name] = table.one_value_each(rows[name], examples, name)
    if task.outcome_time:
        rows["outcome_time"] = rows.groupby("group_id")["outcome_time"].transform("min")
    if "split" in rows:
        column = task.split_column or "split"
        table.require_agreement(rows["split"], rows["group_id"], column, "the same patient is in another split")
    return rows.drop_duplicates(keys)
