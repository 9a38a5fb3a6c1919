"""Statistics under resampling of test patients and of seeds.

Each statistic is a vector: the estimate itself, and then one value for each resample.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy import sparse

RESAMPLES = 1000
_TAILS = (0.025, 0.975)


class Bootstrap:
    """Two of these with the same patients and generator draw the same patients, so their statistics are paired."""

    def __init__(self, patients: np.ndarray, seeds: int, rng: np.random.Generator) -> None:
        """`patients` says whose each document is. A patient's documents are drawn together or not at all."""
        distinct, self._owners = np.unique(patients, return_inverse=True)
        self._documents = _draws(len(distinct), rng)[self._owners]
        self._seeds = _draws(seeds, rng)
        # Ranking is bound by memory, so it counts in the smallest type that holds a resample twice over.
        self._counts = self._documents.astype(np.min_scalar_type(2 * int(self._documents.sum(axis=0).max())))

    def patients(self, included: np.ndarray) -> float:
        """How many patients the (seeds, documents) mask holds, on average over seeds."""
        return float(np.mean([len(np.unique(self._owners[row])) for row in included]))

    def mean(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Over seeds and documents; both arrays have those axes. NaN values are left out."""
        weights = np.where(np.isnan(values), 0, weights)
        counted = weights.any(axis=0)
        used = counted if counted.mean() < 0.5 else slice(None)  # a sample is worth copying out
        both = np.concatenate([np.nan_to_num(values * weights), weights])[:, used] @ self._documents[used]
        return ratio(*(both.reshape(2, *self._seeds.shape) * self._seeds).sum(axis=1))

    def pair_total(self, values: np.ndarray) -> np.ndarray:
        """The sum of (seeds, seeds, documents) values over documents and pairs of seeds."""
        return np.einsum("ijr,ir,jr->r", values @ self._documents, self._seeds, self._seeds)

    def roc_auc(self, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """The mean over seeds, from (seeds, documents) predictions. A label that is neither 0 nor 1 is left out."""
        negative = np.flatnonzero(labels == 0)
        negatives = self._counts[negative].sum(axis=0, dtype=self._counts.dtype)

        def twice_wins(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
            ties_lose, ties_win = (np.searchsorted(scores[positive], scores[negative], s) for s in ("right", "left"))
            return self._up_to(np.append(ties_lose, ties_win), np.tile(negative, 2), len(positive))

        return ratio(self._over_positives(labels, predictions, twice_wins) / 2, negatives)

    def average_precision(self, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """As `roc_auc`."""

        def precision(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
            def at_least_as_high(rows: np.ndarray) -> np.ndarray:
                return self._up_to(np.searchsorted(-scores[positive[::-1]], -scores[rows]), rows, len(positive))[::-1]

            return at_least_as_high(positive) / np.maximum(at_least_as_high(np.flatnonzero(labels >= 0)), 1)

        return self._over_positives(labels, predictions, precision)

    def _over_positives(
        self, labels: np.ndarray, predictions: np.ndarray, merit: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """The mean, over seeds and positive documents, of a `merit` that is given them by rising score."""
        positive, totals = np.flatnonzero(labels == 1), []
        for scores in predictions:
            rising = positive[np.argsort(scores[positive])]
            totals.append(np.einsum("dr,dr->r", self._counts[rising], merit(scores, rising), dtype=float))
        return ratio((np.array(totals) * self._seeds).mean(axis=0), self._counts[positive].sum(axis=0))

    def _up_to(self, places: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
        """(count, resamples): how often the documents in `rows` are drawn whose place is at most each number."""
        ones = np.ones(len(rows), self._counts.dtype)
        totals = sparse.csr_array((ones, (places, rows)), (count + 1, len(self._counts)))[:count] @ self._counts
        for earlier, row in pairwise(totals):  # several times quicker than cumsum down the columns
            row += earlier
        return totals


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """NaN where `below` is not positive."""
    return above / np.where(below > 0, below, np.nan)


def interval(statistic: np.ndarray) -> tuple[float, float, float] | None:
    """The estimate and its 95% percentile interval, over the resamples in which it is defined."""
    defined = statistic[1:][~np.isnan(statistic[1:])]
    if np.isnan(statistic[0]) or not len(defined):
        return None
    low, high = np.quantile(defined, _TAILS)
    return float(statistic[0]), float(low), float(high)


def _draws(count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, 1 + resamples): how often each is drawn. The first column takes each once."""
    return np.column_stack([np.ones(count), rng.multinomial(count, np.full(count, 1 / count), RESAMPLES).T]).copy("C")
