"""Events in DuckDB, which holds more of them than memory does, and their grid of hours by variables."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep import limits
from raysweep._util.spelling import suggestion
from raysweep.data.duck import connect
from raysweep.errors import InputError, counted
from raysweep.space.tasks import EventKeys

_COLUMNS = {
    "patient": pa.string(),
    "seconds": pa.float64(),  # null for a descriptor
    "variable": pa.string(),
    "value": pa.float32(),
    "word": pa.string(),  # a value that is no number
    "is_bound": pa.bool_(),
    "unit": pa.string(),
    "at_midnight": pa.bool_(),
}
_OUTCOME_KEYS = ("cutoff", "outcome_time", "split")
_LEAST_PATIENTS, _MOST_NAMED, _LONGEST_WORD = limits.LEAST_COUNT, 5, 40


def as_word(text: pd.Series) -> pd.Series:
    return text.str.strip().str.lower().str[:_LONGEST_WORD]


def as_unit(text: pd.Series) -> pd.Series:
    return text.str.replace(r"\s", "", regex=True).str.lower().replace("", None)


class EventLog:
    def __init__(self, scratch: Path, origin: str) -> None:
        self.origin, self.rows, self._duck = origin, 0, connect(scratch, "400MB", threads=2)
        self.timeless: list[str] = []
        """Descriptors besides the task's own, and those with no time."""
        self._duck.from_arrow(pa.schema(_COLUMNS).empty_table()).create("events")

    def close(self) -> None:
        self._duck.close()

    def add(self, rows: int, **columns: object) -> None:
        """A column that is left out is null."""
        arrays = {
            name: pa.array(columns[name], from_pandas=True).cast(kind, safe=False)
            if name in columns
            else pa.nulls(rows, kind)
            for name, kind in _COLUMNS.items()
        }
        self._duck.from_arrow(pa.table(arrays)).insert_into("events")
        self.rows += rows

    def first_times(self) -> pd.Series:
        """For every patient; NaN for one with descriptors alone."""
        return self._frame("SELECT patient, min(seconds) AS first FROM events GROUP BY 1").set_index("patient")["first"]

    def look_through(self, windows: pd.DataFrame, task: EventKeys) -> None:
        """Each example sees its patient's events from `start` to `stop`, and nothing later."""
        training = (
            windows["split"].eq("train") if "split" in windows and not (task.models or task.known_inputs) else True
        )
        columns = {"example": range(len(windows)), "patient": windows["group_id"], "training": training}
        self._duck.register("windows", windows[["start", "stop"]].assign(**columns))
        about_outcomes = [*task.labels, *filter(None, (getattr(task, key, None) for key in _OUTCOME_KEYS))]
        static, barred = (
            [one.lower() for one in task.descriptors + self.timeless],
            [re.sub(r"[\W_]", "", one.lower()) for one in about_outcomes],
        )
        for name, names in {"static_names": static, "barred_names": barred}.items():
            self._duck.register(name, pa.table({"key": pa.array(names, pa.string())}))
        # A patient's variable that has only ever been at midnight has dates, and may be from any hour of them.
        self._duck.execute(
            rf"""CREATE OR REPLACE TABLE barred AS SELECT variable FROM (SELECT DISTINCT variable FROM events)
                 WHERE regexp_replace(lower(variable), '[^\pL\pN]', '', 'g') IN (FROM barred_names);
                 CREATE OR REPLACE VIEW earlier AS
                 SELECT *, lower(variable) AS key, seconds IS NULL OR key IN (FROM static_names) AS static,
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
        found = self._frame("SELECT example, count(*) AS events FROM seen WHERE NOT static GROUP BY 1")
        return np.bincount(found["example"], found["events"], examples).astype(int)

    def grid(
        self, examples: int, task: EventKeys, warnings: list[str]
    ) -> tuple[list[str], list[str], np.ndarray, np.ndarray]:
        """The variables, the descriptors, and the values of each. What is chosen is chosen on training examples."""
        self._interpret(warnings)
        counts = self._frame(
            f"""SELECT static, key, min(name) AS name, count(DISTINCT patient) AS patients FROM readings
                WHERE training GROUP BY ALL HAVING patients >= {_LEAST_PATIENTS} OR NOT bool_or(is_category)
                ORDER BY patients DESC, key"""
        )
        trained = self._duck.sql("SELECT count(DISTINCT patient) FROM windows WHERE training").fetchall()[0][0]
        common = counts["patients"] >= min(_LEAST_PATIENTS, trained / 10)
        timed, fixed = counts[~counts["static"]], counts[counts["static"]]
        variables, descriptors = task.known_inputs or (
            self._listed(task.variables, timed, task, warnings)
            or self._commonest(timed, common, task.max_variables, warnings),
            self._listed(task.descriptors, fixed, task, warnings),
        )
        if not (descriptors or task.models or task.known_inputs):
            descriptors = self._commonest(fixed, common, task.max_variables, warnings)
        if not variables:
            raise InputError(f"{self.origin}: no variable is measured in enough training patients.")
        if (cells := examples * task.max_hours * len(variables)) > limits.GRID_CELLS:
            raise InputError(f"{self.origin}: the grid would have {cells:,} cells, and may have {limits.GRID_CELLS:,}.")
        values = self._filled((examples, task.max_hours), variables, "hour", "avg(value)", "NOT static")
        latest = "max((coalesce(seconds, '-inf'::DOUBLE), value))[2]"
        return variables, descriptors, values, self._filled((examples, 1), descriptors, "0", latest, "static")[:, 0]

    def _interpret(self, warnings: list[str]) -> None:
        """A variable with no number in training marks an occurrence, or with words a category."""
        self._duck.execute(
            """CREATE OR REPLACE TABLE kinds AS
               SELECT key, first(variable ORDER BY events DESC, variable) AS spelt, bool_or(timed) AS is_timed,
                      sum(numbers) > 0 OR (sum(truths) > 0 AND sum(truths) = sum(words)) AS is_measure,
                      first(unit ORDER BY numbers DESC, unit) FILTER (unit IS NOT NULL) AS usual
               FROM (SELECT key, unit, variable, count(*) AS events, bool_or(NOT static) AS timed, count(word) AS words,
                            count(*) FILTER (coalesce(regexp_matches(word, '^[0-9]+[^0-9]'), value IS NOT NULL))
                            AS numbers, count(value) FILTER (word IS NOT NULL) AS truths
                     FROM seen WHERE training GROUP BY ALL)
               GROUP BY key;
               CREATE OR REPLACE VIEW readings AS
               SELECT *, lower(name) AS key FROM (
                   SELECT example, patient, training, static, hour, seconds,
                          NOT is_measure AND word IS NOT NULL AS is_category,
                          CASE WHEN is_category THEN spelt || '=' || word ELSE spelt END AS name,
                          CASE WHEN NOT is_measure THEN 1 WHEN coalesce(unit = usual, true) THEN value END AS value
                   FROM seen JOIN kinds USING (key) WHERE NOT (static AND is_timed))
               WHERE isfinite(value)"""
        )
        faults = self._frame(
            """SELECT spelt, count(DISTINCT patient) AS patients, count(*) FILTER (static AND is_timed) AS untimed,
                      count(*) FILTER (is_measure AND unit != usual AND value IS NOT NULL) AS units,
                      count(*) FILTER (is_measure AND coalesce(NOT isfinite(value), word IS NOT NULL)) AS words,
                      count(*) FILTER (is_bound) AS bounds
               FROM seen JOIN kinds USING (key) GROUP BY 1 ORDER BY 1"""
        ).set_index("spelt")
        for name, rule in {
            "units": "in another unit than the variable's commonest, and taken as unmeasured",
            "words": "text among a variable's numbers, and taken as unmeasured",
            "untimed": "with no time, where the variable's others have one, and left out",
            "bounds": "bounds, such as <0.01, and taken as their number",
        }.items():
            if len(found := faults[faults[name] > 0]):
                # A name that few patients have is not printed.
                names = found.index[found["patients"] >= _LEAST_PATIENTS][:_MOST_NAMED].tolist()
                named = ", ".join(
                    names + ["other variables" if names else "rare variables"] * (len(names) < len(found))
                )
                warnings.append(f"Of {named}, {counted(found[name].sum(), 'value')}: {rule}.")
        if count := self._duck.sql("SELECT count(*) FROM dated").fetchall()[0][0]:
            warnings.append(
                f"Left out {counted(count, 'value')} from the day of a prediction: each may be only a date."
            )
        repeats = """SELECT sum(n - 1) FROM (SELECT count(*) AS n FROM seen WHERE value IS NOT NULL AND NOT static
                                             GROUP BY example, key, seconds)"""
        if count := self._duck.sql(repeats).fetchall()[0][0]:
            warnings.append(
                f"Times are repeated for {counted(count, 'value')}. An hour takes the mean of all its values."
            )

    def _listed(
        self, names: Sequence[str] | None, counts: pd.DataFrame, task: EventKeys, warnings: list[str]
    ) -> list[str]:
        """One with words stands for its categories, but for a user's model, which takes each name as one input."""
        found = []
        for name in names or ():
            kinds = sorted(counts.loc[counts["key"].str.startswith(f"{name.lower()}="), "name"]) * (not task.models)
            if name.lower() not in set(counts["key"]) and not kinds:
                hint = suggestion(name, counts.loc[counts["patients"] >= _LEAST_PATIENTS, "name"].tolist())
                if task.labels and not task.models:
                    raise InputError(
                        f"{self.origin}: no training patient has '{name}' by the time of prediction.{hint}"
                    )
                warnings.append(f"No patient has '{name}' in time, so it counts as unmeasured.{hint}")
            found += kinds or [name]
        return found

    def _commonest(self, counts: pd.DataFrame, common: pd.Series, most: int, warnings: list[str]) -> list[str]:
        chosen = counts[common[counts.index]].head(most)
        if left_out := len(counts) - len(chosen):
            kind = "descriptor" if counts["static"].any() else "variable"
            warnings.append(
                f"Left out {counted(left_out, kind)}: rare in training, or past the {most} commonest (max_variables)."
            )
        return chosen.sort_values("key")["name"].tolist()

    def _filled(self, shape: tuple[int, int], names: list[str], hour: str, value: str, where: str) -> np.ndarray:
        found = np.full((*shape, len(names)), np.nan, np.float32)
        keys = pa.array([name.lower() for name in names], pa.string())
        self._duck.register("chosen", pa.table({"key": keys, "place": np.arange(len(names))}))
        query = f"""SELECT example, {hour} AS at_hour, place, {value} FROM readings JOIN chosen USING (key)
                    WHERE {where} GROUP BY ALL"""
        for batch in self._duck.sql(query).to_arrow_reader(100_000):
            *places, values = (column.to_numpy() for column in batch.columns)
            found[*places] = values
        return found

    def _frame(self, query: str) -> pd.DataFrame:
        return self._duck.sql(query).df()
