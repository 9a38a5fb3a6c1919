"""The regression on each variable's summaries."""

import time
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

from raysweep.models.capabilities import Capability
from raysweep.models.hourly.summary import SummaryModel, fit_summary, summary_capabilities
from raysweep.store.entries import SUMMARY, TaskEntry
from raysweep.trials.base import Scores
from raysweep.trials.context import Context, Plan
from raysweep.trials.epochs import placement
from raysweep.trials.retrainable import Refit, Retrainable
from raysweep.trials.series.base import SeriesTrial, is_of
from raysweep.units.grid import Preparation


class SummaryTrial(SeriesTrial, Retrainable):
    preliminary: ClassVar = True
    is_regression: ClassVar = True
    is_judged: ClassVar = False
    seconds_per_hour: ClassVar = 1.5e-6

    @classmethod
    def recognises(cls, stored: Mapping[str, Any]) -> bool:
        return is_of(stored, [SUMMARY])

    @classmethod
    def by_hours(cls, plan: Plan, task: TaskEntry) -> Iterable[Self]:
        return [cls.of(task, plan.space, SUMMARY, "none", 0, {"c": sorted(plan.space.series.c)})] * task.trains

    @property
    def capabilities(self) -> Capability:
        return summary_capabilities(self.by) | Capability.RETRAIN

    @property
    def model_name(self) -> str:
        return self.encoder + ", by variable" * self.is_view

    def load_model(self, context: Context, device: str) -> SummaryModel:
        preparation = Preparation.from_arrays(self.stored(context, "preparation"))
        return SummaryModel(self.corpus(context), preparation, **self.stored(context, "weights"))

    def refit(self, context: Context, device: str, corpus: Any, trial_id: str) -> Refit:
        yield from ()
        return fit_summary(corpus, self.settings["c"])[0]

    def fitted(self, context: Context, device: str) -> Iterable[Scores]:
        started, (model, history) = time.monotonic(), fit_summary(self.corpus(context), self.settings["c"])
        best = max(history, key=lambda scores: scores["validation_roc_auc"])
        record = best | {"history": history, "seconds": time.monotonic() - started} | placement("cpu")
        parts = {"weights": model.weights, "preparation": model.preparation.arrays()}
        self.put_logits(context, model, self.measure_logits(context, model), record, **parts)
        return ()
