"""How many of a checkpoint's flagged test patients get evidence. It follows the looks, whose advice it needs."""

import time
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa

from raysweep._util.columns import COUNT, FLOAT, TEXT, Row, columns
from raysweep._util.ids import chained_id
from raysweep.cards import risks
from raysweep.evidence import rule
from raysweep.evidence.finder import Finder, Question
from raysweep.families.applied import Applied
from raysweep.families.base import Scores
from raysweep.families.cards import DescribedCard, without_analyses
from raysweep.families.costs import ERASURE_PASSES, Cost
from raysweep.jobs.base import LATER, Context, Estimate, Inputs, Plan, Trial
from raysweep.jobs.fit import Fit
from raysweep.jobs.looks import Examination
from raysweep.store.manifest import Manifest
from raysweep.store.parts import DERIVED, Store
from raysweep.store.schemas import IDENTITY
from raysweep.units import FORMS

_FOUND = pa.schema(
    [
        *columns(TEXT, "doc_id group_id label status code reason method unit"),
        *columns(pa.list_(pa.int32()), "starts ends"),
        ("variables", pa.list_(TEXT)),
        *columns(FLOAT, "risk risk_without undone"),
        *columns(COUNT, "size calls document"),
    ]
)
EVIDENCE = pa.schema([*IDENTITY, *_FOUND])
_USUAL_CALLS = 40


class EvidenceAudit(Trial):
    kind: Literal["evidence"] = "evidence"
    trial_id: str
    card: DescribedCard
    members: list[DescribedCard]
    """Its folds, or else itself."""
    methods: dict[int, str | None]
    """By label: the one that is advised for flagged patients."""
    settings: dict[str, Any]
    """The methods'."""
    sample: int
    tokens: str

    tables: ClassVar = {"evidence": EVIDENCE}

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Self]:
        for job in (job for job in cls._wanted(plan) if job.trial_id not in plan.manifest.jobs):
            if store and (methods := job._methods(store, plan.manifest)) is not None:
                yield job.model_copy(update={"methods": methods})

    def _methods(self, store: Store, manifest: Manifest) -> dict[int, str | None] | None:
        """For each label that there is anything to explain in, once the looks have ended."""
        if self.is_done(store):
            return {int(label): method for label, method in self.record(store)["methods"].items()}
        (card,) = manifest.jobs[self.card.trial_id].cards
        if not store.has("drops", card.analyses["drops"].closing_part):
            return None
        finished = Examination(card, store, manifest).finished()
        advice = {label: looks.board.advice for label, looks in finished.items() if not looks.obstacle}
        return {label: its.method if "positive" in its.holds_for else None for label, its in advice.items()}

    @classmethod
    def foreseen(cls, plan: Plan) -> Iterator[Estimate]:
        waiting = (job for job in cls._wanted(plan) if job.trial_id not in plan.manifest.jobs)
        return (Estimate(LATER, job.title, job.cost(plan), "to score") for job in waiting)

    @classmethod
    def _wanted(cls, plan: Plan) -> Iterator[Self]:
        for card in (fit.card for fit in plan.manifest.of(Fit) if "drops" in fit.card.analyses):
            looks, audit = card.analyses["drops"], card.audit(plan.manifest.task(card.task), plan.space)
            is_shown = not (card.internal or card.units.evidence_by or card.attention == "uniform")
            sample = audit.evidence_patients
            if sample and is_shown and "max_calls" not in looks.settings:
                yield cls(
                    trial_id=chained_id("evidence", rule.REVISION, looks.analysis_id, {"sample": sample}),
                    card=without_analyses(card),
                    members=[*map(without_analyses, risks.members_of(card, plan.manifest))],
                    methods={},
                    settings=looks.settings,
                    sample=sample,
                    tokens=plan.space.notes.tokens,
                )

    @property
    def task(self) -> str:
        return self.card.task

    @property
    def title(self) -> str:
        return f"{self.card.title}, evidence"

    @property
    def owner(self) -> str:
        return self.card.trial_id

    @property
    def trains(self) -> bool:
        return False

    def cost(self, plan: Plan) -> Cost:
        """As a share of its checkpoint's audit."""
        card = plan.manifest.jobs[self.members[0].trial_id].cards[0]
        cost, work = plan.cost(card), plan.workload(card)
        audited = work.sampled * work.task.test_documents * 2 * ERASURE_PASSES
        seconds = cost.audit_seconds * self.sample * work.labels_sampled * _USUAL_CALLS / audited
        return replace(cost, training_seconds=seconds, audit_seconds=0, disk=0, calls=0, tokens=0, epochs=1)

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        return {name: load for member in self.members for name, load in plan.inputs(member, store).items()}

    def run(self, context: Context) -> Iterator[Scores]:
        started, rows, first = time.monotonic(), list[Row](), 0
        for member in self.members if self.methods else ():
            env = context.env(member)
            where = env.device, env.token_cap, env.gpu_share, env.cache
            applied = Applied(member, env.store, env.task, self.tokens, env.given, context.divide(member), *where)
            try:
                rows += [row | {"document": first + row["document"]} for row in self._of_one(applied, context)]
            finally:
                applied.keep_answers()
            first += context.tasks[member.task].test_documents
        record = {"methods": self.methods, "seconds": time.monotonic() - started} | context.placement
        record[DERIVED] = [member.trial_id for member in self.members]
        context.store.put("trial", self.trial_id, record, rows=pa.Table.from_pylist(rows, _FOUND))
        yield from ()

    def _of_one(self, applied: Applied, context: Context) -> Iterator[Row]:
        finder, scored = Finder.of(applied, self.settings), risks.held_out(applied.card, context.store, context.tasks)
        test, flags = finder.test_set, scored.calibration.positive
        # The order of the looks, and of the report's sample.
        order = np.random.default_rng(self.settings["seed"]).permutation(applied.task.test_documents)
        for label, method in self.methods.items():
            flagged = finder.patients.iloc[order[flags[order, label]]].drop_duplicates()
            for document, patient in flagged.iloc[: -(-self.sample // len(self.members))].items():
                inputs = FORMS[applied.task.form].inputs(test.taken(np.array([document])))
                ((evidence, undone),) = finder.find(
                    inputs, [Question(label, scored.lines[document, label], method, patient)]
                )
                spans = {"starts": [start for start, _ in evidence.spans], "ends": [end for _, end in evidence.spans]}
                who = {"doc_id": test.examples["doc_id"].iloc[document], "group_id": patient, "document": document}
                yield vars(evidence) | spans | who | {"undone": undone}

    def rows(self, table: str, store: Store, manifest: Manifest) -> pa.Table | None:
        if not self.is_done(store):
            return None
        who = self.card.who(manifest.task(self.task))
        return pa.Table.from_pylist(
            [row | who for row in store.table("trial", self.trial_id, "rows").to_pylist()], EVIDENCE
        )
