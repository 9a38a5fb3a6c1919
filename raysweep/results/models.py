"""A configuration's finished seeds, with their results on the test documents as arrays."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from raysweep._util.columns import label_column
from raysweep.cards.card import Card
from raysweep.results.names import card_name
from raysweep.store.entries import TaskEntry
from raysweep.verdict.bootstrap import Bootstrap, interval, macro, ratio

OVERALL = "Overall"


@dataclass(frozen=True)
class HeldOut:
    """A task's test set."""

    labels: np.ndarray  # (documents, labels)
    patients: np.ndarray  # (documents,), numbered
    seed: int
    folds: int = 0
    _bootstraps: dict[int, Bootstrap] = field(default_factory=dict)

    def bootstrap(self, seeds: int) -> Bootstrap:
        if seeds not in self._bootstraps:
            self._bootstraps[seeds] = Bootstrap(self.patients, seeds, np.random.default_rng(self.seed), self.folds)
        return self._bootstraps[seeds]

    def count_patients(self, documents: np.ndarray | slice = slice(None)) -> int:
        return len(np.unique(self.patients[documents]))


@dataclass(frozen=True, eq=False)
class Model:
    task: TaskEntry
    test: HeldOut
    seeds: list[Card]
    records: list[dict[str, Any]]
    tables: list[pa.Table]
    """Each seed's rows of `instances`."""
    label_tables: list[pa.Table]
    """And of `label_instances`, if it has attention per label."""
    _scores: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)

    @property
    def first(self) -> Card:
        return self.seeds[0]

    @property
    def name(self) -> str:
        return card_name(self.first)

    @property
    def who(self) -> dict[str, Any]:
        """The columns that say whose a table's row is."""
        who = {"task": self.task.name, "encoder": self.first.encoder, "attention": self.first.attention_column}
        return who | {"config_id": self.first.config_id, "synthetic": self.task.synthetic}

    @property
    def validation_roc_auc(self) -> float:
        """0 for a user's own model, which was not validated here."""
        return float(np.mean([record.get("validation_roc_auc", 0) for record in self.records]))

    @property
    def samples_gradients(self) -> bool:
        """Whether they were taken on erasure's sample alone."""
        return self.has("max_gradient") and bool(self.first.analyses["gradient"].settings.get("sampled"))

    @property
    def bootstrap(self) -> Bootstrap:
        return self.test.bootstrap(len(self.seeds))

    @cached_property
    def flagged(self) -> np.ndarray:
        """(seeds, documents, labels)"""
        return self.column("predicted_positive") == 1

    @cached_property
    def classes(self) -> dict[str, np.ndarray]:
        """A mask like `audited` for each predicted class, or one for all where several labels share an attention."""
        positive = self.flagged
        if len(self.task.labels) > 1 and not self.first.per_label:
            return {OVERALL: np.ones_like(positive[..., :1])}
        return {name: mask for name, mask in (("Negative", ~positive), ("Positive", positive)) if mask.any()}

    def of_seed(self, place: int) -> "Model":
        at = slice(place, place + 1)
        return Model(self.task, self.test, self.seeds[at], self.records[at], self.tables[at], self.label_tables[at])

    def has(self, name: str) -> bool:
        tables = (table for table in (*self.tables, *self.label_tables) if name in table.column_names)
        return any(table[name].null_count < len(table) for table in tables)

    def audited(self, name: str) -> np.ndarray:
        """(seeds, documents, attentions): a figure on each label's attention, or on the one that they share."""
        if self.label_tables and name in self.label_tables[0].column_names:
            by_seed = np.stack([as_array(table[name], 1) for table in self.label_tables])
            return by_seed.reshape(-1, *self.test.labels.shape)
        return self.column(name)[..., None]

    def outputs(self, name: str) -> np.ndarray:
        """(seeds, documents, labels): predictions, with each label under its own attention if it has one."""
        return self.audited(label_column(name)) if self.label_tables else self.column(name)

    def mean(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Under resampling, of (seeds, documents, any) values. NaN ones are left out."""
        weights = np.where(np.isnan(values), 0, weights)
        totals = weights.sum(axis=-1)
        return self.bootstrap.mean(ratio(np.nansum(values * weights, axis=-1), totals), totals)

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


def with_interval(name: str, statistic: np.ndarray, least: float = 0) -> dict[str, float]:
    """For a statistic that lies between `least` and 1."""
    bounds = interval(statistic, least, 1) or [np.nan] * 3
    return dict(zip((name, f"{name}_low", f"{name}_high"), bounds, strict=True))
