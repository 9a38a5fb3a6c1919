"""What a model leans on across the test set: the words and phrases that its recommended method gives most support."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from raysweep.arrays.corpus import UNKNOWN
from raysweep.audit.methods import METHODS
from raysweep.cards.card import Card
from raysweep.cards.documents import subgroups
from raysweep.results.documents import Shading, UnitScores
from raysweep.results.names import spelt_out
from raysweep.results.recommendations import holds
from raysweep.store.entries import TaskEntry
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.verdict.terms import NOTHING

EVERYONE = "(all)"
LEAST_PATIENTS = 10
"""Who have a word in training, or a phrase in the test set, for it to count as common."""
_COLUMNS = "label method column value words term towards support patients explained".split()  # noqa: SIM905
_LONGEST, _LEAST_OF_A_CLASS, _LEAST_OF_THE_STRONGEST = 3, 3, 0.05
# In a phrase, each word has at least this much of an equal part. Or every neighbour of a strong word would make one.
_LEAST_PART = 0.5


@dataclass(frozen=True)
class _Terms:
    """Every run of some number of words in the test documents."""

    documents: np.ndarray
    starts: np.ndarray
    """In the documents laid end to end."""
    numbers: np.ndarray
    spellings: np.ndarray  # (terms, words)

    @classmethod
    def of(cls, ids: np.ndarray, owners: np.ndarray, words: int, wanted: np.ndarray) -> "_Terms":
        """Only those that are in a `wanted` document, and have no unknown word."""
        starts = np.flatnonzero(owners[: max(len(ids) - words + 1, 0)] == owners[words - 1 :])
        runs = ids[starts[:, None] + np.arange(words)]
        known = (runs > UNKNOWN).all(axis=1)
        starts, runs, keys = starts[known], runs[known], np.zeros(known.sum(), np.int64)
        for column in runs.T:
            keys = pd.factorize(keys * (ids.max() + 1) + column)[0]
        kept = np.isin(keys, keys[wanted[owners[starts]]])
        _, firsts, numbers = np.unique(keys[kept], return_index=True, return_inverse=True)
        return cls(owners[starts[kept]], starts[kept], numbers, runs[kept][firsts])

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.numbers, values, len(self.spellings))

    def patients(self, patients: np.ndarray, among: np.ndarray) -> np.ndarray:
        counted, everyone = among[self.documents], patients.max() + 1
        pairs = pd.unique(self.numbers[counted] * everyone + patients[self.documents[counted]])
        return np.bincount(pairs // everyone, minlength=len(self.spellings))


def leanings(
    store: Store, manifest: Manifest, card: Card, advised: pd.DataFrame, *, most: int, rare: bool
) -> pd.DataFrame:
    """The `most` strongest words, and as many phrases, towards each class for which the advice holds.

    `advised` is the card's rows of `recommendations`. Terms that few patients share are given only if `rare`.
    """
    advised = advised[advised["recommendation"] != NOTHING]
    task = manifest.task(card.task)
    # Every word of a sentence has the sentence's score, so the commonest would lead.
    if not card.units.scores_each_word or advised.empty or not (rare or manifest.knows_patients(task)):
        return pd.DataFrame(columns=_COLUMNS)
    cohort = _TestSet(store, task, has_marks=card.units.scores_punctuation)
    instances = card.documents(store, manifest).instances().select(["sample_weight", "predicted_positive"]).to_pylist()
    scores, rows = UnitScores(store, task, card), list[dict[str, Any]]()
    classes = {(task.labels.index(row.label), row.recommendation): row.holds_for for row in advised.itertuples()}
    explained = {}
    for number, method in classes:
        # A supplied explanation has a sample of its own, among the documents that it covers.
        sampled = [(row["sample_weight"] or {number: None})[number] or method not in METHODS for row in instances]
        further = scores.looked_at.query("label == @number and method == @method and weight > 0")["document"]
        explained[number, method] = {*np.flatnonzero(sampled).tolist(), *further}
    read = scores.of_methods(set().union(*explained.values()), classes)
    for (number, method), places in explained.items():
        shadings = {at: one for at, one in read if (one.label, one.method) == (number, method) and at in places}
        flags = [(place, instances[place]["predicted_positive"][number]) for place in shadings]
        sample = pd.DataFrame(flags, columns=["document", "positive"]).assign(weight=1)
        for row in cohort.strongest(sample, shadings, most, rare):
            if holds(classes[number, method], row["towards"] == "positive"):
                rows.append(row | {"label": task.labels[number], "method": method})
    return pd.DataFrame(rows, columns=_COLUMNS)


def _balanced(weights: np.ndarray, sides: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Half for each predicted class. A subgroup that has hardly any of one is set against everyone's."""
    balanced = np.zeros(len(weights))
    for side in (weights * (sides == 1), weights * (sides == -1)):
        counted = side * members if np.count_nonzero(side * members) >= _LEAST_OF_A_CLASS else side
        balanced += counted / (2 * counted.sum() or 1)
    return balanced


class _TestSet:
    def __init__(self, store: Store, task: TaskEntry, *, has_marks: bool) -> None:
        """Unless it `has_marks`, a model scores a mark of punctuation only with the word beside it."""
        self._vocabulary = store.table("tokens", task.inputs_id, "vocabulary").to_pandas()
        self._vocabulary["word"] = self._vocabulary["word"].map(spelt_out)
        documents = store.table("tokens", task.inputs_id, "test", ["token_ids"])["token_ids"].combine_chunks()
        self._ids, self._bounds = documents.flatten().to_numpy().astype(np.int64), documents.offsets.to_numpy()
        if not has_marks:
            is_word = self._vocabulary["word"].map(lambda word: any(map(str.isalnum, word))).to_numpy(bool)
            self._ids[~is_word[self._ids]] = UNKNOWN
        self._owners = np.arange(len(documents)).repeat(np.diff(self._bounds))
        self._patients = pd.factorize(store.table("cohort", task.cohort_id, "test")["group_id"].to_pandas())[0]
        self._groups = [("", EVERYONE, np.ones(len(documents), bool)), *subgroups(store, task, self._patients)]

    def strongest(
        self, sample: pd.DataFrame, shadings: dict[int, Shading], most: int, rare: bool
    ) -> Iterator[dict[str, Any]]:
        """A term's support is its share of a note's scores, for the predicted class, with the classes weighed alike.

        So a word that pushes every note one way, as a bias does, has none.
        """
        weights, sides = np.zeros((2, len(self._patients)))
        weights[sample["document"]] = sample["weight"]
        sides[sample["document"]] = np.where(sample["positive"], 1, -1)
        shares, signed = np.zeros(len(self._ids)), all(shading.signed for shading in shadings.values())
        for place, shading in shadings.items():
            scores = shading.scores if signed else sides[place] * np.abs(shading.scores)
            shares[self._bounds[place] : self._bounds[place + 1]] = scores / (np.abs(scores).sum() or 1)
        # By subgroup, class, and whether they are phrases.
        lists: dict[tuple[int, bool, bool], list[dict[str, Any]]] = {}
        floors: dict[int, float] = {}
        for words in range(1, _LONGEST + 1):
            terms = _Terms.of(self._ids, self._owners, words, weights > 0)
            by_word, allowed = shares[terms.starts[:, None] + np.arange(words)].T, rare | self._is_common(terms)
            for group, (column, value, members) in enumerate(self._groups):
                counted = _balanced(weights, sides, members)[terms.documents]
                leads = terms.total(counted * by_word.sum(axis=0))
                # A score with no sign always speaks for the predicted class, so only its excess in one class tells.
                towards = sides[terms.documents] if signed else np.sign(leads)[terms.numbers]
                parts = np.array([terms.total(counted * towards * word) for word in by_word])
                support = parts.sum(axis=0)
                counts = {
                    "patients": terms.patients(self._patients, members),
                    "explained": terms.patients(self._patients, members & (weights > 0)),
                }
                floor = floors.setdefault(group, _LEAST_OF_THE_STRONGEST * support.max(initial=0))
                listed = allowed & (support > floor) & (counts["explained"] > 1)
                listed &= parts.min(axis=0) >= _LEAST_PART * support / words
                for positive in (True, False):
                    places = np.flatnonzero(listed & ((leads > 0) == positive))
                    lists.setdefault((group, not positive, words > 1), []).extend(
                        {"column": column, "value": value, "words": words, "support": support[n]}
                        | {"term": " ".join(self._vocabulary["word"].iloc[terms.spellings[n]])}
                        | {"towards": "positive" if positive else "negative"}
                        | {name: count[n] for name, count in counts.items()}
                        for n in places[np.argsort(-support[places], kind="stable")[:most]]
                    )
        for key in sorted(lists):
            yield from sorted(lists[key], key=lambda row: -row["support"])[:most]

    def _is_common(self, terms: _Terms) -> np.ndarray:
        common = (self._vocabulary["patients"].to_numpy()[terms.spellings] >= LEAST_PATIENTS).all(axis=1)
        if terms.spellings.shape[1] == 1:
            return common
        return common & (terms.patients(self._patients, self._groups[0][2]) >= LEAST_PATIENTS)
