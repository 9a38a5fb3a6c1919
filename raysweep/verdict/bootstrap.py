"""Statistics with intervals that cover the choice of test patients, and the chance in training.

Each statistic is a vector: the estimate itself, one value for each resample of patients and then, if there are several
seeds, one with each seed left out. Sums, differences and ratios of such vectors are statistics too.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from raysweep._util.arrays import has_both_classes

RESAMPLES, _NEIGHBOURS = 1000, 5
_TAILS, _Z = (0.025, 0.975), 1.96
_PATIENTS = slice(1, 1 + RESAMPLES)
_SEEDS = slice(1 + RESAMPLES, None)


def fold_inflation(folds: int) -> float:
    """Of a variance, as each patient has also trained the other folds' models (Nadeau and Bengio, 2003)."""
    return 1 + folds / (folds - 1)


def seed_pairs(seeds: int) -> np.ndarray:
    """(pairs, 2): those that are near in a ring, so that the work grows as the seeds do. Of 11 seeds, that is all."""
    pairs = np.column_stack(np.triu_indices(seeds, 1))
    apart = pairs[:, 1] - pairs[:, 0]
    return pairs[np.minimum(apart, seeds - apart) <= _NEIGHBOURS]


class Bootstrap:
    """Two of these with the same patients and generator draw the same patients, so their statistics are paired."""

    def __init__(self, patients: np.ndarray, seeds: int, rng: np.random.Generator, folds: int = 0) -> None:
        """`patients` says whose each document is. A patient's documents are drawn together or not at all.

        Under cross-validation, fewer are drawn, which raises the variance by `fold_inflation`.
        """
        distinct, self._owners = np.unique(patients, return_inverse=True)
        count, left_out = len(distinct), 1 - np.eye(seeds)[:, : seeds if seeds > 1 else 0]
        drawn = max(round(count / fold_inflation(folds)), 1)
        draws = rng.multinomial(drawn, np.full(count, 1 / count), RESAMPLES).T
        self._documents = np.column_stack([np.ones(count), draws, np.ones((count, left_out.shape[1]))])[self._owners]
        self._documents = np.ascontiguousarray(self._documents)
        self._seeds = np.column_stack([np.ones((seeds, 1 + RESAMPLES)), left_out])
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
        """The sum of (`seed_pairs`, documents) values."""
        return (self._seeds[seed_pairs(len(self._seeds))].prod(axis=1) * (values @ self._documents)).sum(axis=0)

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
        return ratio(np.average(totals, axis=0, weights=self._seeds), self._counts[positive].sum(axis=0))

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


def interval(statistic: np.ndarray, least: float = -np.inf, most: float = np.inf) -> tuple[float, float, float] | None:
    """The estimate and its 95% interval, within the statistic's range. None if it is undefined.

    For one seed, the percentiles of the resamples. For several, the two sources' half-widths in quadrature.
    """
    estimate, defined = float(statistic[0]), statistic[_PATIENTS][~np.isnan(statistic[_PATIENTS])]
    if np.isnan(estimate) or not len(defined):
        return None
    if seeds := len(statistic[_SEEDS]):
        half = np.hypot(patients_half_width(statistic), seeds_half_width(statistic, seeds))
        low, high = estimate - half, estimate + half
    else:
        low, high = np.quantile(defined, _TAILS)
    return estimate, float(max(low, least)), float(min(high, most))


def over_patients(statistic: np.ndarray) -> np.ndarray:
    """The statistic for these very checkpoints, and not for others that training might give."""
    return statistic[: _SEEDS.start]


def seed_count(statistic: np.ndarray) -> int:
    return len(statistic[_SEEDS]) or 1


def seeds_sd(mean: np.ndarray) -> float:
    """The SD of the seeds' own values, from a statistic that is their mean. NaN for one seed."""
    return _seed_error(mean[_SEEDS]) * np.sqrt(seed_count(mean)) if seed_count(mean) > 1 else np.nan


def patients_error(statistic: np.ndarray) -> float:
    return float(np.nanstd(statistic[_PATIENTS]))


def patients_half_width(statistic: np.ndarray) -> float:
    return _Z * patients_error(statistic)


def seeds_half_width(statistic: np.ndarray, seeds: int) -> float:
    """With so many seeds, if they varied as these do. Infinite if leaving one out leaves the statistic undefined."""
    if seed_count(statistic) == 1:
        return 0.0
    return stdtrit(seeds - 1, _TAILS[1]) * _seed_error(statistic[_SEEDS]) * np.sqrt(seed_count(statistic) / seeds)


def difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Paired by patient. Unequal numbers of seeds are not paired: their variances add, with the fewer's t."""
    if len(first) == len(second):
        return first - second
    found, varying = (
        over_patients(first) - over_patients(second),
        [x[_SEEDS] for x in (first, second) if len(x[_SEEDS])],
    )
    pattern = np.linspace(-1, 1, min(map(len, varying)))
    return np.append(found, found[0] + pattern * np.linalg.norm([*map(_seed_error, varying)]) / _seed_error(pattern))


def _seed_error(left_out: np.ndarray) -> float:
    """The jackknife's standard error. For a mean that is SD / √seeds, and it holds for a mean over pairs too."""
    return np.inf if np.isnan(left_out).any() else float(np.sqrt((len(left_out) - 1) * left_out.var()))
