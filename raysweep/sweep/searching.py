"""Running a sweep's searches side by side, as Tune trials."""

from collections.abc import Sequence
from typing import Any

from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from raysweep.space.searches import candidate as candidate_entry
from raysweep.store.entries import CandidateEntry, SearchEntry
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.store.searches import Candidate, propose, read_candidates, record_end
from raysweep.store.tables import publish_search
from raysweep.sweep.proposals import next_values, should_stop


class _Search:
    def __init__(self, store: Store, entry: SearchEntry) -> None:
        self.entry, self._store = entry, store
        self.candidates = read_candidates(store, entry)
        self._interrupted = [candidate for candidate in self.candidates if candidate.status == "unfinished"]
        self.running = 0

    @property
    def left(self) -> int:
        return len(self._interrupted) + self.entry.trials - len(self.candidates)

    def start(self) -> CandidateEntry:
        if self._interrupted:
            candidate = self._interrupted.pop(0)
        else:
            candidate = propose(self._store, self.entry, len(self.candidates), next_values(self.entry, self.candidates))
            self.candidates.append(candidate)
        self.running += 1
        entry = candidate_entry(self.entry, candidate.number, candidate.values)
        self._store.clear_failure(entry.trial_id)
        return entry


class Searches:
    def __init__(self, store: Store, manifest: Manifest, entries: Sequence[SearchEntry]) -> None:
        self._store, self._manifest = store, manifest
        self._searches = {entry.search_id: _Search(store, entry) for entry in entries}

    @property
    def left(self) -> int:
        return sum(search.left for search in self._searches.values())

    def tune_options(self) -> dict[str, Any]:
        return {"search_alg": _Proposer(self), "scheduler": _Halving(self), "num_samples": self.left}

    def start_next(self) -> CandidateEntry | None:
        ready = (search for search in self._searches.values() if search.left and search.running < search.entry.parallel)
        return next((search.start() for search in ready), None)

    def goes_on(self, entry: CandidateEntry, result: dict[str, Any]) -> bool:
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
        record_end(self._store, search.entry, candidate)
        self._store.drop_checkpoint(entry.trial_id)
        return False

    def ended(self, entry: CandidateEntry, error: str | None) -> Candidate:
        search = self._searches[entry.search_id]
        search.running -= 1
        candidate = search.candidates[entry.number]
        # Unless the space's own settings have trained, the fault may not be this candidate's, and it is tried again.
        if error and candidate.status == "unfinished" and search.candidates[0].status == "done":
            candidate.status = "failed"
            record_end(self._store, search.entry, candidate)
            self._store.drop_checkpoint(entry.trial_id)
        publish_search(self._store, self._manifest, search.entry, search.candidates)
        return candidate


class _Proposer(Searcher):
    def __init__(self, searches: Searches) -> None:
        super().__init__()
        self._searches = searches

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        entry = self._searches.start_next()
        return {"entry": entry} if entry else None

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        """The sweep's listener passes this on."""

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        """The store holds all there is to keep."""


class _Halving(FIFOScheduler):
    def __init__(self, searches: Searches) -> None:
        super().__init__()
        self._searches = searches

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict) -> str:
        return TrialScheduler.CONTINUE if self._searches.goes_on(trial.config["entry"], result) else TrialScheduler.STOP
