"""A user's own model of series, which is scored and audited as it is."""

import time
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

from raysweep.data.hourly.labelled import SeriesCohort
from raysweep.data.text.pieces import Imported
from raysweep.models.capabilities import Capability
from raysweep.models.pooled import custom_capabilities
from raysweep.space.load import Paths
from raysweep.space.models import ModelChoice
from raysweep.store.entries import CUSTOM_ATTENTION, TaskEntry
from raysweep.store.parts import Store
from raysweep.trials.base import Inputs, Scores
from raysweep.trials.context import Context, Plan
from raysweep.trials.custom import entry_of
from raysweep.trials.epochs import placement
from raysweep.trials.series.base import SeriesTrial

_FAMILY, _EXAMPLES_TRIED = "series", 100


def import_series_model(choice: ModelChoice, cohort: SeriesCohort, paths: Paths) -> Imported:
    from raysweep.models.custom.loading import load_module
    from raysweep.models.custom.protocol import refusing
    from raysweep.models.hourly.own import METHODS, FromUnits, OwnByHours

    weights, grid = paths.locate_config(choice.weights), cohort.grid
    tried = [*map(grid.document, grid.rows("test")[:_EXAMPLES_TRIED])]
    with refusing(f"{paths.space}, model {choice.model}"):
        model, shipment = load_module(
            choice.model,
            paths.space.parent,
            weights,
            METHODS,
            lambda module: OwnByHours.probed(FromUnits(module, grid), tried, cohort.labels.shape[1]),
        )
    model.linear = model.linear and choice.linear is not False
    return Imported(
        entry_of(choice, weights, model, shipment).model_copy(update={"family": _FAMILY}), shipment, None, ""
    )


class OwnSeriesTrial(SeriesTrial):
    trains: ClassVar = False
    seconds_per_hour: ClassVar = 1e-5

    @classmethod
    def recognises(cls, stored: Mapping[str, Any]) -> bool:
        return "by" in stored and bool(stored.get("imported"))

    @classmethod
    def identity(cls, task: TaskEntry, encoder: str, attention: str) -> dict[str, Any]:
        return {"encoder": task.imported[encoder].model_id}

    @classmethod
    def by_hours(cls, plan: Plan, task: TaskEntry) -> Iterable[Self]:
        return [cls.of(task, plan.space, name, CUSTOM_ATTENTION, 0, {}) for name in task.imported]

    @property
    def capabilities(self) -> Capability:
        assert self.imported
        return (
            Capability.SCORE
            if self.is_view
            else custom_capabilities(per_label=self.imported.per_label, linear=self.imported.linear)
        )

    @property
    def is_judged(self) -> bool:
        return not self.is_view

    @property
    def model_name(self) -> str:
        return self.encoder + ", by variable" * self.is_view

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        model = plan.manifest.task(self.task).imported[self.encoder].model_id
        return super().inputs(plan, store) | {model: lambda: plan.imported[self.task, model].for_workers}

    def load_model(self, context: Context, device: str) -> Any:
        from raysweep.models.hourly.own import FromUnits, OwnByHours, OwnByVariables

        entry, labels = context.tasks[self.task].imported[self.encoder], len(context.tasks[self.task].labels)
        module = FromUnits(context.fetch(entry.model_id).unpack(), self.corpus(context)).to(device)
        if self.is_view:
            return OwnByVariables(module, labels)
        return OwnByHours(module, labels=labels, per_label=entry.per_label, linear=entry.linear)

    def fitted(self, context: Context, device: str) -> Iterable[Scores]:
        started, model = time.monotonic(), self.load_model(context, device)
        logits = self.measure_logits(context, model)
        self.put_logits(context, model, logits, {"seconds": time.monotonic() - started} | placement(device))
        return ()
