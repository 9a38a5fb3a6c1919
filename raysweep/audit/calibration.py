"""From a model's log odds to a patient's flag and risk, and to the scale on which verdicts are given."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from raysweep.arrays.corpus import Corpus
from raysweep.models.capabilities import Model

REVISION = 1
_FOLDS, _MOST_STEPS = 5, 100
_NO_SKILL = 1e-7
"""The risk's slope where a model is no better than chance. Any slope over 0 keeps a threshold on the risk exact."""

Scores = tuple[np.ndarray, np.ndarray]
"""Some rows' (rows, labels) log odds, and their true labels."""


@dataclass(frozen=True)
class Calibration:
    """Each field is (test documents, labels), or part of that."""

    slope: np.ndarray
    """0 where the rows that it was fitted on show the model to be no better than chance."""
    offset: np.ndarray
    positive: np.ndarray
    """The predicted class."""
    cross_fitted: np.ndarray

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(values[index] for values in vars(self).values()))

    def log_odds(self, log_odds: np.ndarray) -> np.ndarray:
        return self.slope * log_odds + self.offset

    def __call__(self, log_odds: np.ndarray) -> np.ndarray:
        """Calibrated probabilities, from the model's own log odds."""
        return expit(self.log_odds(log_odds))


class InNats(Calibration):
    """For statements. On the scale of probability, the few likeliest would have all the weight."""

    @classmethod
    def of(cls, statements: int) -> Self:
        ones = np.ones((1, statements))
        return cls(ones, 0 * ones, ones == 1, ones == 0)

    def __call__(self, log_odds: np.ndarray) -> np.ndarray:
        return log_odds


@dataclass(frozen=True)
class Lines:
    """Each field's last axis is the labels."""

    slope: np.ndarray
    offset: np.ndarray
    """These two weigh the classes alike, so that no verdict depends on a model's scale or its base rate."""
    risk_slope: np.ndarray
    risk_offset: np.ndarray
    cut: np.ndarray
    """The log odds from which a patient is flagged."""
    cross_fitted: np.ndarray

    @classmethod
    def fit(cls, log_odds: np.ndarray, truth: np.ndarray, threshold: float | None = None) -> Self:
        """For one label. `threshold` is on the model's own probability."""
        slope, offset = fit_line(log_odds, truth)
        risk_line = fit_line(log_odds, truth, balanced=False) if slope else (_NO_SKILL, _log_odds_of_rate(truth))
        cut = logit(threshold) if threshold is not None else -offset / slope if slope else 0.0
        return cls(*map(np.asarray, (slope, offset, *risk_line, cut, False)))

    @classmethod
    def of_model(cls, model: Model, label: int, corpus: Corpus, rows: np.ndarray, token_cap: int) -> Self:
        return cls.fit(
            model.link.log_odds(model.corpus_logits(corpus, rows, token_cap))[:, label], corpus.labels[rows, label]
        )

    def __getitem__(self, index: Any) -> "Lines":
        return Lines(*(values[index] for values in vars(self).values()))

    def flags(self, log_odds: np.ndarray) -> np.ndarray:
        return log_odds >= self.cut

    def risk(self, log_odds: np.ndarray) -> np.ndarray:
        return expit(self.risk_slope * log_odds + self.risk_offset)

    def calibration(self, log_odds: np.ndarray) -> Calibration:
        return Calibration(*np.broadcast_arrays(self.slope, self.offset, self.flags(log_odds), self.cross_fitted))

    def columns(self, log_odds: np.ndarray) -> dict[str, list[Any]]:
        """As `instances` and `predict` give them."""
        return {
            "predicted_positive": self.flags(log_odds).tolist(),
            "risk": self.risk(log_odds).tolist(),
            "risk_threshold": np.broadcast_to(self.risk(self.cut), log_odds.shape).tolist(),
        }


def fitted_lines(
    validation: Scores,
    test: Scores,
    patients: np.ndarray,
    threshold: float | None = None,
    internal: Scores | None = None,
) -> Lines:
    """For each test row, from the validation rows.

    A label that lacks a class among those is fitted on the test rows, of other `patients` for each; or, where the test
    rows are from elsewhere, on the `internal` ones.
    """
    (log_odds, truth), owners = test, np.unique(patients, return_inverse=True)[1]
    fields = np.empty((5, *log_odds.shape))
    lacks_a_class = np.array([len(np.unique(labels)) < 2 for labels in validation[1].T])

    def fit(rows: Any, label: int, scores: Scores, fitted_on: Any = slice(None)) -> None:
        lines = Lines.fit(scores[0][fitted_on, label], scores[1][fitted_on, label], threshold)
        fields[:, rows, label] = np.array([*vars(lines).values()][:5])[:, None]

    for label, is_lacking in enumerate(lacks_a_class):
        if scores := internal if is_lacking else validation:
            fit(slice(None), label, scores)
            continue
        folds = _folds(owners, truth[:, label])
        for held_out in (folds == fold for fold in range(_FOLDS)):
            fit(held_out, label, test, ~held_out)
    slope, offset, risk_slope, risk_offset, cut = fields
    return Lines(
        slope, offset, risk_slope, risk_offset, cut, np.broadcast_to(lacks_a_class & (internal is None), log_odds.shape)
    )


def calibrate(validation: Scores, test: Scores, patients: np.ndarray, threshold: float | None = None) -> Calibration:
    return fitted_lines(validation, test, patients, threshold).calibration(test[0])


def _log_odds_of_rate(truth: np.ndarray) -> float:
    return float(logit((truth.sum() + 0.5) / (len(truth) + 1)))


def fit_line(log_odds: np.ndarray, truth: np.ndarray, *, balanced: bool = True) -> tuple[float, float]:
    """Logistic regression in which the two classes weigh alike or, unless it is `balanced`, the rows do.

    Platt's targets, just inside 0 and 1, keep the slope finite where the classes are separable. Unlike a penalty, they
    leave the fit indifferent to the scale of `log_odds`.
    """
    positive = truth == 1
    if positive.all() or not positive.any() or log_odds[positive].mean() <= log_odds[~positive].mean():
        return 0.0, 0.0
    sizes = np.where(positive, positive.sum(), (~positive).sum())
    weights = 0.5 / sizes if balanced else np.full(len(truth), 1 / len(truth))
    targets = np.where(positive, sizes + 1, 1) / (sizes + 2)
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
