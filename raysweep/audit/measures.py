"""How far apart two attentions are, and two outputs."""

import math
from typing import Any

import numpy as np
from scipy.special import expit, xlogy

from raysweep._util.arrays import as_float64

LN2 = math.log(2)


def as_distribution(weights: Any, name: str) -> np.ndarray:
    """`weights` in float64, renormalised along the last axis."""
    weights = as_float64(weights)
    if weights.ndim == 0 or weights.shape[-1] == 0:
        raise ValueError(f"{name} must hold at least one token, but has shape {weights.shape}.")
    total = weights.sum(axis=-1, keepdims=True)
    if not (np.isfinite(total).all() and (total > 0).all() and (weights >= 0).all()):
        raise ValueError(f"{name} must be finite and not negative, with a positive sum.")
    return weights / total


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


def output_change(logits: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Δŷ for each label: the absolute change in probability."""
    return np.abs(expit(logits) - expit(other))
