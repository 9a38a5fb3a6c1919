"""Taking arrays as users hold them, and predictive scores from them."""

from typing import Any

import numpy as np
from scipy.special import logit

LEAST_AUC = 0.55
"""At or below this, a model counts as no better than chance."""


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


def has_both_classes(labels: np.ndarray) -> np.ndarray:
    """For each column of the (documents, labels) array, whether it holds a 0 and a 1."""
    return labels.min(axis=0) < labels.max(axis=0)


def predictive_scores(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    """ROC AUC and average precision, macro-averaged over the labels that have both classes, and the Brier score."""
    from sklearn.metrics import average_precision_score, roc_auc_score

    scored = np.flatnonzero(has_both_classes(labels))
    return {
        "roc_auc": float(np.mean([roc_auc_score(labels[:, j], probabilities[:, j]) for j in scored])),
        "pr_auc": float(np.mean([average_precision_score(labels[:, j], probabilities[:, j]) for j in scored])),
        "brier": float(np.mean((probabilities - labels) ** 2)),
    }


def calibration_slope(truth: np.ndarray, probabilities: np.ndarray) -> float:
    """Of the outcome's log odds on the model's: under 1 if its risks are too extreme. NaN if there is no such slope."""
    from sklearn.linear_model import LogisticRegression

    log_odds = logit(np.clip(probabilities, 1e-12, 1 - 1e-12))
    one, other = log_odds[truth == 1], log_odds[truth == 0]
    if not (len(one) and len(other)) or one.min() >= other.max() or other.min() >= one.max():
        return np.nan
    return float(LogisticRegression(C=1e12, tol=1e-8, max_iter=1000).fit(log_odds[:, None], truth).coef_[0, 0])
