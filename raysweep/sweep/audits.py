"""A sweep's audits: each trained model's shards, and then one look after another."""

from collections import Counter

from raysweep.audit.analyses import ANALYSES
from raysweep.cards.card import Card
from raysweep.families.costs import USUALLY_AUDITED
from raysweep.jobs.audit import Shard
from raysweep.jobs.base import Context, Plan
from raysweep.jobs.looks import Examination
from raysweep.store.parts import Store
from raysweep.sweep.events import Progress
from raysweep.sweep.executors import Executor
from raysweep.sweep.work import IN_AUDIT

_IN_LOOKS = 0.75  # of an audit's cost


class Audits:
    def __init__(self, plan: Plan, store: Store, context: Context, executor: Executor, progress: Progress) -> None:
        self._plan, self._manifest, self._store = plan, plan.manifest, store
        self._context, self._executor, self._progress = context, executor, progress
        self._open_shards: Counter[str] = Counter()
        self._shard_cost: dict[str, float] = {}
        self._examinations: dict[str, Examination] = {}

    def begin(self, card: Card) -> None:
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
            self._start(card, list(shards.values()), 1 - _IN_LOOKS if card.trial_id in self._examinations else 1)
        else:
            self._look_further()

    def _wants_gpu(self, card: Card, analysis: str) -> bool:
        prefers_gpu = card.is_heavy or (ANALYSES[analysis].prefers_gpu and not card.is_reference)
        return self._executor.gpus > 0 and prefers_gpu

    def _start(self, card: Card, shards: list[Shard], share: float) -> None:
        """They are that `share` of the audit's usual cost."""
        cost, pace = share * self._plan.cost(card).audit_seconds, self._progress.pace
        pace.foresee(pace.audits, {card.trial_id: max(cost, pace.audits.left.get(card.trial_id, 0))})
        self._shard_cost[card.trial_id] = cost / len(shards)
        self._open_shards[card.trial_id] += len(shards)
        self._progress.may_look_further = bool(self._examinations)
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
                usual = min(USUALLY_AUDITED, self._manifest.task(examination.card.task).test_documents)
                self._start(examination.card, shards, _IN_LOOKS * sum(len(shard.span) for shard in shards) / usual)
                continue
            del self._examinations[trial_id]
            self._close(trial_id)

    def _shard_ended(self, shard: Shard, error: str | None) -> None:
        trial_id, pace = shard.owner, self._progress.pace
        if error and shard.look:  # or the same look would be asked for again and again
            self._examinations.pop(trial_id, None)
        if error and not self._store.failure(trial_id):  # a worker that died has recorded nothing
            self._store.record_failure(trial_id, IN_AUDIT + error)
        pace.spend(pace.audits, trial_id, self._shard_cost[trial_id])
        self._progress.shard_ended(shard.card.title, error)
        self._open_shards[trial_id] -= 1
        if not self._open_shards[trial_id]:
            self._progress.is_audited(trial_id, None)
            if trial_id not in self._examinations:
                self._close(trial_id)
            elif not shard.look:
                self._manifest.jobs[trial_id].publish(self._store, self._manifest)
            self._look_further()

    def _close(self, trial_id: str) -> None:
        self._progress.pace.audits.left[trial_id] = 0
        self._manifest.jobs[trial_id].publish(self._store, self._manifest)
