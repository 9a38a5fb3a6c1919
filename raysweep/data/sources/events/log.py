"""Events in DuckDB, which holds more of them than memory does, with their units of measurement."""

import re
from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep.data.duck import Database
from raysweep.findings import Finding
from raysweep.space.tasks import EventKeys

# In any letter case, these mean one thing in a clinical record.
_PLAIN = """mg ug mcg ng pg kg lb lbs oz mol mmol umol nmol pmol mosm uiu unit units cmh bpm sec min hr hour day cm insp
ratio""".split()  # noqa: SIM905
_WITH_CAPITALS = ("L", "dL", "mL", "uL", "fL", "mEq", "IU", "mmHg", "kPa")
_SPELLINGS = {name.lower(): name for name in (*_PLAIN, *_WITH_CAPITALS)}
_COLUMNS = {
    "patient": pa.string(),
    "seconds": pa.float64(),  # null for a descriptor
    "variable": pa.string(),
    "value": pa.float32(),
    "word": pa.string(),  # a value that is no plain number. A bound or a truth has a `value` too
    "is_bound": pa.bool_(),
    "unit": pa.string(),
    "at_midnight": pa.bool_(),
}
_OUTCOME_KEYS = ("cutoff", "outcome_time", "split")


class EventLog(Database):
    def __init__(self, scratch: Path, origin: str) -> None:
        super().__init__(scratch, "400MB", threads=2)
        self.origin, self.rows = origin, 0
        self.warnings: list[Finding] = []
        self.timeless: list[str] = []
        """Descriptors besides the task's own, and those with no time."""
        self.connection.from_arrow(pa.schema(_COLUMNS).empty_table()).create("events")

    def close(self) -> None:
        self.connection.close()

    def add(self, events: pd.DataFrame) -> None:
        """A column that is left out is null."""
        arrays = {
            name: pa.array(events[name], from_pandas=True).cast(kind, safe=False)
            if name in events
            else pa.nulls(len(events), kind)
            for name, kind in _COLUMNS.items()
        }
        self.connection.from_arrow(pa.table(arrays)).insert_into("events")
        self.rows += len(events)

    def first_times(self) -> pd.Series:
        """For every patient; NaN for one with descriptors alone."""
        return self.frame("SELECT patient, min(seconds) AS first FROM events GROUP BY 1").set_index("patient")["first"]

    def look_through(self, windows: pd.DataFrame, task: EventKeys) -> None:
        """Make the view `seen`, in which each example has its patient's events from `start` to `stop`, and no later.

        An event's `key` and `result` are its variable and its word, as they are told apart.
        """
        training = windows["split"].eq("train") if "split" in windows and not (task.models or task.codebook) else True
        columns = {"example": range(len(windows)), "patient": windows["group_id"], "training": training}
        self.connection.register("windows", windows[["start", "stop"]].assign(**columns))
        about_outcomes = [*task.labels, *filter(None, (getattr(task, key, None) for key in _OUTCOME_KEYS))]
        self._register_names("barred_names", [re.sub(r"[\W_]", "", name.lower()) for name in about_outcomes])
        self._register_names("static_names", self._static_variables(task))
        told_apart = "lower" if task.letter_case == "ignored" else ""
        longest = task.codebook and task.codebook.longest_result
        word = f"left(word, {longest})" if longest else "word"
        # A patient's variable that has only ever been at midnight has dates, and may be from any hour of them.
        self.connection.execute(
            rf"""CREATE OR REPLACE TABLE barred AS SELECT variable FROM (SELECT DISTINCT variable FROM events)
                 WHERE regexp_replace(lower(variable), '[^\pL\pN]', '', 'g') IN (FROM barred_names);
                 CREATE OR REPLACE VIEW earlier AS
                 SELECT *, {told_apart}(variable) AS key, {told_apart}({word}) AS result,
                        seconds IS NULL OR variable IN (FROM static_names) AS static,
                        least(floor((seconds - start) / 3600), {task.max_hours - 1})::INT AS hour
                 FROM events JOIN windows USING (patient) ANTI JOIN barred USING (variable)
                 WHERE coalesce(seconds <= stop, true) AND (static OR seconds >= start);
                 CREATE OR REPLACE TABLE dated AS SELECT example, key FROM earlier WHERE at_midnight IS NOT NULL
                 GROUP BY ALL HAVING bool_and(at_midnight) AND max(seconds + 86399 - stop) > 0;
                 CREATE OR REPLACE VIEW seen AS SELECT earlier.* FROM earlier ANTI JOIN dated
                 ON earlier.example = dated.example AND earlier.key = dated.key AND seconds + 86399 > stop"""
        )

    def hourly_counts(self, examples: int) -> np.ndarray:
        """How many events with a time each example sees."""
        counts = self.frame("SELECT example, count(*) AS events FROM seen WHERE NOT static GROUP BY 1")
        return np.bincount(counts["example"], counts["events"], examples).astype(int)

    def _static_variables(self, task: EventKeys) -> list[str]:
        """A name in a space may be in another letter case than the table's. A model's own are exact."""
        variables = self.frame("SELECT DISTINCT variable FROM events")["variable"]
        if task.codebook:
            names = {meaning.variable for meaning in task.codebook.descriptors}
        else:
            names = {*self.timeless, *task.descriptors, *(name.partition("=")[0] for name in task.descriptors)}
        loose = names if task.letter_case == "ignored" else set() if task.codebook else names - set(variables)
        return variables[variables.isin(names) | variables.str.lower().isin([*map(str.lower, loose)])].tolist()

    def _register_names(self, table: str, names: Sequence[str]) -> None:
        self.connection.register(table, pa.table({"name": pa.array(names, pa.string())}))


def unit_spelt_alike(unit: str) -> str:
    """One spelling for all that can only be the same unit."""
    unit = re.sub(r"\s", "", normalize("NFKC", unit)).replace("\N{GREEK SMALL LETTER MU}", "u")
    unit = re.sub("[A-Za-z]+", lambda part: _SPELLINGS.get(part[0].lower(), part[0]), unit)
    return {"G/dL": "g/dL", "u/L": "U/L"}.get(unit, unit)
