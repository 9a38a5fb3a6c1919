"""A task's logistic regression on its words: the baseline, and the source of log odds."""

from collections.abc import Generator, Iterator
from dataclasses import asdict
from functools import partial

import numpy as np

from raysweep.arrays.corpus import Corpus
from raysweep.cards.card import Card, Traits
from raysweep.families.base import Env, Family, Fitted, Recipe, Scores, best_record
from raysweep.families.costs import PROCESS_BYTES, Cost, Workload
from raysweep.models.capabilities import Capability
from raysweep.models.pooled.regression import Regression, RegressionModel, fit_regression, log_odds
from raysweep.space.schema import Space
from raysweep.store.entries import REGRESSION, TaskEntry

_SECONDS_PER_TOKEN = 0.1e-6


class BagOfWords(Family):
    def recipes(self, task: TaskEntry, space: Space) -> Iterator[Recipe]:
        yield Recipe(REGRESSION, "none", space.notes.regression.settings)

    def ids(self, task: TaskEntry, recipe: Recipe, seed: int) -> tuple[str, str]:
        return str(task.regression_id), str(task.regression_id)

    def describe(self, card: Card) -> Traits:
        return Traits(
            capabilities=RegressionModel.capabilities | Capability.RETRAIN,
            name="regression",
            is_judged=False,
            is_reference=True,
            sentence=f"The baseline was an {card.settings['penalty'].upper()}-penalised logistic regression on a bag "
            "of words",
        )

    def cost(self, card: Card, work: Workload) -> Cost:
        tokens, labels = work.units["train"], len(work.task.labels)
        seconds = _SECONDS_PER_TOKEN * tokens * labels * len(card.settings["c"])
        return Cost(seconds, 0, PROCESS_BYTES + 10 * tokens, 8 * work.vocabulary_size * labels)

    def load(self, card: Card, env: Env) -> RegressionModel:
        weights = partial(env.store.arrays, "trial", card.weights_id, "weights")
        return env.once(lambda: RegressionModel(Regression(**weights()), env.corpus.in_regression, env.link))

    def fit(self, card: Card, env: Env) -> Generator[Scores, None, Fitted]:
        if not env.corpus.in_regression.any():
            raise ValueError("no word but stop words is common enough for the vocabulary; lower notes.min_documents")
        weights, history = fit_regression(env.corpus, **card.settings, exclusive=env.task.exclusive)
        yield from ()
        model = RegressionModel(weights, env.corpus.in_regression, env.link)
        return Fitted(model, best_record(history), {"weights": asdict(weights)})

    def refit(self, card: Card, env: Env, corpus: Corpus, trial_id: str) -> Generator[Scores, None, RegressionModel]:
        yield from ()
        return RegressionModel(regression_on(env, corpus), corpus.in_regression, env.link)


def regression_on(env: Env, corpus: Corpus) -> Regression:
    """By the task's settings, on altered documents."""
    settings = env.store.record("trial", _finished(env))["settings"]
    return fit_regression(corpus, **settings, exclusive=env.task.exclusive)[0]


def word_scores(card: Card, env: Env) -> np.ndarray:
    """The log odds of each of a card's token ids: each label's own, or their mean where labels share attention."""
    scores = log_odds(env.store.arrays("trial", _finished(env), "weights")["beta"], env.examples.in_regression)
    scores = scores if card.per_label else scores.mean(axis=0)
    return env.corpus.scores(scores) if card.imported else scores


def _finished(env: Env) -> str:
    if not (env.task.regression_id and env.store.has("trial", env.task.regression_id)):
        raise ValueError("log odds need the task's regression, which failed")
    return env.task.regression_id
