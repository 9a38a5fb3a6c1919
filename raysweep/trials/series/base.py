"""What the classifiers of series share. Each is audited by hours and then, as another trial, by variables."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar, Self

from raysweep.data.hourly.labelled import load_grid
from raysweep.space.schema import Audit, Space
from raysweep.store.entries import BY_VARIABLE, TaskEntry
from raysweep.store.ids import chained_id
from raysweep.store.parts import Store
from raysweep.trials.base import LATER, PROCESS_BYTES, Cost, Estimate, Inputs, Planned
from raysweep.trials.classifier import ERASURE_GRADIENTS, ERASURE_PASSES, ClassifierTrial, samples_per_document
from raysweep.trials.context import Context, Plan
from raysweep.units.grid import By, Grid


class SeriesTrial(ClassifierTrial):
    by: By = "hours"

    section: ClassVar = "series_classifiers"
    seconds_per_hour: ClassVar[float]
    """Of a forward pass."""

    @classmethod
    @abstractmethod
    def by_hours(cls, plan: Plan, task: TaskEntry) -> Iterable[Self]: ...

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Planned]:
        for task in (task for task in plan.manifest.modelled if task.hours):
            for trial in cls.by_hours(plan, task):
                yield trial
                if trial.has_view_by_variables and trial.is_done(store):
                    yield trial.by_variables(task, plan.space)

    @classmethod
    def foreseen(cls, plan: Plan) -> Iterator[Estimate]:
        for trial in (trial for trial in plan.manifest.of(cls) if trial.has_view_by_variables):
            if not plan.manifest.task(trial.task).has_models:
                continue
            view = trial.by_variables(plan.manifest.task(trial.task), plan.space)
            if view.trial_id not in plan.manifest.entries:
                yield Estimate(LATER, view.title, view.cost(plan))

    @property
    def has_view_by_variables(self) -> bool:
        return self.by == "hours"

    @property
    def is_view(self) -> bool:
        return self.by != "hours"

    def by_variables(self, task: TaskEntry, space: Space) -> Self:
        ids = {name: chained_id("by variables", 1, getattr(self, name), {}) for name in ("trial_id", "config_id")}
        changes = {"by": "variables", "source_id": self.trial_id, "attention": self.attention + BY_VARIABLE}
        return self.model_copy(update=ids | changes).with_analyses(task, space)

    @property
    def pooling(self) -> str:
        return self.attention.removesuffix(BY_VARIABLE)

    def audit(self, task: TaskEntry, space: Space) -> Audit:
        return super().audit(task, space).by_default(slow_leave_one_out=True)

    def units(self, task: TaskEntry) -> tuple[str, str]:
        return self.by, task.tokens_id

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        task = plan.manifest.task(self.task)
        return {task.tokens_id: partial(load_grid, store, task.tokens_id), self.spans_key(task): dict}

    def corpus(self, context: Context) -> Grid:
        return context.fetch(context.tasks[self.task].tokens_id).divided(self.by)

    def stored(self, context: Context, name: str) -> dict[str, Any]:
        return context.store.arrays("trial", self.weights_id, name)

    def cost(self, plan: Plan) -> Cost:
        task, cohort = plan.manifest.task(self.task), plan.examples[self.task]
        audit, one_pass = self.audit(task, plan.space), self.seconds_per_hour * task.hours
        passes = 3 * (audit.integration_steps + ERASURE_GRADIENTS) + ERASURE_PASSES + task.hours
        training = 3 * self.settings.get("epochs", 1) * len(cohort.rows("train")) * (not self.is_view)
        audited = task.test_documents * (5 + samples_per_document(task, audit) * passes)
        return Cost(one_pass * training, one_pass * audited, PROCESS_BYTES + 8 * cohort.values.nbytes, 1e6)


def is_of(stored: Mapping[str, Any], encoders: Collection[str]) -> bool:
    return "by" in stored and not stored.get("imported") and stored["encoder"] in encoders
