"""A sweep's searches: what each tries next and stops, as one queue so that they run side by side.

Both follow from the stored candidates alone, so a restart loses nothing. Tune's own searcher and scheduler keep their
state in pickles.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from raysweep.errors import counted
from raysweep.jobs.base import Plan
from raysweep.jobs.search import Candidate, CandidateTrial, Search
from raysweep.space.schema import HIDDEN_MULTIPLE
from raysweep.store.parts import Store
from raysweep.sweep.events import Progress

_REDRAWS = 10


@contextmanager
def _quietly() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)


@_quietly()
def next_values(search: Search, earlier: Sequence[Candidate]) -> dict[str, Any]:
    """The first candidate changes nothing, so a search never ends worse than the space's own settings."""
    if not earlier:
        return {}
    distributions = {key: _distribution(values) for key, values in search.ranges.items()}
    seed = int(np.random.SeedSequence([search.seed, len(earlier)]).generate_state(1)[0])
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=6)
    study = optuna.create_study(
        sampler=sampler, directions=["maximize"] if search.default.has_one_score else ["minimize"] * 2
    )
    study.add_trials(_as_trial(search, ended, distributions) for ended in earlier[1:] if ended.status != "unfinished")
    # Training is seeded, so a repeat would teach nothing. Once TPE insists on one, draw at random.
    for _ in range(_REDRAWS):
        values = study.ask(distributions).params
        if "hidden_size" in values:
            values["hidden_size"] = HIDDEN_MULTIPLE * round(values["hidden_size"] / HIDDEN_MULTIPLE)
        if all(values != candidate.values for candidate in earlier):
            break
        if study.sampler is sampler:
            study.sampler = optuna.samplers.RandomSampler(seed)
    return values


def should_stop(search: Search, candidate: Candidate, everyone: Sequence[Candidate]) -> bool:
    """ASHA (Li et al., 2020): at each rung, go on only if in the best 1 / `reduction` of those that have reached it."""
    epoch = len(candidate.history)
    if not search.default.has_one_score or candidate.number == 0 or epoch not in _rungs(search):
        return False
    rivals = [other.best_so_far[epoch - 1] for other in everyone if len(other.history) >= epoch]
    return candidate.best_so_far[-1] < float(np.quantile(rivals, 1 - 1 / search.reduction))


def _rungs(search: Search) -> list[int]:
    rungs = [search.grace_epochs]
    while rungs[-1] < search.epochs:
        rungs.append(rungs[-1] * search.reduction)
    return rungs[:-1]


def _distribution(values: dict[str, Any]) -> BaseDistribution:
    if "choices" in values:
        return CategoricalDistribution(values["choices"])
    return (IntDistribution if isinstance(values["low"], int) else FloatDistribution)(**values)


def _as_trial(search: Search, candidate: Candidate, distributions: dict[str, BaseDistribution]) -> FrozenTrial:
    outcome: dict[str, Any]
    if not search.default.has_one_score:
        outcome = {"values": candidate.losses} if candidate.status == "done" else {"state": TrialState.PRUNED}
    elif candidate.status == "done":
        outcome = {"value": candidate.best_so_far[-1]}
    else:
        outcome = {"state": TrialState.PRUNED, "intermediate_values": dict(enumerate(candidate.best_so_far))}
    return create_trial(params=candidate.values, distributions=distributions, **outcome)


class _Search:
    def __init__(self, store: Store, entry: Search) -> None:
        self.entry, self._store = entry, store
        self.candidates = entry.candidates(store)
        self._interrupted = [candidate for candidate in self.candidates if candidate.status == "unfinished"]
        self.running = 0

    @property
    def left(self) -> int:
        return len(self._interrupted) + self.entry.trials - len(self.candidates)

    def start(self) -> CandidateTrial:
        if self._interrupted:
            candidate = self._interrupted.pop(0)
        else:
            candidate = self.entry.propose(self._store, len(self.candidates), next_values(self.entry, self.candidates))
            self.candidates.append(candidate)
        self.running += 1
        entry = self.entry.trial(candidate.number, candidate.values)
        self._store.clear_failure(entry.trial_id)
        return entry


class Searches:
    def __init__(self, store: Store, plan: Plan, entries: Sequence[Search], progress: Progress) -> None:
        self._store, self._manifest, self._progress = store, plan.manifest, progress
        self._seconds = {entry.search_id: entry.default.cost(plan).training_seconds for entry in entries}
        entries = sorted(entries, key=lambda entry: -self._seconds[entry.search_id])
        self._searches = {entry.search_id: _Search(store, entry) for entry in entries}

    @property
    def left(self) -> int:
        return sum(search.left for search in self._searches.values())

    def start_next(self) -> CandidateTrial | None:
        ready = (search for search in self._searches.values() if search.left and search.running < search.entry.parallel)
        return next((search.start() for search in ready), None)

    def cpu_seconds(self, entry: CandidateTrial) -> float:
        return self._seconds[entry.search_id]

    def goes_on(self, entry: CandidateTrial, result: dict[str, Any]) -> bool:
        """Take in an epoch's result, and store the candidate if that is its last."""
        search = self._searches[entry.search_id]
        candidate = search.candidates[entry.number]
        candidate.history = result["history"]
        if result.get("diverged"):
            candidate.status = "diverged"
        elif len(candidate.history) == search.entry.epochs:
            candidate.status = "done"
        elif should_stop(search.entry, candidate, search.candidates):
            candidate.status = "stopped"
        else:
            return True
        search.entry.record_end(self._store, candidate)
        self._store.drop_checkpoint(entry.trial_id)
        return False

    def ended(self, entry: CandidateTrial, error: str | None) -> None:
        error = error or self._store.failure(entry.trial_id)
        search = self._searches[entry.search_id]
        search.running -= 1
        candidate = search.candidates[entry.number]
        # Unless the space's own settings have trained, the fault may not be this candidate's, and it is tried again.
        if error and candidate.status == "unfinished" and search.candidates[0].status == "done":
            candidate.status = "failed"
            search.entry.record_end(self._store, candidate)
            self._store.drop_checkpoint(entry.trial_id)
        rows = search.entry.rows("searches", self._store, self._manifest, search.candidates)
        self._store.publish("searches", entry.search_id, rows)
        self._progress.trial_ended(
            entry.title, f"{candidate.status} after {counted(len(candidate.history), 'epoch')}", error
        )
