"""The stages of a sweep inside a Ray session: tokens, regressions, then training with audits alongside."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

import ray

from raysweep.audit.analyses import ANALYSES
from raysweep.data.series import load_stays
from raysweep.data.text_parts import load_corpus, store_tokens, store_vectors
from raysweep.data.token_cache import TokenCache
from raysweep.errors import counted
from raysweep.store.files import ArrowFiles
from raysweep.store.manifest import ClassifierEntry, Entry
from raysweep.store.parts import Store
from raysweep.store.shards import missing_shards
from raysweep.store.tables import publish, status
from raysweep.sweep.audit_pool import AuditPool, Shard
from raysweep.sweep.gateway import files_for_workers
from raysweep.sweep.plan import Plan
from raysweep.sweep.progress import Progress
from raysweep.sweep.resources import gpus_per_trial
from raysweep.sweep.session import Session
from raysweep.sweep.trials import Listener, run_trials
from raysweep.sweep.worker import Workplace
from raysweep.terminal import say


def cluster_map(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Map over the cluster, drawing items only as fast as it takes them."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2:  # not worth starting a worker for
        yield from map(function, first)
        return
    remote = ray.remote(function)
    pending: list[Any] = []
    for item in chain(first, items):
        pending.append(remote.remote(item))
        if len(pending) > 2 * ray.cluster_resources().get("CPU", 1):
            done, pending = ray.wait(pending)
            yield ray.get(done[0])
    for call in pending:
        yield ray.get(call)


def _fetch(shared: dict[str, ray.ObjectRef], part: str) -> Any:
    return ray.get(shared[part])


class Stages:
    def __init__(self, plan: Plan, files: ArrowFiles, session: Session, progress: Progress) -> None:
        self._plan, self._session, self._progress = plan, session, progress
        self._store, self._tasks = Store(files), plan.manifest.tasks
        self._gpus = gpus_per_trial(plan.space.resources, session)
        worker_files = files_for_workers(files)
        self._prepare_inputs()
        fetch = partial(_fetch, self._share_inputs())
        token_cap = plan.space.resources.token_cap
        self._place = Workplace(Store(worker_files), self._tasks, plan.manifest.series, fetch, token_cap)
        self._pools = {gpus: AuditPool(self._place, gpus, self._shard_ended) for gpus in {0, self._gpus}}
        self._open_shards: Counter[str] = Counter()

    def run(self) -> None:
        manifest = self._plan.manifest
        # Log odds need the regression, in training and at test.
        self._train([trial for trial in manifest.classifiers if trial.is_regression], gpus=0)
        neural = [trial for trial in manifest.classifiers if not trial.is_regression]
        self._train([*neural, *manifest.autoencoders], self._gpus)
        self._finish_audits()

    def _prepare_inputs(self) -> None:
        store, plan = self._store, self._plan
        missing = [name for name in plan.cohorts if not store.has("tokens", self._tasks[name].tokens_id)]
        if missing:
            say("Tokenising.")
            count = TokenCache(store.files).fill((plan.cohorts[name] for name in missing), cluster_map)
            say(f"Tokenised {counted(count, 'new note')}.")
        for name in missing:
            store_tokens(store, self._tasks[name], plan.cohorts[name], plan.space.notes)
        if plan.vectors:
            store_vectors(store, list(self._tasks.values()), plan.vectors)

    def _share_inputs(self) -> dict[str, ray.ObjectRef]:
        """Put each task's data in the object store, from which every node fetches it once."""
        shared: dict[str, Any] = {}
        for task in self._tasks.values():
            shared[task.tokens_id] = ray.put(load_corpus(self._store, task.tokens_id))
            if task.vectors_id:
                shared[task.vectors_id] = ray.put(self._store.arrays("vectors", task.vectors_id, "vectors")["vectors"])
        for series in self._plan.manifest.series.values():
            shared[series.series_id] = ray.put(load_stays(self._store, series.series_id))
        return shared

    def _train(self, trials: Sequence[Entry], gpus: float) -> None:
        waiting = {}
        for trial in sorted(trials, key=lambda trial: -self._plan.costs[trial.trial_id].training_seconds):
            if self._store.has("trial", trial.trial_id):
                self._audit(trial)
            else:
                self._store.clear_failure(trial.trial_id)
                waiting[trial.trial_id] = trial
        listener = Listener(
            on_epoch=lambda trial_id, epoch: self._progress.epoch_ended(waiting[trial_id], epoch),
            on_end=lambda trial_id, error: self._trial_ended(waiting[trial_id], error),
            on_tick=self._poll,
        )
        needs = {"CPU": self._plan.space.resources.cpus_per_trial, "GPU": gpus}
        run_trials(list(waiting.values()), self._place, needs, self._session.scratch, listener)

    def _trial_ended(self, trial: Entry, error: str | None) -> None:
        if error:
            self._store.record_failure(trial.trial_id, error)
        outcome = status(self._store, trial.trial_id)
        publish(self._store, self._plan.manifest, trial)
        self._progress.trial_ended(trial, outcome)
        if outcome["status"] == "done":
            self._audit(trial)

    def _audit(self, trial: Entry) -> None:
        if not isinstance(trial, ClassifierEntry):
            return
        has_regression = self._store.has("trial", self._tasks[trial.task].regression_id)
        for span, parts in missing_shards(self._store, trial).items():
            by_pool: dict[float, dict[str, str]] = {}
            for name, part in parts.items():
                if has_regression or not ANALYSES[name].needs_regression:
                    by_pool.setdefault(self._gpus if ANALYSES[name].prefers_gpu else 0, {})[name] = part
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

    def _poll(self) -> None:
        for pool in self._pools.values():
            pool.poll()

    def _finish_audits(self) -> None:
        while any(pool.busy for pool in self._pools.values()):
            for pool in self._pools.values():
                pool.poll(timeout=0.1)
        for pool in self._pools.values():
            pool.close()
