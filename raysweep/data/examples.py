"""A task's labelled examples, whether they are notes or series."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep.data.splits import copies_across
from raysweep.store.entries import FlowStep
from raysweep.store.parts import Store
from raysweep.units.corpus import SPLITS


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
    flow: list[FlowStep]
    warnings: list[str] = field(default_factory=list)
    conventions: dict[str, str] = field(default_factory=dict)
    """How its table wrote numbers and dates."""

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
        return replace(self, examples=at(self.examples, rows), labels=at(self.labels, rows))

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
        pairs = {name: [getattr(self, name), getattr(other, name)] for name in ("examples", "labels")}
        return replace(self, **{name: pd.concat(pair, ignore_index=True) for name, pair in pairs.items()})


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
