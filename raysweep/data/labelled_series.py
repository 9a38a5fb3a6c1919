"""A time-series task's labelled examples: the hours up to each one's time of prediction."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from raysweep._util.arrays import has_both_classes
from raysweep._util.ids import chained_id, digest
from raysweep._util.wording import suggestion
from raysweep.arrays.corpus import SPLITS
from raysweep.arrays.grid import Grid
from raysweep.data.examples import Examples, Flow
from raysweep.data.series import Series
from raysweep.data.splits import split_by_patient
from raysweep.errors import InputError, UnsupportedTask
from raysweep.findings import Finding
from raysweep.space.tasks import HourlyKeys
from raysweep.store.entries import Codebook

_REVISION, _TELLING_AUC = 1, 0.7
EARLIER_OUTCOME = "The outcome came before the time of prediction"
NOTHING_MEASURED = "Nothing measured by the time of prediction"


@dataclass(frozen=True, kw_only=True)
class SeriesCohort(Examples):
    variables: list[str]
    descriptors: list[str]
    codebook: Codebook
    values: np.ndarray
    """(examples, hours, variables) in float32, NaN where nothing was measured."""
    static: np.ndarray
    """(examples, descriptors)"""

    @cached_property
    def id(self) -> str:
        numbers = hashlib.sha256()
        for array in (self.values, self.static):  # NaN has many bit patterns, and zero two
            for part in np.array_split(array, 1 + array.size // 2**22):
                numbers.update((np.nan_to_num(part, nan=np.inf) + 0.0).astype("<f4").tobytes())
        content = digest(
            *(self.examples[name] for name in ("doc_id", "group_id", "split")), self.labels.to_numpy(int).ravel()
        )
        names = {"task": self.task, "labels": list(self.labels), "variables": [self.variables, self.descriptors]}
        return chained_id(
            "grid", _REVISION, None, names | {"synthetic": self.synthetic, "content": [content, numbers.hexdigest()]}
        )

    def taken(self, rows: np.ndarray) -> Self:
        return replace(super().taken(rows), values=self.values[rows], static=self.static[rows])

    def followed_by(self, other: Self) -> Self:
        values, static = np.concatenate([self.values, other.values]), np.concatenate([self.static, other.static])
        return replace(super().followed_by(other), values=values, static=static)

    @cached_property
    def grid(self) -> Grid:
        splits = self.examples["split"].map(SPLITS.index).to_numpy(np.int8)
        return Grid.of(self.values, self.static, self.labels.to_numpy(np.int8), splits)


def kept_examples(
    examples: pd.DataFrame, rules: dict[str, pd.Series], task: HourlyKeys, flow: Flow, origin: str
) -> pd.DataFrame:
    """Those that break no rule, in the order of their `doc_id`, each with a `split`. Labels are among the columns."""
    kept = pd.Series(True, examples.index)
    for rule, breaks in ({"No label": examples[task.labels].isna().any(axis=1)} | rules).items():
        flow.remove(rule, (kept & breaks).sum())
        kept &= ~breaks
    if not kept.any():
        counts = "; ".join(f"{step.rule}: {step.removed:,}" for step in flow.steps if step.removed)
        raise UnsupportedTask(f"{origin}: no example is left. {counts or 'It has only a header'}.")
    examples = examples[kept].sort_values("doc_id", ignore_index=True)
    patients, labels = examples["group_id"], examples[task.labels].to_numpy(int)
    if task.codebook:
        examples["split"] = "test"
    elif "split" not in examples:
        examples["split"] = "test" if task.models else split_by_patient(patients, labels, task.split_seed)
    elif not (examples["split"].eq("validation").any() or task.models):
        rows = examples["split"] == "train"
        examples.loc[rows, "split"] = split_by_patient(patients[rows], labels[rows], task.split_seed, ("validation",))
    return examples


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
    examples = kept_examples(examples, rules, task, flow, series.origin)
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
