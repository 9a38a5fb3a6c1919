"""A task's logistic regression: the baseline, and the source of log odds."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict
from typing import Any, ClassVar

from raysweep.models.capabilities import Capability
from raysweep.models.pooled.regression import Regression, RegressionModel, bag_of_words, fit_regression
from raysweep.space.schema import Notes
from raysweep.store.entries import REGRESSION
from raysweep.store.ids import chained_id
from raysweep.store.parts import Store
from raysweep.trials.base import PROCESS_BYTES, Cost, Planned, Scores
from raysweep.trials.classifier import vocabulary_size
from raysweep.trials.context import Context, Plan
from raysweep.trials.epochs import placement
from raysweep.trials.retrainable import Refit, Retrainable
from raysweep.units.corpus import Corpus

_REVISION = 1
_SECONDS_PER_TOKEN = 0.1e-6


def regression_id(tokens_id: str, notes: Notes) -> str:
    return chained_id("regression", _REVISION, tokens_id, _settings(notes))


def _settings(notes: Notes) -> dict[str, Any]:
    return {"penalty": notes.regression.penalty, "c": sorted(notes.regression.c)}


def regression_on(context: Context, task: str, corpus: Corpus) -> Regression:
    """By the task's settings, on altered documents."""
    entry = context.tasks[task]
    if not context.store.has("trial", entry.regression_id):
        raise ValueError("it needs the task's regression, which failed")
    settings = context.store.record("trial", entry.regression_id)["settings"]
    return fit_regression(corpus, **settings, exclusive=entry.exclusive)[0]


class RegressionTrial(Retrainable):
    preliminary: ClassVar = True
    is_regression: ClassVar = True
    is_judged: ClassVar = False
    model_name: ClassVar = "regression"
    capabilities: ClassVar = RegressionModel.capabilities | Capability.RETRAIN

    @classmethod
    def recognises(cls, stored: Mapping[str, Any]) -> bool:
        return stored.get("encoder") == REGRESSION

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Planned]:
        for task in (task for task in plan.manifest.modelled if task.trains_on_words):
            ids: dict[str, Any] = dict.fromkeys(("trial_id", "config_id"), task.regression_id)
            trial = cls(
                **ids,
                task=task.name,
                encoder=REGRESSION,
                attention="none",
                seed=0,
                settings=_settings(plan.space.notes),
            )
            yield trial.with_analyses(task, plan.space)

    def cost(self, plan: Plan) -> Cost:
        tokens, labels = plan.tokens[self.task]["train"], len(plan.manifest.task(self.task).labels)
        seconds = _SECONDS_PER_TOKEN * tokens * labels * len(self.settings["c"])
        return Cost(seconds, 0, PROCESS_BYTES + 10 * tokens, 8 * vocabulary_size(tokens) * labels)

    def load_model(self, context: Context, device: str) -> RegressionModel:
        weights = context.store.arrays("trial", self.weights_id, "weights")
        return RegressionModel(Regression(**weights), self.corpus(context).in_regression, self.link(context))

    def refit(self, context: Context, device: str, corpus: Corpus, trial_id: str) -> Refit:
        yield from ()
        return RegressionModel(regression_on(context, self.task, corpus), corpus.in_regression, self.link(context))

    def fitted(self, context: Context, device: str) -> Iterable[Scores]:
        started, corpus = time.monotonic(), self.corpus(context)
        if not corpus.in_regression.any():
            raise ValueError("no word but stop words is common enough for the vocabulary; lower notes.min_documents")
        model, history = fit_regression(corpus, **self.settings, exclusive=context.tasks[self.task].exclusive)
        best = max(history, key=lambda scores: scores["validation_roc_auc"])
        record = best | {"history": history, "seconds": time.monotonic() - started} | placement("cpu")
        predictions = model.predict(bag_of_words(corpus, corpus.rows("test")), self.link(context))
        self.put(context, predictions, record, weights=asdict(model))
        return ()
