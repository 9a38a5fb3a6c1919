"""A slope and an offset for each label's log odds, so that no verdict depends on a model's scale or its base rate."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

REVISION = 1
_FOLDS, _MOST_STEPS = 5, 100


@dataclass(frozen=True)
class Calibration:
    """Each field is (test documents, labels), or part of that."""

    slope: np.ndarray
    """0 where the rows that it was fitted on show the model to be no better than chance."""
    offset: np.ndarray
    positive: np.ndarray
    """The predicted class."""
    cross_fitted: np.ndarray

    def __getitem__(self, index: Any) -> "Calibration":
        return Calibration(*(values[index] for values in vars(self).values()))

    def log_odds(self, log_odds: np.ndarray) -> np.ndarray:
        return self.slope * log_odds + self.offset

    def __call__(self, log_odds: np.ndarray) -> np.ndarray:
        """Calibrated probabilities, from the model's own log odds."""
        return expit(self.log_odds(log_odds))


def calibrate(
    validation: tuple[np.ndarray, np.ndarray],
    test: tuple[np.ndarray, np.ndarray],
    patients: np.ndarray,
    threshold: float | None = None,
    internal: tuple[np.ndarray, np.ndarray] | None = None,
) -> Calibration:
    """Each split is its (rows, labels) log odds and its true labels. `threshold` is on the model's own probability.

    A label that lacks a class among the validation rows is fitted on the test rows, of other `patients` for each; or,
    where those are an external table's, on the `internal` test rows.
    """
    (log_odds, truth), fitted = test, np.empty((2, *test[0].shape))
    cross_fitted = np.array([len(np.unique(labels)) < 2 for labels in validation[1].T])
    owners = np.unique(patients, return_inverse=True)[1]
    for label, is_crossed in enumerate(cross_fitted):
        if rows := internal if is_crossed else validation:
            fitted[:, :, label] = np.array(fit_line(*(values[:, label] for values in rows)))[:, None]
            continue
        folds = _folds(owners, truth[:, label])
        for held_out in (folds == fold for fold in range(_FOLDS)):
            fitted[:, held_out, label] = np.array(fit_line(log_odds[~held_out, label], truth[~held_out, label]))[
                :, None
            ]
    positive = fitted[0] * log_odds + fitted[1] >= 0 if threshold is None else log_odds >= logit(threshold)
    return Calibration(
        fitted[0], fitted[1], positive, np.broadcast_to(cross_fitted & (internal is None), log_odds.shape)
    )


def fit_line(log_odds: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Logistic regression in which the two classes weigh alike.

    Platt's targets, just inside 0 and 1, keep the slope finite where the classes are separable. Unlike a penalty, they
    leave the fit indifferent to the scale of `log_odds`.
    """
    positive = truth == 1
    if positive.all() or not positive.any() or log_odds[positive].mean() <= log_odds[~positive].mean():
        return 0.0, 0.0
    sizes = np.where(positive, positive.sum(), (~positive).sum())
    weights, targets = 0.5 / sizes, np.where(positive, sizes + 1, 1) / (sizes + 2)
    centre = weights @ log_odds
    spread = np.sqrt(weights @ np.square(log_odds - centre))
    inputs, line = np.column_stack([(log_odds - centre) / spread, np.ones(len(truth))]), np.zeros(2)

    def loss(line: np.ndarray) -> float:
        return weights @ (np.logaddexp(0, inputs @ line) - targets * (inputs @ line))

    for _ in range(_MOST_STEPS):
        found = expit(inputs @ line)
        curvature = inputs.T * (weights * found * (1 - found)) @ inputs
        step = np.linalg.lstsq(curvature, inputs.T @ (weights * (found - targets)), rcond=None)[0]
        while loss(line - step) > loss(line):
            step /= 2
        line = line - step
        if np.abs(step).max() < 1e-10:
            break
    return line[0] / spread, line[1] - line[0] * centre / spread


def _folds(owners: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Patients are dealt out in turn, those with the outcome first, so that a rare one reaches every fold."""
    has_outcome = np.bincount(owners, truth) > 0
    return (np.argsort(np.argsort(~has_outcome, kind="stable")) % _FOLDS)[owners]
