"""The test documents' subgroups, and what the analyses stored for each of their units."""

from collections.abc import Callable, Collection, Iterator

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
        named = pooled(values.fillna("").astype(str).replace("", "(unknown)"), patients)
        for value in sorted(named.unique(), key=lambda value: (value.startswith("("), value)):
            yield column, value, (named == value).to_numpy()


def pooled(values: pd.Series, patients: np.ndarray) -> pd.Series:
    """A rare value could be a name or an id. A pool of few is no safer, so it takes in the smallest of the others."""
    sizes = pd.Series(patients).groupby(values).nunique().nlargest(MOST_SUBGROUPS)
    named = list(sizes.index[sizes >= LEAST_COUNT])
    if named and 0 < len(np.unique(patients[~values.isin(named)])) < LEAST_COUNT:
        return values.where(values.isin(named[:-1]), f"({named[-1]} and the rest, pooled)")
    return values.where(values.isin(named), "(the rest, pooled)")


def has_unit_values(store: Store, card: Card, name: str) -> bool:
    shards = card.analyses[name].shards() if name in card.analyses else {}
    return bool(shards) and all(store.has(name, part) and store.holds(name, part, "tokens") for part in shards)


def unit_values(
    store: Store, card: Card, name: str, places: Collection[int], maps: int
) -> dict[int, dict[str, np.ndarray]]:
    """An analysis's columns at each place, which numbers the `maps` attentions of each document in turn."""
    found = {}
    for part, span in card.analyses[name].shards().items() if has_unit_values(store, card, name) else ():
        if wanted := [place for place in places if place // maps in span]:
            shard = store.table(name, part, "tokens")
            for place in wanted:
                row = {column: shard[column][place - span.start * maps] for column in shard.column_names}
                found[place] = {key: cell.values.to_numpy().astype(float) for key, cell in row.items() if cell.is_valid}
    return found


def unit_words(store: Store, task: TaskEntry, card: Card) -> Callable[[int], np.ndarray]:
    """For a test note, the place of the word that each of the model's units is part of."""
    places = store.table(*card.units_part(task), "test")
    if "words" in places.column_names:
        return lambda position: places["words"][position].values.to_numpy()
    return lambda position: np.arange(len(places["starts"][position]))


def method_scores(
    store: Store, task: TaskEntry, card: Card, wanted: Collection[tuple[int, int, str]]
) -> dict[tuple[int, int, str], tuple[np.ndarray, bool]]:
    """Each place's score and whether signs count, for those of (document, label, method) that were sampled."""
    found, names, spread = {}, supplied_names(task), card.spread(store, task)
    for part, span in card.analyses["erasure"].shards().items() if "erasure" in card.analyses else ():
        if (positions := {key[0] for key in wanted if key[0] in span}) and store.holds("erasure", part, "scores"):
            shard = store.table("erasure", part, "scores")["scores"]
            for position, record in ((one, record) for one in positions for record in shard[one - span.start].values):
                method = record["method"].as_py()
                if (key := (position, record["label"].as_py(), names.get(method, method))) in wanted:
                    scores = record["scores"].values.to_numpy().astype(float) * record["largest"].as_py()
                    found[key] = spread(position, scores), record["signed"].as_py()
    return found
