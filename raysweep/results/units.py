"""What the analyses stored for each unit of a test document."""

from collections.abc import Callable, Collection

import numpy as np

from raysweep.store.document_tables import supplied_names
from raysweep.store.entries import TaskEntry
from raysweep.store.parts import Store
from raysweep.trials.classifier import ClassifierTrial


def has_unit_values(store: Store, trial: ClassifierTrial, name: str) -> bool:
    shards = trial.analyses[name].shards() if name in trial.analyses else {}
    return bool(shards) and all(store.has(name, part) and store.holds(name, part, "tokens") for part in shards)


def unit_values(
    store: Store, trial: ClassifierTrial, name: str, places: Collection[int], maps: int
) -> dict[int, dict[str, np.ndarray]]:
    """An analysis's columns at each place, which numbers the `maps` attentions of each document in turn."""
    found = {}
    for part, span in trial.analyses[name].shards().items() if has_unit_values(store, trial, name) else ():
        if wanted := [place for place in places if place // maps in span]:
            shard = store.table(name, part, "tokens")
            for place in wanted:
                row = {column: shard[column][place - span.start * maps] for column in shard.column_names}
                found[place] = {key: cell.values.to_numpy().astype(float) for key, cell in row.items() if cell.is_valid}
    return found


def unit_words(store: Store, task: TaskEntry, trial: ClassifierTrial) -> Callable[[int], np.ndarray]:
    """For a test document, the place of the word that each of the model's units is part of."""
    if (part := trial.units(task))[0] == "tokens":
        lengths = store.table(*part, "lengths")["tokens"].to_numpy()
        return lambda position: np.arange(lengths[position])
    words = store.table(*part, "test", ["words"])["words"]
    return lambda position: words[position].values.to_numpy()


def on_words(store: Store, task: TaskEntry, trial: ClassifierTrial) -> Callable[[int, np.ndarray], np.ndarray]:
    """For a test document, each word's value from its units': the sum of its pieces', or its sentence's."""
    if task.hours:
        return lambda _, values: values
    words = store.table("tokens", task.tokens_id, "test", ["starts"])["starts"]
    spans, owners = store.table(*trial.units(task), "test"), unit_words(store, task, trial)

    def spread(position: int, values: np.ndarray) -> np.ndarray:
        if "words" not in spans.column_names or spans["words"][position].is_valid:
            return np.bincount(owners(position), values, len(words[position]))
        starts, first, last = (own[position].values.to_numpy() for own in (words, spans["starts"], spans["ends"]))
        return np.where(starts < last[-1], values[np.searchsorted(first, starts, "right") - 1], 0)

    return spread


def method_scores(
    store: Store, task: TaskEntry, trial: ClassifierTrial, wanted: Collection[tuple[int, int, str]]
) -> dict[tuple[int, int, str], tuple[np.ndarray, bool]]:
    """Each word's score and whether signs count, for those of (document, label, method) that were sampled."""
    found, names, spread = {}, supplied_names(task), on_words(store, task, trial)
    for part, span in trial.analyses["erasure"].shards().items() if "erasure" in trial.analyses else ():
        if (positions := {key[0] for key in wanted if key[0] in span}) and store.holds("erasure", part, "scores"):
            shard = store.table("erasure", part, "scores")["scores"]
            for position, record in ((one, record) for one in positions for record in shard[one - span.start].values):
                method = record["method"].as_py()
                if (key := (position, record["label"].as_py(), names.get(method, method))) in wanted:
                    scores = record["scores"].values.to_numpy().astype(float) * record["largest"].as_py()
                    found[key] = spread(position, scores), record["signed"].as_py()
    return found
