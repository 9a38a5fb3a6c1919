"""Statistics under resampling of test patients and of seeds.

Each statistic is a vector: the estimate itself, and then one value for each resample.
"""

import numpy as np

RESAMPLES = 1000
_TAILS = (0.025, 0.975)


class Bootstrap:
    def __init__(self, patients: np.ndarray, seeds: int, rng: np.random.Generator) -> None:
        """`patients` says whose each document is. A patient's documents are drawn together or not at all."""
        distinct, self._owners = np.unique(patients, return_inverse=True)
        self._documents = np.ascontiguousarray(_draws(len(distinct), rng)[:, self._owners])
        self._seeds = _draws(seeds, rng)

    def patients(self, included: np.ndarray) -> float:
        """How many patients the (seeds, documents) mask holds, on average over seeds."""
        return float(np.mean([len(np.unique(self._owners[row])) for row in included]))

    def mean(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Over seeds and documents; both arrays have those axes. NaN values are left out."""
        weights = np.where(np.isnan(values), 0, weights)
        return ratio(self._total(np.nan_to_num(values * weights)), self._total(weights))

    def pair_total(self, values: np.ndarray) -> np.ndarray:
        """The sum of (seeds, seeds, documents) values over documents and pairs of seeds."""
        return np.einsum("rij,ri,rj->r", np.tensordot(self._documents, values, (1, 2)), self._seeds, self._seeds)

    def roc_auc(self, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """The mean over seeds, from (documents,) labels and (seeds, documents) predictions."""
        positive, negative = np.flatnonzero(labels == 1), np.flatnonzero(labels == 0)
        drawn, wins = self._documents[:, positive], []
        for scores in predictions:
            rising = negative[np.argsort(scores[negative])]
            below = np.pad(self._documents[:, rising].cumsum(axis=1), ((0, 0), (1, 0)))
            left, right = (np.searchsorted(scores[rising], scores[positive], side) for side in ("left", "right"))
            wins.append((drawn * (below[:, left] + below[:, right])).sum(axis=1) / 2)
        pairs = drawn.sum(axis=1) * self._documents[:, negative].sum(axis=1)
        return ratio((np.transpose(wins) * self._seeds).mean(axis=1), pairs)

    def _total(self, values: np.ndarray) -> np.ndarray:
        return (self._documents @ values.T * self._seeds).sum(axis=1)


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
    """(1 + resamples, count): how often each is drawn. The first row takes each once."""
    return np.vstack([np.ones(count), rng.multinomial(count, np.full(count, 1 / count), RESAMPLES)])
