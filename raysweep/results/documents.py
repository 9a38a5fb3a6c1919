"""The stored scores by which a test document is shaded."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep.cards.card import Card
from raysweep.cards.documents import supplied_names
from raysweep.store.entries import TaskEntry
from raysweep.store.parts import Store
from raysweep.store.schemas import LOOKED_AT
from raysweep.units import FORMS

CHECKED = "checked evidence"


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
    said: str = ""
    """What is to be read with it."""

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

    def adversaries(self, analysis: str, places: Collection[Place]) -> Iterator[tuple[Place, np.ndarray]]:
        """The distributions of an adversary, of which only the units that it attends to are stored."""
        spread = self.card.spread(self.store, self.task)
        lengths = self.store.table(*self.card.units_part(self.task), "lengths")["tokens"].to_numpy()
        for place, row in self._rows(analysis, places):
            weights = np.bincount(
                row[f"{analysis}_positions"].astype(int), row[f"{analysis}_weights"], lengths[place.position]
            )
            yield place, spread(place.position, weights)

    def of_methods(self, positions: Collection[int], methods: Collection[tuple[int, str]]) -> list[tuple[int, Shading]]:
        """By position, for those documents and pairs of label and method that were audited."""
        store, names, spread = self.store, supplied_names(self.task), self.card.spread(self.store, self.task)
        shadings: dict[tuple[int, int, str], Shading] = {}
        for kind, part, places in self._shards_with(set(positions)) if methods else ():
            if not (places and store.has(kind, part) and store.holds(kind, part, "scores")):
                continue
            shard = store.table(kind, part, "scores")["scores"]
            for position, place in places.items():
                for record in shard[place].values:
                    label, method = record["label"].as_py(), record["method"].as_py()
                    if (label, method := names.get(method, method)) in methods:
                        scores = spread(
                            position, record["scores"].values.to_numpy().astype(float) * record["largest"].as_py()
                        )
                        shadings.setdefault(
                            (position, label, method), Shading(method, label, scores, record["signed"].as_py())
                        )
        return [(position, shading) for (position, *_), shading in shadings.items()]

    def of_evidence(self, evidence: pd.DataFrame, positions: Collection[int]) -> Iterator[tuple[int, Shading]]:
        """From the table of that name: 1 within a span, and 0 elsewhere. It `holds` if there is any."""
        rows = evidence[(evidence["trial_id"] == self.card.trial_id) & evidence["document"].isin([*positions])]
        for row in rows.to_dict("records"):
            marks, label = self._within(row).astype(float), self.task.labels.index(row["label"])
            yield row["document"], Shading(CHECKED, label, marks, True, bool(marks.any()), row["reason"])

    def _within(self, row: dict[str, Any]) -> np.ndarray:
        if FORMS[self.task.form].is_text:
            starts = self._word_starts[row["document"]].values.to_numpy()[:, None]
            return ((starts >= row["starts"]) & (starts < row["ends"])).any(axis=1)
        units = self.card.units.index(self.task).to_frame(index=False)
        chosen = pd.DataFrame({"hour": row["starts"], "variable": row["variables"]})[units.columns]
        return pd.MultiIndex.from_frame(units).isin(list(chosen.itertuples(index=False)))

    @cached_property
    def _word_starts(self) -> pa.ChunkedArray:
        return self.store.table("tokens", self.task.inputs_id, "test", ["starts"])["starts"]

    @cached_property
    def looked_at(self) -> pd.DataFrame:
        """The test documents' rows of the part that closes its looks."""
        looks = self.card.analyses.get("drops")
        is_closed = looks and self.store.has("drops", looks.closing_part)
        rows = self.store.table("drops", looks.closing_part, "rows") if looks and is_closed else LOOKED_AT.empty_table()
        return rows.to_pandas().query("split == 'test'")

    def _shards_with(self, positions: set[int]) -> Iterator[tuple[str, str, dict[int, int]]]:
        """A kind of part, its id, and each position's place there."""
        for part, span in self.card.analyses["erasure"].shards().items() if "erasure" in self.card.analyses else ():
            yield "erasure", part, {position: position - span.start for position in positions if position in span}
        for part, rows in self.looked_at[self.looked_at["document"].isin(positions)].groupby("shard"):
            yield "drops", part, dict(zip(rows["document"].tolist(), rows["place"].tolist(), strict=True))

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
