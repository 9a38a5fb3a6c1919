"""A task's labelled examples, whether they are notes or series."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep._util.hashing import digest
from raysweep.arrays.corpus import SPLITS
from raysweep.data.splits import copies_across
from raysweep.findings import Finding
from raysweep.store.entries import FlowStep, TaskEntry
from raysweep.store.ids import chained_id
from raysweep.store.parts import Store


@dataclass(frozen=True, kw_only=True)
class Examples:
    task: str
    origin: str
    """The file or folder that they came from, for messages."""
    synthetic: bool
    examples: pd.DataFrame
    """`doc_id`, `group_id` and `split`. Its rows, numbered from 0, are the rows of the other frames."""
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
    flow: list[FlowStep]
    warnings: list[Finding] = field(default_factory=list)
    conventions: dict[str, str] = field(default_factory=dict)
    """How its table wrote numbers and dates."""

    if TYPE_CHECKING:

        @cached_property
        def id(self) -> str: ...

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
    def contents(self) -> pd.Series | None:
        """Tells which examples share a text."""
        return self.examples.get("content")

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
        ranks = self.examples["split"].map(SPLITS.index).to_numpy() if ranks is None else ranks
        return self.without(
            copies_across(self.examples["group_id"], self.contents, ranks), "Its text is in another split"
        )

    def followed_by(self, other: Self) -> Self:
        """With no subgroups."""
        examples = pd.concat([self.examples, other.examples], ignore_index=True)
        labels = pd.concat([self.labels, other.labels], ignore_index=True)
        return replace(self, examples=examples, labels=labels, subgroups=pd.DataFrame(), is_external=True)


def at(frame: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    return frame.iloc[rows].reset_index(drop=True)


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
