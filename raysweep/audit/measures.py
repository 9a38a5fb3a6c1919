"""Ranking units by their scores, and comparing two rankings or two attentions."""

import math
from typing import Any

import numpy as np
from scipy.special import xlogy

from raysweep._util.arrays import as_distribution

LN2 = math.log(2)
PERCENTS = (1, 5, 10, 20, 50)


def overlap(p: np.ndarray | float, q: np.ndarray) -> np.ndarray:
    """g(p, q), a token's share of what two distributions have in common: JSD = ln 2 − ½ Σ g."""
    return xlogy(p + q, p + q) - xlogy(p, p) - xlogy(q, q)


def jsd_from_overlap(total: Any) -> Any:
    return np.clip(LN2 - total / 2, 0.0, LN2)


def jsd(p: Any, q: Any) -> Any:
    """The Jensen-Shannon divergence in nats, from 0 to ln 2, along the last axis.

    `p` and `q` are NumPy arrays or torch tensors, and are renormalised. Two vectors give a float.
    """
    p, q = as_distribution(p, "p"), as_distribution(q, "q")
    if p.shape[-1] != q.shape[-1]:
        raise ValueError(f"p and q must cover the same tokens, but have shapes {p.shape} and {q.shape}.")
    divergence = jsd_from_overlap(overlap(p, q).sum(axis=-1))
    return divergence if divergence.ndim else float(divergence)


def ranking(scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Positions from the highest score down. Ties fall at random, or the start of a note would always win them."""
    return np.lexsort((rng.random(len(scores)), -scores))


def top_count(tokens: int, percent: int) -> int:
    return -(-tokens * percent // 100)


def removal_counts(units: int) -> np.ndarray:
    """At each of PERCENTS. One unit always stays."""
    return np.array([min(top_count(units, percent), units - 1) for percent in PERCENTS])


def kendall(first: np.ndarray, second: np.ndarray) -> tuple[float | None, float | None]:
    """Kendall's τ-b and its two-sided p-value; None for both if either vector is constant."""
    from scipy.stats import kendalltau

    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return None, None
    result = kendalltau(first, second)
    return float(result.statistic), float(result.pvalue)
