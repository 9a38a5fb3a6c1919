"""The stages of a sweep inside a Ray session: tokens, regressions, searches, then training with audits alongside."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from raysweep._cli.terminal import warn
from raysweep.audit.analyses import ANALYSES
from raysweep.store.entries import CandidateEntry, ClassifierEntry, Entry
from raysweep.store.files import ArrowFiles
from raysweep.store.parts import Store
from raysweep.store.shards import missing_shards
from raysweep.store.tables import publish, status
from raysweep.sweep.audit_pool import AuditPool, Shard
from raysweep.sweep.derived import add_derived_trials
from raysweep.sweep.gateway import files_for_workers
from raysweep.sweep.plan import Plan
from raysweep.sweep.progress import Progress
from raysweep.sweep.resources import gpus_per_trial, head_is_temporary, launch_config
from raysweep.sweep.searching import Searches
from raysweep.sweep.session import Session
from raysweep.sweep.shared_inputs import cache_frozen_states, prepare_inputs, share_inputs
from raysweep.sweep.trials import Listener, in_order, run_trials
from raysweep.sweep.worker import Context


class Stages:
    def __init__(self, plan: Plan, files: ArrowFiles, session: Session, progress: Progress) -> None:
        self._plan, self._session, self._progress = plan, session, progress
        self._store, self._tasks = Store(files), plan.manifest.tasks
        config = launch_config(session)
        self._gpus = gpus_per_trial(plan.space.resources, config)
        if files.is_local and head_is_temporary(config):
            warn(
                f"{files.location} is on the head's disk, which `ray down` deletes. Unless that is a mounted volume, "
                "use --out s3://BUCKET/FOLDER, or copy the results off first."
            )
        worker_files = files_for_workers(files)
        prepare_inputs(plan, self._store)
        fetch = share_inputs(plan, self._store)
        token_cap = plan.space.resources.token_cap
        self._place = Context(Store(worker_files), self._tasks, plan.manifest.series, fetch, token_cap)
        self._pools = {gpus: AuditPool(self._place, gpus, self._shard_ended) for gpus in {0, self._gpus}}
        self._open_shards: Counter[str] = Counter()
        self._begun: set[str] = set()
        self._nodes_without_cuda: set[str] = set()

    def run(self) -> None:
        manifest = self._plan.manifest
        try:
            self._progress.expect(sum(not self._store.has("trial", trial.trial_id) for trial in manifest.trials))
            # Log odds need the regression, in training and at test.
            self._train([trial for trial in manifest.classifiers if trial.is_regression], gpus=0)
            cache_frozen_states(self._plan, self._store, self._place, self._gpus)
            self._progress.tick(working=True)
            self._search()
            while trials := self._next_stage():
                self._train(trials, self._gpus)
            self._finish_audits()
        finally:
            for pool in self._pools.values():
                pool.close()

    def _next_stage(self) -> list[Entry]:
        manifest = self._plan.manifest
        known = {trial.trial_id for trial in manifest.trials}
        add_derived_trials(self._plan, self._store, attempted=self._begun)
        if added := [trial.trial_id for trial in manifest.trials if trial.trial_id not in known]:
            manifest.save(self._store)
            self._progress.expect(sum(not self._store.has("trial", trial_id) for trial_id in added))
        return [trial for trial in manifest.trials if trial.trial_id not in self._begun]

    def _search(self) -> None:
        entries = sorted(
            self._plan.manifest.searches, key=lambda entry: -self._plan.cost(entry.default).training_seconds
        )
        searches = Searches(self._store, self._plan.manifest, entries)

        def ended(entry: CandidateEntry, error: str | None) -> None:
            error = error or self._store.failure(entry.trial_id)
            self._progress.candidate_ended(entry, searches.ended(entry, error), error)

        if searches.left:
            self._progress.expect(searches.left)
            self._run_tune(searches.tune_options(), self._gpus, ended)

    def _train(self, trials: Sequence[Entry], gpus: float) -> None:
        waiting = []
        for trial in sorted(trials, key=lambda trial: -self._plan.cost(trial).training_seconds):
            self._begun.add(trial.trial_id)
            if self._store.has("trial", trial.trial_id):
                self._audit(trial)
            else:
                self._store.clear_failure(trial.trial_id)
                waiting.append(trial)
        if waiting:
            self._run_tune(in_order(waiting), gpus, partial(self._trial_ended, gpus))

    def _run_tune(self, source: dict[str, Any], gpus: float, on_end: Callable[[Any, str | None], None]) -> None:
        listener = Listener(on_epoch=self._progress.epoch_ended, on_end=on_end, on_tick=self._tick)
        needs = {"CPU": self._plan.space.resources.cpus_per_trial, "GPU": gpus}
        run_trials(source, self._place, needs, self._session.scratch, listener)

    def _trial_ended(self, gpus: float, trial: Entry, error: str | None) -> None:
        if error:
            self._store.record_failure(trial.trial_id, error)
        outcome = status(self._store, trial.trial_id)
        publish(self._store, self._plan.manifest, trial)
        self._progress.trial_ended(trial, outcome)
        if gpus and outcome.get("device") == "cpu" and outcome["node"] not in self._nodes_without_cuda:
            self._nodes_without_cuda.add(outcome["node"])
            warn(f"PyTorch cannot use the GPU of {outcome['node']}, so trials there run on its CPU. Check its driver.")
        if outcome["status"] == "done":
            self._audit(trial)

    def _audit(self, trial: Entry) -> None:
        if not isinstance(trial, ClassifierEntry):
            return
        has_regression = self._store.has("trial", self._tasks[trial.task].regression_id)
        costly = trial.imported is not None and not trial.imported.frozen  # merely to encode
        for span, parts in missing_shards(self._store, trial).items():
            by_pool: dict[float, dict[str, str]] = {}
            for name, part in parts.items():
                if has_regression or ANALYSES[name].reads != "word_scores":
                    by_pool.setdefault(self._gpus if costly or ANALYSES[name].prefers_gpu else 0, {})[name] = part
            for gpus, own in by_pool.items():
                self._pools[gpus].submit(Shard(trial, span, own))
                self._open_shards[trial.trial_id] += 1
                self._progress.shard_queued()

    def _shard_ended(self, shard: Shard, error: str | None) -> None:
        trial = shard.trial
        self._progress.shard_ended(trial, error)
        self._open_shards[trial.trial_id] -= 1
        if not self._open_shards[trial.trial_id]:
            publish(self._store, self._plan.manifest, trial)

    def _tick(self, training: bool) -> None:
        for pool in self._pools.values():
            pool.poll(make_room=not training)
        self._progress.tick(training or any(pool.working for pool in self._pools.values()))

    def _finish_audits(self) -> None:
        while any(pool.busy for pool in self._pools.values()):
            for pool in self._pools.values():
                pool.poll(timeout=0.1)
            self._progress.tick(any(pool.working for pool in self._pools.values()))
