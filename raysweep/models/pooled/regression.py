"""Logistic regression on a bag of words: the baseline, and the source of log-odds attention."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from raysweep._util.arrays import predictive_scores
from raysweep.arrays.corpus import Corpus
from raysweep.models.capabilities import Capability, Model
from raysweep.models.link import SIGMOID, Link, link_for

_L1_RATIO = {"l1": 1.0, "l2": 0.0}


@dataclass(frozen=True)
class Regression:
    beta: np.ndarray  # (labels, words)
    intercept: np.ndarray  # (labels,)

    def predict(self, features: sparse.csr_matrix, link: Link = SIGMOID) -> np.ndarray:
        return link(features @ self.beta.T + self.intercept)


class RegressionModel(Model):
    """A regression as the analyses see it, token by token."""

    capabilities = Capability.SCORE | Capability.DELETE_CHEAPLY | Capability.BAG_OF_WORDS

    def __init__(self, regression: Regression, in_regression: np.ndarray, link: Link = SIGMOID) -> None:
        self._beta, self._intercept, self._counted = regression.beta.T, regression.intercept, in_regression
        self.labels, self.link = len(self._intercept), link

    def coefficients(self, units: np.ndarray) -> np.ndarray:
        return self._beta[units] * self._counted[units, None]

    def logits_of(self, documents: Sequence[np.ndarray], token_cap: int) -> np.ndarray:
        return np.array([self._logits(*self._totals(units)) for units in documents])

    def without_each_word(self, units: np.ndarray) -> np.ndarray:
        total, words = self._totals(units)
        return self._logits(total - self.coefficients(units), words - self._counted[units, None])

    def _quick_deletions(self, units: np.ndarray, token_cap: int) -> np.ndarray:
        repeated = np.bincount(units)[units, None] > 1
        return np.where(repeated, self.logits_of([units], token_cap), self.without_each_word(units))

    def _totals(self, units: np.ndarray) -> tuple[np.ndarray, int]:
        words = np.unique(units[self._counted[units]])
        return self._beta[words].sum(axis=0), len(words)

    def _logits(self, total: np.ndarray, words: np.ndarray | int) -> np.ndarray:
        return total / np.sqrt(np.maximum(words, 1)) + self._intercept


def log_odds(beta: np.ndarray, in_regression: np.ndarray) -> np.ndarray:
    """(labels, words): abs(β), and −∞ for the words that the regression leaves out."""
    return np.where(in_regression, np.abs(beta), -np.inf)


def bag_of_words(corpus: Corpus, rows: np.ndarray) -> sparse.csr_matrix:
    """Which words each document has, scaled to unit length."""
    from sklearn.preprocessing import normalize

    return normalize(corpus.presence(rows, corpus.in_regression))


def fit_regression(
    corpus: Corpus, *, penalty: str, c: Sequence[float], exclusive: bool = False
) -> tuple[Regression, list[dict[str, float]]]:
    """The model whose inverse penalty in `c` has the best validation ROC AUC, and each one's validation scores."""
    training, validation = corpus.rows("train"), corpus.rows("validation")
    features, held_out = bag_of_words(corpus, training), bag_of_words(corpus, validation)
    models, history = [], []
    fits = (_multinomial if exclusive else _one_by_one)(
        features, corpus.labels[training], _L1_RATIO[penalty], sorted(c)
    )
    for strength, model in zip(sorted(c), fits, strict=True):
        models.append(model)
        scores = predictive_scores(corpus.labels[validation], model.predict(held_out, link_for(exclusive=exclusive)))
        history.append({"c": strength} | {f"validation_{name}": scores[name] for name in scores})
    return models[int(np.argmax([scores["validation_roc_auc"] for scores in history]))], history


def _one_by_one(
    features: sparse.csr_matrix, labels: np.ndarray, l1_ratio: float, strengths: list[float]
) -> Iterator[Regression]:
    from sklearn.linear_model import LogisticRegression

    for c in strengths:
        options = {"C": c, "l1_ratio": l1_ratio, "class_weight": "balanced", "solver": "liblinear", "random_state": 0}
        fits = [_fitted(LogisticRegression(**options), features, label) for label in labels.T]
        yield Regression(np.vstack([fit.coef_ for fit in fits]), np.concatenate([fit.intercept_ for fit in fits]))


def _multinomial(
    features: sparse.csr_matrix, labels: np.ndarray, l1_ratio: float, strengths: list[float]
) -> Iterator[Regression]:
    """Each strength starts from the last one's fit."""
    from sklearn.linear_model import LogisticRegression

    solver = {"solver": "saga", "tol": 3e-3, "max_iter": 30} if l1_ratio else {"solver": "lbfgs"}
    model = LogisticRegression(l1_ratio=l1_ratio, class_weight="balanced", warm_start=True, random_state=0, **solver)
    for c in strengths:
        _fitted(model.set_params(C=c), features, labels.argmax(axis=1))
        # With two classes, scikit-learn gives the second's log odds alone.
        shares = np.array([-0.5, 0.5]) if labels.shape[1] == 2 else np.ones(labels.shape[1])
        yield Regression(shares[:, None] * model.coef_, shares * model.intercept_)


def _fitted(model: Any, features: sparse.csr_matrix, truth: np.ndarray) -> Any:
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        # The weakest penalties may stop short on separable data; validation judges them as they are.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return model.fit(features, truth)
