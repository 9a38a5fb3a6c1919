"""The trials that follow from others' results."""

from raysweep.space.classifiers import classifier
from raysweep.store.manifest import ClassifierEntry
from raysweep.store.parts import Store
from raysweep.store.searches import chosen, read_candidates
from raysweep.sweep.plan import Plan


def add_derived_trials(plan: Plan, store: Store) -> None:
    """Add to the plan whatever the stored results now settle."""
    _add_winners(plan, store)


def _add_winners(plan: Plan, store: Store) -> None:
    for search in plan.manifest.searches:
        if not isinstance(default := search.default, ClassifierEntry):
            continue
        task = plan.manifest.tasks[default.task]
        for winner in chosen(search, read_candidates(store, search)):
            for seed in plan.space.notes.seeds:
                settings = default.settings | winner.values
                plan.add(classifier(task, default.encoder, default.attention, seed, settings, plan.space.audit))
