"""Classifiers that train nothing: one on an external table, and one that stands for a cross-validation's folds."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, ClassVar

from raysweep.store.entries import TaskEntry
from raysweep.store.ids import chained_id
from raysweep.store.parts import Store
from raysweep.trials.base import LATER, Estimate, Inputs, Planned
from raysweep.trials.classifier import ClassifierTrial
from raysweep.trials.context import Plan
from raysweep.trials.search import SearchEntry


class Views(Planned):
    """It only plans. Each view is a copy of a classifier, of that one's own kind."""

    section: ClassVar = "views"
    tables: ClassVar = {}

    @classmethod
    def recognises(cls, stored: Mapping[str, Any]) -> bool:
        return False

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Planned]:
        trials = plan.manifest.of(ClassifierTrial)
        yield from (view for trial in trials for view in _external_views(plan, trial))
        for task in (task for task in plan.manifest.tasks.values() if task.folds):
            alike: dict[tuple[str, str, int], list[ClassifierTrial]] = {}
            for trial in (trial for trial in trials if trial.is_of_a_fold(plan.manifest.task(trial.task), task.name)):
                alike.setdefault((trial.encoder, trial.attention, trial.seed), []).append(trial)
            for members in alike.values():
                if len(members) == task.folds and all(member.is_done(store) for member in members):
                    yield _of_all_folds(
                        plan, task, sorted(members, key=lambda one: plan.manifest.task(one.task).fold or 0)
                    )

    @classmethod
    def foreseen(cls, plan: Plan) -> Iterator[Estimate]:
        known = {trial.title for trial in plan.manifest.of(ClassifierTrial)}
        for view in (view for view in _of_winners(plan) if view.title not in known):
            yield Estimate(LATER, view.title, view.cost(plan), "to audit")

    @classmethod
    def later_inputs(cls, plan: Plan, store: Store) -> Inputs:
        return {name: load for view in _of_winners(plan) for name, load in view.inputs(plan, store).items()}


def _of_winners(plan: Plan) -> Iterator[ClassifierTrial]:
    """A search's defaults stand in for its winners."""
    winners = (one for search in plan.manifest.of(SearchEntry) for one in search.default.winners(plan, {}))
    return (view for one in winners if isinstance(one, ClassifierTrial) for view in _external_views(plan, one))


def _external_views(plan: Plan, trial: ClassifierTrial) -> Iterator[ClassifierTrial]:
    for task in (task for task in plan.manifest.derived.values() if task.models_of == trial.task):
        internal = trial.who(plan.manifest.task(trial.task))
        yield (
            viewed_on(trial, task)
            .model_copy(update={"internal": (internal["trial_id"], internal["config_id"])})
            .with_analyses(task, plan.space)
        )


def viewed_on(trial: ClassifierTrial, task: TaskEntry) -> ClassifierTrial:
    """The same model, with another task's test set."""
    imported = task.imported.get(trial.encoder)
    data = {"tokens": task.tokens_id, "pieces": imported and imported.pieces_id}
    ids = {name: chained_id("external", 1, getattr(trial, name), data) for name in ("trial_id", "config_id")}
    return trial.model_copy(update=ids | {"task": task.name, "imported": imported, "source_id": trial.weights_id})


def _of_all_folds(plan: Plan, task: TaskEntry, members: list[ClassifierTrial]) -> ClassifierTrial:
    def joint(kind: str, ids: list[Any]) -> str:
        return chained_id(f"{kind} of folds", 1, None, {"ids": ids})

    first, analyses = members[0], {}
    for name, analysis in first.analyses.items():
        folds = [member.analyses[name] for member in members]
        analysis_id, sizes = joint(name, [one.analysis_id for one in folds]), {"documents": task.test_documents}
        analyses[name] = analysis.model_copy(update={"analysis_id": analysis_id, "folds": folds} | sizes)
    changes = {
        "trial_id": joint("trial", [member.trial_id for member in members]),
        "config_id": first.who(plan.manifest.task(first.task))["config_id"],
        "source_id": first.source_id and joint("trial", [member.source_id for member in members]),
        "members": [member.trial_id for member in members],
        "imported": task.imported.get(first.encoder),
    }
    return first.model_copy(update=changes | {"task": task.name, "analyses": analyses})
