"""The stages of a sweep: tokens, regressions, shared work, searches, then training with audits alongside."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from raysweep._util.log import log
from raysweep.audit.analyses import ANALYSES
from raysweep.cards.card import Card
from raysweep.families import FAMILIES
from raysweep.families.cards import remarks
from raysweep.jobs import estimates, extend_plan
from raysweep.jobs.audit import Shard
from raysweep.jobs.base import LATER, Context, Plan, Trial
from raysweep.jobs.looks import Examination
from raysweep.jobs.search import Search
from raysweep.store.files import ArrowFiles
from raysweep.store.parts import Store
from raysweep.store.snapshot import as_it_is_now
from raysweep.sweep.events import Progress
from raysweep.sweep.executors import Executor, Queue
from raysweep.sweep.work import IN_AUDIT, Runnable
from raysweep.units import FORMS
from raysweep.units.base import Request


class _InOrder:
    """A trial that follows another waits for it to end, and those behind go ahead meanwhile."""

    def __init__(
        self, trials: Sequence[Trial], cpu_seconds: Callable[[Any], float], ended: Callable[[Any, str | None], None]
    ) -> None:
        self.cpu_seconds = cpu_seconds
        self._ended, self.left, ids = ended, len(trials), {trial.trial_id for trial in trials}
        self._ready = deque(trial for trial in trials if trial.follows not in ids)
        self._followers: dict[str | None, list[Trial]] = {}
        for trial in (trial for trial in trials if trial.follows in ids):
            self._followers.setdefault(trial.follows, []).append(trial)

    def start_next(self) -> Trial | None:
        self.left -= bool(self._ready)
        return self._ready.popleft() if self._ready else None

    def ended(self, job: Any, error: str | None) -> None:
        self._ended(job, error)
        self._ready += self._followers.pop(job.trial_id, ())

    def goes_on(self, job: Any, result: dict[str, Any]) -> bool:
        return True


class _Watched:
    """Tells the progress what a queue starts and ends."""

    def __init__(self, queue: Queue, progress: Progress) -> None:
        self._queue, self._progress = queue, progress
        self.cpu_seconds, self.goes_on = queue.cpu_seconds, queue.goes_on

    @property
    def left(self) -> int:
        return self._queue.left

    def start_next(self) -> Runnable | None:
        if job := self._queue.start_next():
            self._progress.is_training(job.trial_id, getattr(job, "search_id", job.trial_id), job.title)
        return job

    def ended(self, job: Any, error: str | None) -> None:
        self._progress.is_training(job.trial_id, None)
        self._progress.spend(self.cpu_seconds(job))
        self._queue.ended(job, error)


def foresee(plan: Plan, store: Store, progress: Progress) -> None:
    lines = estimates(plan, store)
    progress.foresee(sum(line.seconds for line in lines), sum(line.trial_id == LATER for line in lines))


class Stages:
    def __init__(self, plan: Plan, files: ArrowFiles, executor: Executor, progress: Progress) -> None:
        self._plan, self._executor, self._progress = plan, executor, progress
        self._files, self._store, self._manifest = files, Store(files), plan.manifest
        request = Request(None, plan.space, plan.paths, plan.vectors)
        cohorts = [(plan.manifest.task(name), cohort) for name, cohort in plan.cohorts.items()]
        for name, form in FORMS.items():
            form.prepare(
                self._store, [pair for pair in cohorts if pair[0].form == name], plan.imported, request, executor.map
            )
        inputs = {
            name: load for job in plan.manifest.jobs.values() for name, load in job.inputs(plan, self._store).items()
        }
        worker_files, fetch = executor.share(files, inputs)
        resources = plan.space.resources
        self._context = Context(
            Store(worker_files),
            plan.manifest.tasks | plan.manifest.derived,
            plan.manifest.series,
            fetch,
            resources.token_cap,
            sizes_token_cap="token_cap" not in resources.model_fields_set,
            bfloat16=resources.bfloat16,
        )
        self._open_shards: Counter[str] = Counter()
        self._shard_cost: dict[str, float] = {}
        self._seconds_left: dict[str, float] = {}
        self._examinations: dict[str, Examination] = {}
        self._expected: set[str] = set()
        self._begun: set[str] = set()

    def run(self) -> None:
        self._train([trial for trial in self._next_stage() if trial.is_preliminary], gpu=False)
        self._share_work()
        if searches := self._manifest.of(Search):
            from raysweep.sweep.searching import Searches  # Optuna is slow to import

            queue = Searches(self._store, self._plan, searches, self._progress)
            self._progress.expect(trials=queue.left)
            self._executor.train(self._context, _Watched(queue, self._progress), gpu=True)
        while trials := self._next_stage() or self._once_audited():
            self._train(trials, gpu=True)
        self._progress.later = 0

    def _once_audited(self) -> list[Trial]:
        """Some trials need an audit's advice."""
        self._executor.finish_audits()
        return self._next_stage()

    def _share_work(self) -> None:
        waiting = [card for search in self._manifest.of(Search) for card in search.default.cards]
        waiting += [card for card in self._manifest.cards if not (card.members or card.is_complete(self._store))]
        spread = partial(self._executor.spread, self._context)
        for name, family in FAMILIES.items():
            family.share_work(
                [card for card in waiting if card.family == name], self._plan.space, self._context.env, spread
            )

    def _next_stage(self) -> list[Trial]:
        extend_plan(self._plan, self._store, attempted=self._begun)
        if added := [trial for trial in self._manifest.of(Trial) if trial.trial_id not in self._expected]:
            self._expected.update(trial.trial_id for trial in added)
            self._manifest.save(self._store)
            foresee(self._plan, Store(as_it_is_now(self._files)), self._progress)
            self._progress.expect(trials=len(added) - len(self._having("trial", added)))
        return [trial for trial in self._manifest.of(Trial) if trial.trial_id not in self._begun]

    def _train(self, trials: Sequence[Trial], *, gpu: bool) -> None:
        waiting, done, failed = [], self._having("trial", trials), self._having("failure", trials)
        for trial in sorted(trials, key=self._cpu_seconds, reverse=True):
            self._begun.add(trial.trial_id)
            if trial.trial_id in done:
                for card in trial.cards:
                    self._audit(card)
                continue
            waiting.append(trial)
            if trial.trial_id in failed:
                self._store.clear_failure(trial.trial_id)
        queue = _Watched(_InOrder(waiting, self._cpu_seconds, self._trial_ended), self._progress)
        self._executor.train(self._context, queue, gpu=gpu)

    def _having(self, kind: str, trials: Sequence[Trial]) -> set[str]:
        return {part for _, part in self._store.present((kind, trial.trial_id) for trial in trials)}

    def _cpu_seconds(self, trial: Trial) -> float:
        return trial.cost(self._plan).training_seconds

    def _trial_ended(self, trial: Trial, error: str | None) -> None:
        if error:
            self._store.record_failure(trial.trial_id, error)
        outcome = trial.outcome(self._store)
        trial.publish(self._store, self._manifest)
        is_done, result = outcome["status"] == "done", f"done in {outcome.get('seconds', 0):.0f} s"
        self._progress.trial_ended(trial.title, result, None if is_done else outcome["error"], trained=trial.trains)
        for card in trial.cards if is_done else ():
            for remark in remarks(card, outcome):
                log.warning(remark.about(card.task))
            self._audit(card)

    def _audit(self, card: Card) -> None:
        if not (missing := card.missing_shards(self._store)):
            return
        if any("drops" in parts for parts in missing.values()):
            self._examinations[card.trial_id] = Examination(card, self._store, self._manifest)
        self._store.clear_failure(card.trial_id)
        regression_id = self._manifest.task(card.task).regression_id
        has_regression = regression_id and self._store.has("trial", regression_id)
        shards: dict[tuple[range, bool], Shard] = {}
        for span, parts in () if card.members else missing.items():
            for name in parts:
                if not ANALYSES[name].in_looks and (has_regression or ANALYSES[name].reads != "word_scores"):
                    shard = shards.setdefault((span, self._wants_gpu(card, name)), Shard(card, span, {}))
                    shard.parts[name] = parts[name]
        if shards:
            self._start(card, list(shards.values()))
        else:
            self._look_further()

    def _wants_gpu(self, card: Card, analysis: str) -> bool:
        prefers_gpu = card.is_heavy or (ANALYSES[analysis].prefers_gpu and not card.is_reference)
        return self._executor.gpus > 0 and prefers_gpu

    def _start(self, card: Card, shards: list[Shard]) -> None:
        # Nobody knows how many looks there will be, so each stage is taken to be half of what is left.
        left = self._seconds_left.get(card.trial_id, self._plan.cost(card).audit_seconds)
        self._seconds_left[card.trial_id] = left / 2 if card.trial_id in self._examinations else 0
        self._shard_cost[card.trial_id] = (left - self._seconds_left[card.trial_id]) / len(shards)
        self._open_shards[card.trial_id] += len(shards)
        self._progress.may_look_further = bool(self._examinations)
        self._progress.expect(shards=len(shards))
        self._progress.is_audited(card.trial_id, card.title)
        for shard in shards:
            gpu = self._wants_gpu(card, next(iter(shard.parts)))
            self._executor.audit(self._context, shard, self._shard_ended, gpu=gpu)

    def _look_further(self) -> None:
        """For each audit in looks whose own shards, and whose folds', have ended."""
        for trial_id, examination in list(self._examinations.items()):
            is_busy = any(self._open_shards[card.trial_id] for card in (examination.card, *examination.members))
            if trial_id not in self._examinations or is_busy or not examination.is_ready():
                continue
            if shards := examination.next_shards():
                self._start(examination.card, shards)
                continue
            del self._examinations[trial_id]
            self._progress.spend(self._seconds_left.pop(trial_id, 0))
            self._manifest.jobs[trial_id].publish(self._store, self._manifest)

    def _shard_ended(self, shard: Shard, error: str | None) -> None:
        trial_id = shard.owner
        if error and shard.look:  # or the same look would be asked for again and again
            self._examinations.pop(trial_id, None)
        if error and not self._store.failure(trial_id):  # a worker that died has recorded nothing
            self._store.record_failure(trial_id, IN_AUDIT + error)
        self._progress.shard_ended(shard.card.title, error)
        self._open_shards[trial_id] -= 1
        self._progress.spend(self._shard_cost[trial_id])
        if not self._open_shards[trial_id]:
            self._progress.is_audited(trial_id, None)
            if not shard.look or trial_id not in self._examinations:
                self._manifest.jobs[trial_id].publish(self._store, self._manifest)
            self._look_further()
