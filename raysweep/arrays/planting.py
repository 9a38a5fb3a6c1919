"""Where planted words go, and the labels that they decide (Bastings et al., 2022)."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from raysweep.arrays.corpus import DECOY, FIRST, SECOND, SPLITS, Corpus

LEAST_UNITS = 4
_WITH_A_DECOY, _WITH_A_LONE_WORD = 0.5, 0.25

Words = dict[int, int]
"""New words, by their places in a document."""


def _single(length: int, positive: bool, gap: int, rng: np.random.Generator) -> Words:
    return {int(rng.integers(length)): FIRST if positive else SECOND}


def _pair(length: int, positive: bool, gap: int, rng: np.random.Generator) -> Words:
    """Both classes have both words, so only their order tells."""
    apart = int(rng.integers(1, min(gap, length - 1) + 1))
    start = int(rng.integers(length - apart))
    return dict(zip((start, start + apart), (FIRST, SECOND) if positive else (SECOND, FIRST), strict=True))


@dataclass(frozen=True)
class Rule:
    plant: Callable[[int, bool, int, np.random.Generator], Words]
    lone: tuple[int, ...] = ()
    """Its words that decide nothing alone, and so go into other documents too."""


RULES = {"single": Rule(_single), "pair": Rule(_pair, (FIRST, SECOND))}


@dataclass(frozen=True)
class Planted:
    corpus: Corpus
    reasons: dict[int, np.ndarray]
    """For each row whose label the rule decides, the places of the words that decide it."""
    undone: Corpus
    """Without those words."""

    def rows(self, split: str) -> np.ndarray:
        return np.intersect1d(self.corpus.rows(split), list(self.reasons)).astype(int)


def planted(corpus: Corpus, kind: str, labels: tuple[int, ...], *, share: float, gap: int, seed: int) -> Planted:
    """`labels` is the one that the rule decides, and then the class that stands for its absence, if they are exclusive.

    Every test document gets the rule, and `share` of the others. New words take the places of a document's own, so
    that its length tells nothing. A decoy goes into half of all documents, or being new would mark the rule's words.
    """
    rule, truth, reasons, plants = RULES[kind], corpus.labels.copy(), {}, []
    for row in np.flatnonzero(corpus.lengths >= LEAST_UNITS).tolist():
        rng, length, words = np.random.default_rng([seed, row]), int(corpus.lengths[row]), Words()
        if rng.random() < share or corpus.splits[row] == SPLITS.index("test"):
            words = rule.plant(length, positive := bool(rng.integers(2)), gap, rng)
            reasons[row] = np.array(list(words))
            if len(labels) > 1:
                truth[row] = 0
            truth[row, labels] = (positive, not positive)[: len(labels)]
        elif rule.lone and rng.random() < _WITH_A_LONE_WORD:
            words = {int(rng.integers(length)): int(rng.choice(rule.lone))}
        if rng.random() < _WITH_A_DECOY:
            words[int(rng.choice(np.delete(np.arange(length), list(words))))] = DECOY
        plants += [(row, place, word) for place, word in words.items()]
    altered = replace(corpus.with_new_words(*np.array(plants, int).reshape(-1, 3).T), labels=truth)
    deciding = np.array([corpus.bounds[row] + place for row in reasons for place in reasons[row]], int)
    return Planted(altered, reasons, altered.restored(corpus, deciding))
