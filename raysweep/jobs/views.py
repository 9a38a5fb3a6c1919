"""Cards that stand for a model again: in other units, on an external table, or with the other folds'."""

from collections.abc import Iterator, Sequence
from typing import Any

from raysweep.cards.card import Card
from raysweep.families.cards import with_analyses
from raysweep.jobs.base import Plan
from raysweep.store.entries import TaskEntry
from raysweep.store.ids import chained_id
from raysweep.store.parts import Store


def with_views(plan: Plan, cards: Sequence[Card]) -> list[Card]:
    """The cards, then each in its other units, then all of those on each external table."""
    internal = [*cards, *(_in_units(plan, card, by) for card in cards for by in card.also_by)]
    tables = [task for task in plan.manifest.derived.values() if task.table]
    return internal + [
        _on_table(plan, card, task) for card in internal for task in tables if task.models_of == card.task
    ]


def _derived(card: Card, how: str, settings: dict[str, Any], **changes: Any) -> Card:
    ids = {name: chained_id(how, 1, getattr(card, name), settings) for name in ("trial_id", "config_id")}
    return card.model_copy(update=ids | changes | {"source_id": card.weights_id})


def _in_units(plan: Plan, card: Card, by: str) -> Card:
    return with_analyses(_derived(card, f"by {by}", {}, by=by), plan.manifest.task(card.task), plan.space)


def _on_table(plan: Plan, card: Card, task: TaskEntry) -> Card:
    imported, who = task.imported.get(card.encoder), card.who(plan.manifest.task(card.task))
    data = {"tokens": task.inputs_id, "pieces": imported and imported.pieces_id}
    view = _derived(
        card, "external", data, task=task.name, imported=imported, internal=(who["trial_id"], who["config_id"])
    )
    return with_analyses(view, task, plan.space)


def of_all_folds(plan: Plan, store: Store | None) -> Iterator[Card]:
    """For each model that every fold has finished."""
    alike: dict[tuple[Any, ...], dict[int, Card]] = {}
    for card in plan.manifest.cards:
        if (task := plan.manifest.task(card.task)).fold is not None:
            alike.setdefault((task.parent, card.encoder, card.attention, card.by, card.seed), {})[task.fold] = card
    for (name, *_), by_fold in alike.items():
        task, members = plan.manifest.task(name), [by_fold[fold] for fold in sorted(by_fold)]
        if len(members) == task.folds and all(member.is_done(store) for member in members):
            yield _joined(plan, task, members)


def _joined(plan: Plan, task: TaskEntry, members: list[Card]) -> Card:
    def joint(kind: str, ids: list[Any]) -> str:
        return chained_id(f"{kind} of folds", 1, None, {"ids": ids})

    first, analyses = members[0], {}
    for name, analysis in first.analyses.items():
        folds = [member.analyses[name] for member in members]
        analysis_id, sizes = joint(name, [fold.analysis_id for fold in folds]), {"documents": task.test_documents}
        analyses[name] = analysis.model_copy(update={"analysis_id": analysis_id, "folds": folds} | sizes)
    changes = {
        "trial_id": joint("trial", [member.trial_id for member in members]),
        "config_id": first.who(plan.manifest.task(first.task))["config_id"],
        "source_id": first.source_id and joint("trial", [member.source_id for member in members]),
        "members": [member.trial_id for member in members],
        "imported": task.imported.get(first.encoder),
    }
    return first.model_copy(update=changes | {"task": task.name, "analyses": analyses})
