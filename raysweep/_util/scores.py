"""Predictive scores, for training and the report alike."""

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

LEAST_AUC = 0.55
"""At or below this, a model counts as no better than chance."""


def has_both_classes(labels: np.ndarray) -> np.ndarray:
    """For each column of the (documents, labels) array, whether it holds a 0 and a 1."""
    return labels.min(axis=0) < labels.max(axis=0)


def predictive_scores(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    """ROC AUC and average precision, macro-averaged over the labels that have both classes, and the Brier score."""
    scored = np.flatnonzero(has_both_classes(labels))
    return {
        "roc_auc": float(np.mean([roc_auc_score(labels[:, j], probabilities[:, j]) for j in scored])),
        "pr_auc": float(np.mean([average_precision_score(labels[:, j], probabilities[:, j]) for j in scored])),
        "brier": float(np.mean((probabilities - labels) ** 2)),
    }
