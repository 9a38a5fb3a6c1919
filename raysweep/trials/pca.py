"""The control for an embedding: as many principal components as it has dimensions."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from raysweep.store.parts import Store
from raysweep.trials.base import Planned, Scores
from raysweep.trials.context import Context, Plan
from raysweep.trials.fold import FoldTrial


class PcaTrial(FoldTrial):
    @classmethod
    def recognises(cls, stored: Mapping[str, Any]) -> bool:
        return stored.get("prior") == "pca"

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Planned]:
        for series in plan.manifest.series.values():
            yield from cls.folds(series, plan.space.temporal, "pca", 0.0)

    @property
    def title(self) -> str:
        return f"{self.task}: PCA, fold {self.fold}"

    def run(self, context: Context, device: str) -> Iterable[Scores]:
        from raysweep.temporal.evaluation import pca_control

        started, fold = time.monotonic(), self.split(context)
        scores = pca_control(fold.training, fold.held_out, fold.measured, self.settings["dimensions"])
        context.store.put("trial", self.trial_id, self.model_dump() | scores | {"seconds": time.monotonic() - started})
        return ()
