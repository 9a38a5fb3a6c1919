"""The baseline for series: a logistic regression on each variable's summaries, and on the descriptors."""

from collections.abc import Iterator, Sequence

import numpy as np

from raysweep._util.arrays import predictive_scores
from raysweep.arrays.corpus import Corpus
from raysweep.arrays.grid import Grid, Preparation
from raysweep.models.capabilities import Capability, Gradients, Model, Reading

_AT_ONCE = 256


def summary_capabilities(by: str) -> Capability:
    return Capability.SCORE | (Capability.CONTRIBUTE if by == "variables" else Capability(0))


def summaries(preparation: Preparation, values: np.ndarray, descriptors: np.ndarray) -> np.ndarray:
    """(examples, 6 × variables + 2 × descriptors): the mean, least, largest, first and last, and how often measured."""
    inputs = preparation(values, descriptors)
    measured, standard, last = inputs.measured, inputs.values, inputs.values[:, -1]
    count, first = measured.sum(axis=1), np.take_along_axis(standard, measured.argmax(axis=1)[:, None], axis=1)[:, 0]
    mean = np.where(count > 0, (standard * measured).sum(axis=1) / count.clip(min=1), last)
    known = np.where(measured, standard, last[:, None])
    return np.hstack([mean, known.min(axis=1), known.max(axis=1), first, last, np.log1p(count), inputs.descriptors])


class SummaryModel(Model):
    def __init__(
        self, grid: Grid, preparation: Preparation, *, beta: np.ndarray, intercept: np.ndarray, centre: np.ndarray
    ) -> None:
        """`beta` is (labels, summaries), and multiplies their distance from `centre`."""
        self.grid, self.preparation, self.labels = grid, preparation, len(intercept)
        self.weights = {"beta": beta, "intercept": intercept, "centre": centre}

    @property
    def capabilities(self) -> Capability:
        return summary_capabilities(self.grid.by)

    def logits_of(self, documents: Sequence[np.ndarray], token_cap: int) -> np.ndarray:
        return self._centred(documents) @ self.weights["beta"].T + self.weights["intercept"]

    def read(
        self, corpus: Corpus, rows: np.ndarray, token_cap: int, *, keep_graph: bool = False
    ) -> Iterator[tuple[Model, list[Reading], Gradients | None]]:
        documents, variables = [corpus.document(row) for row in rows], self.grid.values.shape[2]
        terms = self._centred(documents)[..., None] * self.weights["beta"].T
        by_variable = terms[:, : 6 * variables].reshape(len(rows), 6, variables, -1).sum(axis=1)
        logits = terms.sum(axis=1) + self.weights["intercept"]
        contributions = by_variable if self.grid.by == "variables" else [None] * len(rows)
        readings = [
            Reading(units=units, logits=logits[n], contributions=contributions[n]) for n, units in enumerate(documents)
        ]
        yield self, readings, None

    def _centred(self, documents: Sequence[np.ndarray]) -> np.ndarray:
        return _summaries_of(self.grid, self.preparation, documents) - self.weights["centre"]


def _summaries_of(grid: Grid, preparation: Preparation, documents: Sequence[np.ndarray]) -> np.ndarray:
    groups = (documents[first : first + _AT_ONCE] for first in range(0, len(documents), _AT_ONCE))
    return np.concatenate([summaries(preparation, *grid.filled([*map(grid.completed, some)])) for some in groups])


def fit_summary(grid: Grid, c: Sequence[float]) -> tuple[SummaryModel, list[dict[str, float]]]:
    """The model whose inverse L2 penalty in `c` has the best validation ROC AUC, and each one's validation scores."""
    from sklearn.linear_model import LogisticRegression

    preparation, training, validation = Preparation.fit(grid), grid.rows("train"), grid.rows("validation")
    features = _summaries_of(grid, preparation, [*map(grid.document, training)])
    held_out = _summaries_of(grid, preparation, [*map(grid.document, validation)])
    centre, spread = features.mean(axis=0), features.std(axis=0).clip(min=0.1)
    standard, models, history = (features - centre) / spread, [], []
    for strength in sorted(c):
        regression = {"C": strength, "class_weight": "balanced", "max_iter": 1000}
        fits = [LogisticRegression(**regression).fit(standard, truth) for truth in grid.labels[training].T]
        beta = np.vstack([fit.coef_ for fit in fits]) / spread
        intercept = np.concatenate([fit.intercept_ for fit in fits])
        models.append(SummaryModel(grid, preparation, beta=beta, intercept=intercept, centre=centre))
        scores = predictive_scores(grid.labels[validation], models[-1].link((held_out - centre) @ beta.T + intercept))
        history.append({"c": strength} | {f"validation_{name}": scores[name] for name in scores})
    return models[int(np.argmax([scores["validation_roc_auc"] for scores in history]))], history
