"""The trials that follow from others' results. Every choice here is made on validation data."""

from collections.abc import Callable, Collection, Iterator
from statistics import mean

from raysweep.space.challenges import can_be_challenged, diagnostic_under, first_challenges
from raysweep.space.classifiers import classifier
from raysweep.store.entries import ChallengeEntry, ClassifierEntry, Entry, by_config
from raysweep.store.parts import Store
from raysweep.store.searches import chosen, is_finished, read_candidates
from raysweep.sweep.plan import Plan

# An adversary still mimics the model if its Δŷ is no more than this above the closest one's.
_MIMICRY = 0.03


def add_derived_trials(plan: Plan, store: Store, attempted: Collection[str] = ()) -> None:
    """Add to the plan whatever the stored results now settle. No trial in `attempted` is waited for."""

    def settled(trial: Entry) -> bool:
        return trial.trial_id in attempted or store.has("trial", trial.trial_id)

    searching = _add_winners(plan, store)
    for task in plan.manifest.tasks:
        if task not in searching:
            for target in _targets(plan, store, task, settled):
                _add_challenges(plan, store, target, settled)


def _add_winners(plan: Plan, store: Store) -> set[str]:
    """Returns the tasks that still have a search to finish."""
    searching = set()
    for search in plan.manifest.searches:
        if not isinstance(default := search.default, ClassifierEntry):
            continue
        task, candidates = plan.manifest.tasks[default.task], read_candidates(store, search)
        if not is_finished(search, candidates):
            searching.add(task.name)
        for winner in chosen(search, candidates):
            for seed in plan.space.notes.seeds:
                settings = default.settings | winner.values
                plan.add(classifier(task, default.encoder, default.attention, seed, settings, plan.space.audit))
    return searching


def _targets(plan: Plan, store: Store, task: str, settled: Callable[[Entry], bool]) -> Iterator[ClassifierEntry]:
    """The lowest seed of each configuration that is to be challenged."""
    challenge = plan.space.challenge
    rivals = [
        trial for trial in plan.manifest.classifiers if trial.task == task and can_be_challenged(trial, challenge)
    ]
    if not all(map(settled, rivals)):
        return

    def merit(seeds: list[ClassifierEntry]) -> float:
        return mean(store.record("trial", trial.trial_id)["validation_roc_auc"] for trial in seeds)

    configs = sorted(
        by_config(trial for trial in rivals if store.has("trial", trial.trial_id)), key=merit, reverse=True
    )
    for seeds in configs[:1] if challenge.models == "best" else configs:
        yield seeds[0]


def _add_challenges(plan: Plan, store: Store, target: ClassifierEntry, settled: Callable[[Entry], bool]) -> None:
    trials = list(first_challenges(target, plan.space.challenge))
    adversaries = [trial for trial in trials if trial.test == "adversary"]
    if all(map(settled, adversaries)) and (farthest := _farthest_mimic(store, adversaries)):
        trials.append(diagnostic_under(farthest))
    for trial in trials:
        plan.add(trial)


def _farthest_mimic(store: Store, adversaries: list[ChallengeEntry]) -> ChallengeEntry | None:
    done = [
        (trial, store.record("trial", trial.trial_id)) for trial in adversaries if store.has("trial", trial.trial_id)
    ]
    if not done:
        return None
    limit = min(record["validation_delta"] for _, record in done) + _MIMICRY
    mimics = (pair for pair in done if pair[1]["validation_delta"] <= limit)
    return max(mimics, key=lambda pair: pair[1]["validation_jsd"])[0]
