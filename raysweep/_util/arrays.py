"""Taking arrays as users hold them."""

from typing import Any

import numpy as np


def as_float64(values: Any) -> np.ndarray:
    """A NumPy array from an array, a list, or a torch tensor on any device."""
    if hasattr(values, "detach"):
        values = values.detach().cpu().double()
    return np.asarray(values, dtype=np.float64)


def as_distribution(weights: Any, name: str) -> np.ndarray:
    """`weights` in float64, renormalised along the last axis."""
    weights = as_float64(weights)
    if weights.ndim == 0 or weights.shape[-1] == 0:
        raise ValueError(f"{name} must hold at least one token, but has shape {weights.shape}.")
    total = weights.sum(axis=-1, keepdims=True)
    if not (np.isfinite(total).all() and (total > 0).all() and (weights >= 0).all()):
        raise ValueError(f"{name} must be finite and not negative, with a positive sum.")
    return weights / total
