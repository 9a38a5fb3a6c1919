"""A model that gives one input different scores: by how much, whether that is too much, and whether it has changed.

Noise is the SD of log odds over repeated calls.
"""

import numpy as np

_STEADY, _LEAST_CHANGE = 1e-4, 0.05


def noise_of(askings: np.ndarray) -> float:
    """From (askings, examples, labels) log odds."""
    if np.ptp(askings, axis=0).max() <= _STEADY:
        return 0
    return float(np.sqrt(askings.var(axis=0, ddof=1).mean()))


def swamps(noise: float, log_odds: np.ndarray) -> bool:
    """Whether noise could explain most of how the examples differ, and their extremes too, as a rare outcome's are."""
    widest = 3 * noise * np.sqrt(2 * np.log(len(log_odds) + 1))
    return bool(log_odds.var(axis=0).mean() < 3 * noise**2 and np.ptp(log_odds, axis=0).max() < widest)


def moved(now: np.ndarray, before: np.ndarray, noise: float) -> np.ndarray:
    """For each of a few examples, whether its log odds differ by more than noise would make them."""
    return np.abs(now - before).max(axis=-1) > 5 * noise + _LEAST_CHANGE


def agree(now: np.ndarray, before: np.ndarray, noise: float) -> bool:
    """Whether two askings of many examples differ by at most twice what noise would give."""
    return now.shape == before.shape and bool(np.mean((now - before) ** 2) <= 8 * noise**2)
