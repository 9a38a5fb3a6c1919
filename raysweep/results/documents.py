"""The test documents' subgroups, and the stored scores by which one of them is shaded."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from raysweep.cards.card import Card
from raysweep.cards.documents import supplied_names
from raysweep.limits import LEAST_COUNT
from raysweep.store.entries import TaskEntry
from raysweep.store.parts import Store

MOST_SUBGROUPS = 40


def subgroups(store: Store, task: TaskEntry, patients: np.ndarray) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each column, one of its values, and a mask of the test documents that have it."""
    if "subgroups" not in store.record("annotations", task.annotations_id)["tables"]:
        return
    for column, values in store.table("annotations", task.annotations_id, "subgroups").to_pandas().items():
        named = _pooled(values.fillna("").astype(str).replace("", "(unknown)"), patients)
        for value in sorted(named.unique(), key=lambda value: (value.startswith("("), value)):
            yield column, value, (named == value).to_numpy()


def _pooled(values: pd.Series, patients: np.ndarray) -> pd.Series:
    """A rare value could be a name or an id. A pool of few is no safer, so it takes in the smallest of the others."""
    sizes = pd.Series(patients).groupby(values).nunique().nlargest(MOST_SUBGROUPS)
    named = list(sizes.index[sizes >= LEAST_COUNT])
    if named and 0 < len(np.unique(patients[~values.isin(named)])) < LEAST_COUNT:
        return values.where(values.isin(named[:-1]), f"({named[-1]} and the rest, pooled)")
    return values.where(values.isin(named), "(the rest, pooled)")


class Place(NamedTuple):
    """One attention of one test document."""

    position: int
    """Its row among a trial's rows of `instances`."""
    label: int | None = None
    """None where the labels share an attention."""


@dataclass(frozen=True)
class Shading:
    """One method's scores for the words, or the cells, of one document."""

    method: str
    label: int | None
    scores: np.ndarray
    signed: bool = False
    holds: bool = False
    """Whether it may be shown for this document's predicted class."""

    @property
    def depths(self) -> np.ndarray:
        """From -1 to 1, as coarse as a page shows them."""
        return (self.scores / (np.abs(self.scores).max() or 1)).round(1)


def has_unit_values(store: Store, card: Card, name: str) -> bool:
    shards = card.analyses[name].shards() if name in card.analyses else {}
    return bool(shards) and all(store.has(name, part) and store.holds(name, part, "tokens") for part in shards)


@dataclass(frozen=True)
class UnitScores:
    """Reads a card's stored scores, and spreads each unit's over the words or cells that are drawn."""

    store: Store
    task: TaskEntry
    card: Card

    @property
    def attentions(self) -> list[int | None]:
        """The `label` of each of a document's places."""
        labels = len(self.task.labels)
        return [*range(labels)] if self.card.per_label and labels > 1 else [None]

    def profiles(self, analysis: str, places: Collection[Place]) -> dict[Place, np.ndarray]:
        """The distributions of `attention` or `gradient`, where they were stored."""
        spread = self.card.spread(self.store, self.task)
        return {
            place: spread(place.position, profile) / (profile.sum() or 1)
            for place, row in self._rows(analysis, places)
            if (profile := row.get(f"{analysis}_profile")) is not None
        }

    def adversaries(self, analysis: str, places: Collection[Place]) -> Iterator[tuple[Place, np.ndarray, np.ndarray]]:
        """For each place that has one, the words of a note that the adversary attends to, and its weights."""
        units = self.store.table(*self.card.units_part(self.task), "test")
        for place, row in self._rows(analysis, places):
            words = row[f"{analysis}_positions"].astype(int)
            if "words" in units.column_names:  # each unit is part of a word
                words = units["words"][place.position].values.to_numpy()[words]
            yield place, words, row[f"{analysis}_weights"]

    def of_methods(self, positions: Collection[int], methods: Collection[tuple[int, str]]) -> list[tuple[int, Shading]]:
        """By position, for those documents and pairs of label and method that are in the audited sample."""
        store, analysis = self.store, self.card.analyses.get("erasure")
        shadings, names, spread = [], supplied_names(self.task), self.card.spread(store, self.task)
        for part, span in analysis.shards().items() if analysis and methods else ():
            if not (wanted := {place for place in positions if place in span}) or not store.holds(
                "erasure", part, "scores"
            ):
                continue
            shard = store.table("erasure", part, "scores")["scores"]
            for position, record in (
                (place, record) for place in wanted for record in shard[place - span.start].values
            ):
                label, method = record["label"].as_py(), record["method"].as_py()
                if (label, method := names.get(method, method)) in methods:
                    scores = record["scores"].values.to_numpy().astype(float) * record["largest"].as_py()
                    shadings.append(
                        (position, Shading(method, label, spread(position, scores), record["signed"].as_py()))
                    )
        return shadings

    def _rows(self, analysis: str, places: Collection[Place]) -> Iterator[tuple[Place, dict[str, np.ndarray]]]:
        if not has_unit_values(self.store, self.card, analysis):
            return
        for part, span in self.card.analyses[analysis].shards().items():
            if not (wanted := [place for place in places if place.position in span]):
                continue
            shard = self.store.table(analysis, part, "tokens")
            for place in wanted:
                row = (place.position - span.start) * len(self.attentions) + (place.label or 0)
                cells = {column: shard[column][row] for column in shard.column_names}
                if lists := {
                    name: cell.values.to_numpy().astype(float) for name, cell in cells.items() if cell.is_valid
                }:
                    yield place, lists
