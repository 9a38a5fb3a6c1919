"""A task's labelled examples, whatever their form: what each rule removed, and their splits, folds and test sets."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep._util.ids import chained_id, digest
from raysweep.arrays.corpus import SPLITS
from raysweep.data.splits import copies_across, folds_by_patient, split_by_patient
from raysweep.errors import InputError, UnsupportedTask, counted
from raysweep.findings import Finding
from raysweep.space.tasks import TaskKeys
from raysweep.store.entries import FlowStep, TaskEntry
from raysweep.store.parts import Store


class Flow:
    """How many each rule of a cohort removed."""

    def __init__(self, start: str, count: int, unit: str = "examples") -> None:
        self.steps: list[FlowStep] = []
        self.restart(start, count, unit)

    def restart(self, start: str, count: int, unit: str = "examples") -> None:
        self.steps.append(FlowStep(rule=start, removed=0, remaining=count, unit=unit))

    def remove(self, rule: str, count: int) -> None:
        last = self.steps[-1]
        self.steps.append(FlowStep(rule=rule, removed=int(count), remaining=last.remaining - count, unit=last.unit))

    def keep(self, rows: pd.Index, rules: Mapping[str, pd.Series]) -> pd.Series:
        """Whether each row breaks no rule. The others are counted under the first that they break."""
        kept = pd.Series(True, rows)
        for rule, breaks in rules.items():
            self.remove(rule, (kept & breaks).sum())
            kept &= ~breaks
        return kept

    def why_none_is_left(self) -> str:
        counts = "; ".join(f"{step.rule}: {step.removed:,}" for step in self.steps if step.removed)
        return counts or "It has only a header"


@dataclass(frozen=True, kw_only=True)
class Sourced:
    """What every source says of the data that it gives."""

    task: str
    origin: str
    """The file or folder that it came from, for messages."""
    synthetic: bool
    flow: list[FlowStep]
    warnings: list[Finding] = field(default_factory=list)
    conventions: dict[str, str] = field(default_factory=dict)
    """How its table wrote numbers and dates."""


@dataclass(frozen=True, kw_only=True)
class Examples(Sourced):
    examples: pd.DataFrame
    """`doc_id`, `group_id`, `split` and, for notes, `content`. Its rows, numbered from 0, are the other frames'."""
    labels: pd.DataFrame
    """A column of 0 and 1 for each label."""
    exclusive: bool = False
    """Whether the labels are classes, of which each example has one."""
    subgroups: pd.DataFrame = field(default_factory=pd.DataFrame)
    evidence: pd.DataFrame | None = None
    """`example`, `label`, `start` and `end`: character spans of an example's text that are known to be evidence."""
    explanations: pd.DataFrame | None = None
    """From elsewhere: `document` (its place in the test set), `label`, `start`, `end`, `explanation` and `score`."""
    is_external: bool = False

    if TYPE_CHECKING:

        @cached_property
        def id(self) -> str: ...

    def _digest(self, *more: Any) -> str:
        """Of who the examples are, their splits and labels, and the columns that a form adds."""
        names = (self.examples[name] for name in ("doc_id", "group_id", "split"))
        return digest(*names, self.labels.to_numpy(int).ravel(), *more)

    def _id(self, kind: str, revision: int, **settings: Any) -> str:
        shared = {"task": self.task, "labels": list(self.labels), "synthetic": self.synthetic}
        return chained_id(kind, revision, None, shared | settings)

    @property
    def annotations_id(self) -> str:
        """Subgroups, evidence and explanations hang off the cohort, so naming one more retrains nothing."""
        frames = {"subgroups": self.subgroups, "evidence": self.evidence, "explanations": self.explanations}
        settings = {
            name: digest(frame.columns, *(frame[column] for column in frame))
            for name, frame in frames.items()
            if frame is not None and len(frame.columns)
        }
        return chained_id("annotations", 1, self.id, settings)

    @property
    def longest(self) -> int:
        """The most characters in an example."""
        return 0

    @property
    def split_numbers(self) -> np.ndarray:
        return self.examples["split"].map(SPLITS.index).to_numpy(np.int8)

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.examples["split"] == split)

    def with_splits(self, splits: Any) -> Self:
        return replace(self, examples=self.examples.assign(split=splits))

    def taken(self, rows: np.ndarray) -> Self:
        """Those examples, in that order."""
        subgroups = at(self.subgroups, rows) if len(self.subgroups.columns) else self.subgroups
        return replace(self, examples=at(self.examples, rows), labels=at(self.labels, rows), subgroups=subgroups)

    def without(self, dropped: np.ndarray, rule: str) -> Self:
        """The examples that are not in a mask, with the rule in the flow if it removed any."""
        if not dropped.any():
            return self
        step = FlowStep(rule=rule, removed=int(dropped.sum()), remaining=int((~dropped).sum()))
        return replace(self.taken(np.flatnonzero(~dropped)), flow=[*self.flow, step])

    def without_copies(self, ranks: np.ndarray | None = None) -> Self:
        """A text that is in two splits, or in two of the parts that `ranks` numbers, stays in the first alone."""
        ranks = self.split_numbers if ranks is None else ranks
        return self.without(copies_across(self.examples, ranks), "Its text is in another split")

    def followed_by(self, other: Self) -> Self:
        """With no subgroups."""
        examples = pd.concat([self.examples, other.examples], ignore_index=True)
        labels = pd.concat([self.labels, other.labels], ignore_index=True)
        return replace(self, examples=examples, labels=labels, subgroups=pd.DataFrame(), is_external=True)


def at(frame: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    return frame.iloc[rows].reset_index(drop=True)


Kind = TypeVar("Kind", bound=Examples)


def splits_for(
    task: TaskKeys, examples: pd.DataFrame, labels: pd.DataFrame, warnings: list[Finding], *, exclusive: bool = False
) -> pd.Series:
    """The `split` in `examples`, completed, or else one by patient. Where nothing is to be trained, none is made."""
    trains = len(labels.columns) and not (task.own_models or task.codebook)
    if "split" not in examples:
        if not trains:
            return pd.Series("test", examples.index)
        return split_by_patient(examples, labels, task.split_seed, exclusive=exclusive)
    splits, rest = examples["split"].copy(), examples["split"] == "train"
    if trains and not splits.eq("validation").any():
        splits[rest] = split_by_patient(
            examples[rest], labels[rest], task.split_seed, ["validation"], exclusive=exclusive
        )
        instead = "'{column}' has no validation split, so 15% of the training patients serve as one."
        warnings.append(Finding("no_validation_split", instead, column=task.split_column or "split"))
    return splits


def cross_validated(cohort: Kind, folds: int, seed: int) -> tuple[Kind, list[Kind]]:
    """All the examples as one test set, which is the folds' test sets end to end; and each fold."""
    patients = cohort.examples["group_id"]
    if patients.nunique() < 3 * folds:
        raise UnsupportedTask(
            f"{cohort.origin}: task '{cohort.task}' has {counted(patients.nunique(), 'patient')}, too few for "
            f"{folds} `folds`."
        )
    fold_of = folds_by_patient(cohort.examples, cohort.labels, seed, folds, exclusive=cohort.exclusive).to_numpy()
    cohort = cohort.with_splits(fold_of).without_copies(fold_of)
    fold_of = cohort.examples["split"].to_numpy()
    ordered = cohort.taken(np.argsort(fold_of, kind="stable"))
    return ordered.with_splits("test"), list(_each_fold(ordered, np.sort(fold_of), seed))


def _each_fold(cohort: Kind, fold_of: np.ndarray, seed: int) -> Iterator[Kind]:
    examples = cohort.examples
    for fold in np.unique(fold_of):
        splits, rest = pd.Series("test", examples.index), fold_of != fold
        # A seed of its own, or the same few patients would validate every fold.
        splits[rest] = split_by_patient(
            examples[rest], cohort.labels[rest], seed + 1 + fold, ["validation"], exclusive=cohort.exclusive
        )
        is_copy = copies_across(examples, splits.eq("validation").to_numpy(int))
        yield replace(cohort.with_splits(splits).taken(np.flatnonzero(~is_copy)), task=f"{cohort.task}, fold {fold}")


def without_internal(external: Kind, internal: Kind, *, same_ids: bool) -> tuple[Kind, dict[str, int]]:
    """Without the patients and the texts that the task's own table has, and how many those were."""
    patients, shared = external.examples["group_id"], {}
    is_known = patients.isin(internal.examples["group_id"]).to_numpy() & same_ids
    shared["patients"], is_copy = patients[is_known].nunique(), np.zeros(len(patients), bool)
    if "content" in external.examples:
        both = pd.concat([internal.examples, external.examples], ignore_index=True)
        ranks = np.repeat([0, 1], [len(internal.examples), len(patients)])
        is_copy = copies_across(both, ranks)[ranks == 1]
        shared["texts"] = int(is_copy.sum())
    if (is_copy | is_known).all():
        raise InputError(
            f"{external.origin}: the task's own table has every patient or text of it. If the two only number their "
            "patients alike, give the external table `same_ids: false`."
        )
    external = external.without(is_copy, "Its text is in the task's own table")
    return external.without(is_known[~is_copy], "Its patient is in the task's own table (same_ids)"), shared


def tested_on(internal: Kind, external: Kind) -> Kind:
    """The training and validation examples stay, so that all that follows from them is as the models had it."""
    kept = internal.taken(np.flatnonzero(internal.examples["split"] != "test"))
    return replace(
        kept.followed_by(external.with_splits("test")),
        task=external.task,
        origin=external.origin,
        synthetic=internal.synthetic or external.synthetic,
        flow=external.flow,
        warnings=external.warnings,
    )


def store_examples(store: Store, cohort_id: str, cohort: Examples, **more: pa.Table) -> None:
    sizes, rows = {}, cohort.rows("test")
    for split in SPLITS:
        members = cohort.rows(split)
        sizes[split] = {
            "examples": len(members),
            "patients": cohort.examples["group_id"].iloc[members].nunique(),
            "positives": cohort.labels.iloc[members].sum().tolist(),
        }
    test = {name: pa.array(cohort.examples[name].iloc[rows], pa.string()) for name in ("doc_id", "group_id")}
    test["labels"] = pa.array(cohort.labels.iloc[rows].to_numpy().tolist(), pa.list_(pa.int8()))
    store.put("cohort", cohort_id, {"splits": sizes}, test=pa.table(test), **more)


def store_validation(store: Store, task: TaskEntry, cohort: Examples) -> None:
    """Whose its examples are, and in which subgroups, since an audit may go on to them."""
    rows = cohort.rows("validation")
    if len(rows) and not task.parent and not store.has("validation", task.annotations_id):
        ids = {name: pa.array(cohort.examples[name].iloc[rows], pa.string()) for name in ("doc_id", "group_id")}
        subgroups = {name: pa.array(values.iloc[rows]) for name, values in cohort.subgroups.items()}
        tables = {"examples": pa.table(ids)} | ({"subgroups": pa.table(subgroups)} if subgroups else {})
        store.put("validation", task.annotations_id, {}, **tables)


def store_annotations(store: Store, task: TaskEntry, cohort: Examples, **tables: pa.Table) -> None:
    if len(cohort.subgroups.columns):
        tables["subgroups"] = pa.Table.from_pandas(cohort.subgroups.iloc[cohort.rows("test")], preserve_index=False)
    if cohort.explanations is not None:
        tables["explanations"] = pa.Table.from_pandas(cohort.explanations, preserve_index=False)
    store.put("annotations", task.annotations_id, {"tables": list(tables)}, **tables)


def stored_spans(store: Store, task: TaskEntry) -> dict[str, pa.Table]:
    """Its `evidence` and `explanations`, where it has them."""
    names = {"evidence", "explanations"}.intersection(store.record("annotations", task.annotations_id)["tables"])
    return {name: store.table("annotations", task.annotations_id, name) for name in names}
