"""A sweep's searches as one queue, so that they run side by side."""

from collections.abc import Sequence
from typing import Any

from raysweep.errors import counted
from raysweep.jobs.base import Plan
from raysweep.jobs.search import CandidateTrial, Search
from raysweep.store.parts import Store
from raysweep.sweep.events import Progress
from raysweep.sweep.proposals import next_values, should_stop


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
