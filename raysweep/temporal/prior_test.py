"""A permutation test of a prior, on its groups' first principal components. It needs no network.

Axes: s deals of the variables, k groups, m variables.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

MEASURES = ("coherence", "reconstruction")
_CELLS_AT_ONCE = 2_000_000
_TIE, _TINY = 1e-9, 1e-12


@dataclass(frozen=True)
class Moments:
    """A fold's mean products of variables about the training mean, each (m, m)."""

    training: np.ndarray
    held_out: np.ndarray

    @classmethod
    def of(cls, training: np.ndarray, held_out: np.ndarray) -> Self:
        """Each is (hours, m)."""
        mean = training.mean(axis=0, dtype=np.float64)
        return cls(*(centred.T @ centred / len(centred) for centred in (training - mean, held_out - mean)))


@dataclass(frozen=True)
class Comparison:
    measure: str
    prior_score: float
    shuffled_mean: float
    shuffled_sd: float
    p_value: float
    least_p_value: float
    """What p would be if only the shuffles that give the prior's own groups did as well."""


def permutation_test(folds: Sequence[Moments], membership: np.ndarray, shuffles: int, seed: int) -> list[Comparison]:
    """A comparison for each of MEASURES, or none if no variable in the (k, m) mask `membership` varies.

    Folds share training patients, so they are not separate tests. Each deal is scored by its mean over all of them.
    """
    varying = np.any([fold.training.diagonal() > 0 for fold in folds], axis=0)
    folds = [Moments(*(moment[varying][:, varying] for moment in (fold.training, fold.held_out))) for fold in folds]
    membership = membership[:, varying]
    membership = membership[membership.any(axis=1)]
    if not len(membership):
        return []
    rng, variables = np.random.default_rng(seed), membership.shape[1]
    orders = np.array([np.arange(variables), *(rng.permutation(variables) for _ in range(shuffles))])
    step, of_prior = max(1, _CELLS_AT_ONCE // max(membership.shape) ** 2), _groups(membership)
    scores, alike = np.empty((len(orders), len(MEASURES))), 0
    for start in range(0, len(orders), step):
        deals = membership[:, orders[start : start + step]].swapaxes(0, 1)
        scores[start : start + step] = np.mean([held_out_shares(fold, deals) for fold in folds], axis=0)
        alike += sum(_groups(deal) == of_prior for deal in deals)
    # The prior counts as one of the deals, so that p is valid however few there are.
    p_values = (scores >= scores[0] - _TIE).mean(axis=0)
    return [
        Comparison(name, float(of[0]), float(of[1:].mean()), float(of[1:].std()), float(p), alike / len(orders))
        for name, of, p in zip(MEASURES, scores.T, p_values, strict=True)
    ]


def held_out_shares(fold: Moments, deals: np.ndarray) -> np.ndarray:
    """(s, 2): the coherence and the reconstruction of (s, k, m) deals, which have the same sizes of group.

    Coherence is the share of the groups' variance that lies along their own first components. Reconstruction is the
    share of all variables' variance that a linear regression on those components recovers.
    """
    directions = np.zeros(deals.shape)
    for group in range(deals.shape[1]):
        members = np.nonzero(deals[:, group])[1].reshape(len(deals), -1)
        vectors = np.linalg.eigh(fold.training[members[:, :, None], members[:, None]])[1]
        np.put_along_axis(directions[:, group], members, vectors[..., -1], axis=1)
    # The components' products with the variables, (s, k, m), and with each other, (s, k, k).
    trained, held_out = directions @ fold.training, directions @ fold.held_out
    trained_gram, held_out_gram = (products @ directions.swapaxes(1, 2) for products in (trained, held_out))
    slopes = np.linalg.pinv(trained_gram, 1e-10, hermitian=True) @ trained
    recovered = (slopes * (2 * held_out - held_out_gram @ slopes)).sum(axis=(1, 2))
    kept, variance = np.trace(held_out_gram, axis1=1, axis2=2), fold.held_out.diagonal()
    grouped, everything = np.maximum(deals.sum(axis=1) @ variance, _TINY), max(variance.sum(), _TINY)
    return np.column_stack([kept / grouped, recovered / everything])


def _groups(deal: np.ndarray) -> list[bytes]:
    return sorted(members.tobytes() for members in deal)
