"""The control for training: the aware model as it starts, measured before any epoch."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, ClassVar

from raysweep.store.parts import Store
from raysweep.trials.base import Planned, Scores
from raysweep.trials.context import Context, Plan
from raysweep.trials.network import START_KEYS, NetworkTrial


class UntrainedTrial(NetworkTrial):
    trains: ClassVar = False

    @classmethod
    def recognises(cls, stored: Mapping[str, Any]) -> bool:
        return stored.get("prior") == "untrained"

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Planned]:
        for series in (series for series in plan.manifest.series.values() if series.groups):
            yield from cls.folds(series, plan.space.temporal, "untrained", 0.0, START_KEYS)

    @property
    def title(self) -> str:
        return f"{self.task}: untrained, fold {self.fold}"

    def run(self, context: Context, device: str) -> Iterable[Scores]:
        from raysweep.temporal.evaluation import evaluate
        from raysweep.temporal.observer import log_prior
        from raysweep.temporal.warm_start import warm_start

        started, fold, rng = time.monotonic(), self.split(context), self.generator()
        membership, model = self.membership(context, fold, rng), self.random_model(fold, "cpu")
        if self.settings["recipe"] == "tuned":
            warm_start(model, fold.training.values, membership)
        log_beta = log_prior(membership, fold.scaling.active)
        scores, _, _ = evaluate(model, fold.training, fold.held_out, fold.measured, membership, log_beta, rng)
        context.store.put("trial", self.trial_id, self.model_dump() | scores | {"seconds": time.monotonic() - started})
        return ()
