"""A configuration's finished seeds, with their results on the test documents as arrays."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from raysweep.report.names import model_name
from raysweep.scores import has_both_classes
from raysweep.store.manifest import ClassifierEntry, TaskEntry
from raysweep.verdict.bootstrap import Bootstrap, interval, ratio

OVERALL = "Overall"


@dataclass(frozen=True)
class HeldOut:
    """A task's test set."""

    labels: np.ndarray  # (documents, labels)
    patients: np.ndarray  # (documents,), numbered
    seed: int
    _bootstraps: dict[int, Bootstrap] = field(default_factory=dict)

    def bootstrap(self, seeds: int) -> Bootstrap:
        if seeds not in self._bootstraps:
            self._bootstraps[seeds] = Bootstrap(self.patients, seeds, np.random.default_rng(self.seed))
        return self._bootstraps[seeds]


@dataclass(frozen=True, eq=False)
class Model:
    task: TaskEntry
    test: HeldOut
    seeds: list[ClassifierEntry]
    records: list[dict[str, Any]]
    tables: list[pa.Table]
    """Each seed's rows of `instances`."""
    _scores: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)

    @property
    def first(self) -> ClassifierEntry:
        return self.seeds[0]

    @property
    def name(self) -> str:
        return model_name(self.first.encoder, self.first.attention)

    @property
    def who(self) -> dict[str, Any]:
        """The columns that say whose a table's row is."""
        names = ("task", "encoder", "attention", "config_id")
        return {name: getattr(self.first, name) for name in names} | {"synthetic": self.task.synthetic}

    @property
    def validation_roc_auc(self) -> float:
        return float(np.mean([record["validation_roc_auc"] for record in self.records]))

    @property
    def bootstrap(self) -> Bootstrap:
        return self.test.bootstrap(len(self.seeds))

    @cached_property
    def classes(self) -> dict[str, np.ndarray]:
        """A (seeds, documents) mask for each predicted class, or one for all where there are several labels."""
        positive = self.column("predictions")[..., 0] >= 0.5
        if len(self.task.labels) > 1:
            return {OVERALL: np.ones_like(positive)}
        return {name: mask for name, mask in (("Negative", ~positive), ("Positive", positive)) if mask.any()}

    def has(self, name: str) -> bool:
        return any(table[name].null_count < len(table) for table in self.tables)

    def is_whole(self, name: str) -> bool:
        return not any(table[name].null_count for table in self.tables)

    def column(self, name: str) -> np.ndarray:
        """(seeds, documents), or (seeds, documents, labels) for a column of lists. NaN stands for null."""
        return np.stack([as_array(table[name], len(self.task.labels)) for table in self.tables])

    def score(self, measure: str = "roc_auc", column: str = "predictions") -> np.ndarray:
        """`roc_auc` or `pr_auc` under resampling."""
        if (measure, column) not in self._scores:
            of_label = self.bootstrap.roc_auc if measure == "roc_auc" else self.bootstrap.average_precision
            self._scores[measure, column] = macro(of_label, self.test.labels, self.column(column))
        return self._scores[measure, column]


def as_array(column: pa.ChunkedArray, labels: int) -> np.ndarray:
    if not pa.types.is_list(column.type):
        return column.to_numpy().astype(float)
    values, lists = np.full((len(column), labels), np.nan), column.combine_chunks()
    values[np.asarray(lists.is_valid())] = lists.flatten().to_numpy(zero_copy_only=False).reshape(-1, labels)
    return values


def macro(
    of_label: Callable[[np.ndarray, np.ndarray], np.ndarray],
    labels: np.ndarray,
    predictions: np.ndarray,
    members: Any = slice(None),
) -> np.ndarray:
    """A resampled score on the documents in `members`, averaged over the labels that have both classes there."""
    counted = np.full(labels.shape, -1)
    counted[members] = labels[members]
    scored = np.flatnonzero(has_both_classes(labels[members]))
    scores = np.array([of_label(counted[:, label], predictions[..., label]) for label in scored])
    return np.atleast_1d(ratio(np.nansum(scores, axis=0), np.isfinite(scores).sum(axis=0)))


def with_interval(name: str, statistic: np.ndarray) -> dict[str, float]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), interval(statistic) or [np.nan] * 3, strict=True))
