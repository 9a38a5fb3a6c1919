"""The stages of a sweep: tokens, regressions, shared work, searches, then training with audits alongside."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from raysweep._util.log import log
from raysweep.families import FAMILIES
from raysweep.families.cards import remarks
from raysweep.jobs import estimates, extend_plan
from raysweep.jobs.base import LATER, Context, Estimate, Plan, Trial
from raysweep.jobs.search import Search
from raysweep.store.files import ArrowFiles
from raysweep.store.parts import Store
from raysweep.store.snapshot import as_it_is_now
from raysweep.sweep.agenda import Agenda
from raysweep.sweep.audits import Audits
from raysweep.sweep.events import Progress
from raysweep.sweep.executors import Executor, Queue
from raysweep.sweep.work import Runnable
from raysweep.units import FORMS
from raysweep.units.base import Request


class _Watched:
    """Tells the progress what a queue starts and ends."""

    def __init__(self, queue: Queue, plan: Plan, progress: Progress) -> None:
        self._queue, self._plan, self._progress, self._pace = queue, plan, progress, progress.pace
        self.cpu_seconds = queue.cpu_seconds
        self._unspent: dict[str, float] = {}

    @property
    def left(self) -> int:
        return self._queue.left

    def start_next(self) -> Runnable | None:
        if job := self._queue.start_next():
            self._progress.is_training(job.trial_id, _owner(job), job.title)
            self._unspent[job.trial_id] = self.cpu_seconds(job)
        return job

    def goes_on(self, job: Any, result: dict[str, Any]) -> bool:
        if "epoch" in result and isinstance(job, Trial) and (epochs := job.cost(self._plan).epochs) > 1:
            self._spend(job, min(self._unspent[job.trial_id], self.cpu_seconds(job) / epochs))
        return self._queue.goes_on(job, result)

    def ended(self, job: Any, error: str | None) -> None:
        self._progress.is_training(job.trial_id, None)
        self._spend(job, self._unspent[job.trial_id])
        self._queue.ended(job, error)

    def _spend(self, job: Any, cost: float) -> None:
        self._unspent[job.trial_id] -= cost
        self._pace.spend(self._pace.training, _owner(job), cost)


def _owner(job: Runnable) -> str:
    return getattr(job, "search_id", job.trial_id)


def foresee(plan: Plan, store: Store, progress: Progress) -> list[Estimate]:
    """Returns those that wait on a result."""
    lines, pace = estimates(plan, store), progress.pace
    for work, seconds in ((pace.training, "training_seconds"), (pace.audits, "audit_seconds")):
        costs: dict[str, float] = defaultdict(float, {LATER: 0})
        for line in lines:
            costs[line.trial_id.partition("-")[0]] += getattr(line, seconds)
        pace.foresee(work, {owner: cost for owner, cost in costs.items() if owner == LATER or owner not in work.left})
    later = [line for line in lines if line.trial_id == LATER]
    progress.later = len(later)
    return later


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
            plan.manifest.tasks | plan.manifest.derived | plan.manifest.generated,
            plan.manifest.series,
            fetch,
            resources.token_cap,
            sizes_token_cap="token_cap" not in resources.model_fields_set,
            bfloat16=resources.bfloat16,
        )
        self._audits = Audits(plan, self._store, self._context, executor, progress)
        self._agenda = Agenda(self._cpu_seconds, self._task_of, self._trial_ended, self._add_next)
        self._later: list[Estimate] = []
        self._expected: set[str] = set()
        self._begun: set[str] = set()
        self._ended: set[str] = set()

    def run(self) -> None:
        self._add([trial for trial in self._next_stage() if trial.is_preliminary], later=[])
        self._train(self._agenda, gpu=False)
        self._share_work()
        if searches := self._manifest.of(Search):
            from raysweep.sweep.searching import Searches  # Optuna is slow to import

            queue = Searches(self._store, self._plan, searches, self._progress)
            self._progress.expect(queue.left)
            self._train(queue, gpu=True)
        while trials := self._next_stage() or self._once_audited():
            self._add(trials, self._later)
            self._train(self._agenda, gpu=True)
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
        extend_plan(self._plan, self._store, attempted=self._ended)
        if added := [trial for trial in self._manifest.of(Trial) if trial.trial_id not in self._expected]:
            self._expected.update(trial.trial_id for trial in added)
            self._manifest.save(self._store)
            self._later = foresee(self._plan, Store(as_it_is_now(self._files)), self._progress)
            self._progress.expect(len(added) - len(self._having("trial", added)))
        return [trial for trial in self._manifest.of(Trial) if trial.trial_id not in self._begun]

    def _add_next(self) -> None:
        while trials := self._next_stage():  # those that are done already may settle others
            self._add(trials, self._later)

    def _add(self, trials: Sequence[Trial], later: Sequence[Estimate]) -> None:
        done, foreseen = self._having("trial", trials), dict[str, float]()
        self._begun.update(trial.trial_id for trial in trials)
        self._ended |= done
        for trial_id in self._having("failure", trials) - done:
            self._store.clear_failure(trial_id)
        for card in (card for trial in trials if trial.trial_id in done for card in trial.cards):
            self._audits.begin(card)
        for line in sorted((line for line in later if line.task), key=lambda line: line.training_seconds):
            foreseen[self._task_of(line)] = line.training_seconds
        self._agenda.add([trial for trial in trials if trial.trial_id not in done], foreseen)

    def _train(self, queue: Queue, *, gpu: bool) -> None:
        self._executor.train(self._context, _Watched(queue, self._plan, self._progress), gpu=gpu)

    def _task_of(self, trial: Trial | Estimate) -> str:
        """The space's own, for a fold or an external table."""
        derived = self._manifest.derived.get(trial.task)
        return (derived and derived.parent) or trial.task

    def _having(self, kind: str, trials: Sequence[Trial]) -> set[str]:
        return {part for _, part in self._store.present((kind, trial.trial_id) for trial in trials)}

    def _cpu_seconds(self, trial: Trial) -> float:
        return trial.cost(self._plan).training_seconds

    def _trial_ended(self, trial: Trial, error: str | None) -> None:
        self._ended.add(trial.trial_id)
        if error:
            self._store.record_failure(trial.trial_id, error)
        outcome = trial.outcome(self._store)
        trial.publish(self._store, self._manifest)
        is_done, result = outcome["status"] == "done", f"done in {outcome.get('seconds', 0):.0f} s"
        self._progress.trial_ended(trial.title, result, None if is_done else outcome["error"], trained=trial.trains)
        for card in trial.cards if is_done else ():
            for remark in remarks(card, outcome):
                log.warning(remark.about(card.task))
            self._audits.begin(card)
