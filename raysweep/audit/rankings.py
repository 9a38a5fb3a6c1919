"""Ranking units by their scores, and comparing two rankings."""

import numpy as np
from scipy.stats import kendalltau


def ranking(scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Positions from the highest score down. Ties fall at random, or the start of a note would always win them."""
    return np.lexsort((rng.random(len(scores)), -scores))


def top_count(tokens: int, percent: int) -> int:
    return -(-tokens * percent // 100)


def kendall(first: np.ndarray, second: np.ndarray) -> tuple[float | None, float | None]:
    """Kendall's τ-b and its two-sided p-value; None for both if either vector is constant."""
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return None, None
    result = kendalltau(first, second)
    return float(result.statistic), float(result.pvalue)
