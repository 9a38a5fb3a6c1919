"""A time-series task's data, whatever its source: whole stays to embed, or labelled examples to classify."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep._util.arrays import has_both_classes
from raysweep._util.ids import chained_id, digest
from raysweep._util.wording import suggestion
from raysweep.arrays.grid import Grid
from raysweep.arrays.stays import Stays
from raysweep.data.examples import Examples, Flow, Sourced, splits_for
from raysweep.data.splits import shuffled_patients
from raysweep.errors import InputError, UnsupportedTask
from raysweep.findings import Finding
from raysweep.space.tasks import HourlyKeys
from raysweep.store.entries import Codebook
from raysweep.store.parts import Store

_SERIES_REVISION, _COHORT_REVISION = 1, 1
_TELLING_AUC = 0.7
EARLIER_OUTCOME = "The outcome came before the time of prediction"
NOTHING_MEASURED = "Nothing measured by the time of prediction"


@dataclass(frozen=True, kw_only=True)
class Series(Sourced):
    """Each patient's hours, however many."""

    patients: list[str]
    starts: np.ndarray
    """Where each patient's hours begin, in the source's terms: a time, or a whole number of hours."""
    variables: list[str]
    codebook: Codebook
    stays: Stays
    outcome: str | None = None
    """What `stays.outcome` is, in words."""

    @cached_property
    def id(self) -> str:
        numbers = np.column_stack([self.stays.values, self.stays.outcome])
        content = digest(*self.patient_table().columns, self.stays.bounds), _hash_of([numbers], "<f8")
        settings = {"task": self.task, "variables": self.variables, "synthetic": self.synthetic, "content": content}
        return chained_id("series", _SERIES_REVISION, None, settings)

    def patient_table(self) -> pa.Table:
        hours, times = np.zeros(len(self.starts), np.int64), np.full(len(self.starts), None, "M8[us]")
        if self.starts.dtype.kind == "M":
            times[:] = self.starts
        else:
            hours[:] = self.starts
        return pa.table({"patient_id": self.patients, "first_hour": hours, "first_time": times})


@dataclass(frozen=True, kw_only=True)
class SeriesCohort(Examples):
    """The same number of hours for each example, up to its time of prediction."""

    variables: list[str]
    descriptors: list[str]
    codebook: Codebook
    values: np.ndarray
    """(examples, hours, variables) in float32, NaN where nothing was measured."""
    static: np.ndarray
    """(examples, descriptors)"""

    @cached_property
    def id(self) -> str:
        content = self._digest(), _hash_of([self.values, self.static], "<f4")
        return self._id("grid", _COHORT_REVISION, variables=[self.variables, self.descriptors], content=content)

    def taken(self, rows: np.ndarray) -> Self:
        return replace(super().taken(rows), values=self.values[rows], static=self.static[rows])

    def followed_by(self, other: Self) -> Self:
        values, static = np.concatenate([self.values, other.values]), np.concatenate([self.static, other.static])
        return replace(super().followed_by(other), values=values, static=static)

    @cached_property
    def grid(self) -> Grid:
        return Grid.of(self.values, self.static, self.labels.to_numpy(np.int8), self.split_numbers)


def _hash_of(arrays: list[np.ndarray], dtype: str) -> str:
    """NaN has many bit patterns and zero has two, so each is made one."""
    total = hashlib.sha256()
    for array in arrays:
        for part in np.array_split(array, 1 + array.size // 2**22):
            total.update((np.nan_to_num(part, nan=np.inf) + 0.0).astype(dtype).tobytes())
    return total.hexdigest()


def hourly_grid(values: pd.DataFrame, outcome: pd.Series, lengths: pd.Series, seed: int) -> tuple[list[str], Stays]:
    """Lay out rows indexed by (patient, hour) as hours 0 to `lengths[patient]` − 1, with NaN for the gaps."""
    patients = shuffled_patients(lengths.index, seed)
    counts = lengths.loc[patients].to_numpy(np.int64)
    bounds = np.cumsum([0, *counts])
    grid = pd.MultiIndex.from_arrays(
        [np.repeat(patients, counts), np.arange(bounds[-1]) - np.repeat(bounds[:-1], counts)]
    )
    return patients, Stays(values.reindex(grid).to_numpy(float), bounds, outcome.reindex(grid).to_numpy(float))


def kept_examples(
    examples: pd.DataFrame,
    rules: dict[str, pd.Series],
    task: HourlyKeys,
    flow: Flow,
    origin: str,
    warnings: list[Finding],
) -> pd.DataFrame:
    """Those that break no rule, in the order of their `doc_id`, each with a `split`. Labels are among the columns."""
    kept = flow.keep(examples.index, {"No label": examples[task.labels].isna().any(axis=1)} | rules)
    if not kept.any():
        raise UnsupportedTask(f"{origin}: no example is left. {flow.why_none_is_left()}.")
    examples = examples[kept].sort_values("doc_id", ignore_index=True)
    # A label may have any name, such as "content".
    splits = splits_for(task, examples.filter(["group_id", "split"]), examples[task.labels].astype(int), warnings)
    return examples.assign(split=splits)


def from_series(series: Series, task: HourlyKeys, outcomes: pd.DataFrame) -> SeriesCohort:
    """`outcomes` is indexed by patient. It has the labels, whether the outcome came `early`, and perhaps a `split`."""
    if unknown := [name for name in task.descriptors if name not in series.variables]:
        raise InputError(
            f"{series.origin}: the descriptor '{unknown[0]}' is no variable.{suggestion(unknown[0], series.variables)}"
        )
    if len(task.descriptors) == len(series.variables):
        raise InputError(f"{series.origin}: every variable is among the `descriptors`, so none is left for the hours.")
    stays, flow = series.stays, Flow("Patients", len(series.patients), "patients")
    values = np.full((len(stays), task.max_hours, len(series.variables)), np.nan, np.float32)
    values[np.arange(len(stays)).repeat(stays.lengths), stays.hour_of_stay] = stays.values
    examples = outcomes.loc[series.patients].reset_index(drop=True)
    examples = examples.assign(doc_id=series.patients, group_id=series.patients, row=range(len(stays)))
    rules = {EARLIER_OUTCOME: examples["early"], NOTHING_MEASURED: pd.Series(np.isnan(values).all(axis=(1, 2)))}
    if "ended" in examples:
        rules["The record ended before the time of prediction"] = examples["ended"]
    examples = kept_examples(examples, rules, task, flow, series.origin, series.warnings)
    values, is_static = values[examples["row"]], np.isin(series.variables, task.descriptors)
    latest = [
        pd.DataFrame(values[:, :, series.variables.index(name)]).ffill(axis=1).iloc[:, -1] for name in task.descriptors
    ]
    meanings = {meaning.name: meaning for meaning in series.codebook.variables}
    timed = [name for name in series.variables if name not in task.descriptors]
    return SeriesCohort(
        task=series.task,
        origin=series.origin,
        synthetic=series.synthetic,
        examples=examples[["doc_id", "group_id", "split"]],
        labels=examples[task.labels].astype(np.int8),
        variables=timed,
        codebook=Codebook(
            variables=[meanings[name] for name in timed], descriptors=[meanings[name] for name in task.descriptors]
        ),
        descriptors=task.descriptors,
        values=values[:, :, ~is_static],
        static=np.array(latest, np.float32).reshape(-1, len(values)).T,
        flow=series.flow + flow.steps,
        warnings=series.warnings,
    )


def telling_ends(cohort: SeriesCohort) -> list[Finding]:
    """A warning for each label that is given away by when the records stop."""
    from sklearn.metrics import roc_auc_score

    rows = cohort.rows("train") if len(cohort.rows("train")) else cohort.rows("test")
    last = np.array([np.flatnonzero(~np.isnan(cohort.values[row]).all(axis=1)).max(initial=0) for row in rows])
    labels = cohort.labels.iloc[rows]
    scores = {name: roc_auc_score(labels[name], last) for name in labels.columns[has_both_classes(labels.to_numpy())]}
    telling = (
        "The hour at which a record stops predicts {label} by itself, with a ROC AUC of {auc:.2f}. If the outcome "
        "stops them, say when it came (`outcome_time`, or a label that is 0 until then), or lower `max_hours`."
    )
    return [
        Finding("telling_ends", telling, label=name, auc=max(auc, 1 - auc))
        for name, auc in scores.items()
        if max(auc, 1 - auc) > _TELLING_AUC
    ]


def idle_variables(series: Series) -> list[Finding]:
    """Warnings that name the variables which hold nothing to learn."""
    frame = pd.DataFrame(series.stays.values, columns=series.variables)
    kinds = {"Empty": frame.columns[frame.isna().all()], "Constant": frame.columns[frame.min() == frame.max()]}
    return [
        Finding(
            "idle_variables", "{kind}, and left out of the model and of R²: {names}.", kind=kind, names=", ".join(names)
        )
        for kind, names in kinds.items()
        if len(names)
    ]


def store_series(store: Store, series: Series) -> None:
    store.put(
        "series",
        series.id,
        {"variables": series.variables, "patients": len(series.patients), "hours": len(series.stays.values)},
        stays=vars(series.stays),
        patients=series.patient_table(),
    )


def load_stays(store: Store, series_id: str) -> Stays:
    return Stays(**store.arrays("series", series_id, "stays"))
