"""Generated text: tracing every statement, looks at the methods on more and more visits, and the rows of both."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep._util.columns import COUNT, FLOAT, TEXT, Row, columns
from raysweep._util.ids import chained_id
from raysweep.audit.documents import draw_donor
from raysweep.evidence import tracing
from raysweep.families.base import Scores, Shared
from raysweep.families.costs import PROCESS_BYTES, Cost
from raysweep.jobs.base import LATER, Context, Estimate, Inputs, Job, Plan, Trial
from raysweep.jobs.fit import TRIALS
from raysweep.store.entries import CUSTOM_ATTENTION, TaskEntry
from raysweep.store.manifest import Manifest
from raysweep.store.memory import StoredMemory
from raysweep.store.parts import DERIVED, Store
from raysweep.store.schemas import IDENTITY, JUDGEMENTS, LEADERBOARD
from raysweep.verdict.leaderboard import leaderboard
from raysweep.verdict.looks import Looks, Pool, Wanted
from raysweep.verdict.shares import Drops, by_method
from raysweep.verdict.terms import FIRST_LOOK, RULE

LABEL = "statements"
_OFFSETS = pa.list_(pa.int32())
TRACED = pa.schema(
    [
        *columns(COUNT, "start end"),
        ("status", TEXT),
        *columns(_OFFSETS, "source_starts source_ends"),
        ("citations", pa.list_(TEXT)),
        *columns(FLOAT, "support drop"),
        *columns(_OFFSETS, "citation_starts citation_ends"),
    ]
)
_ROWS = pa.schema([*TRACED, ("document", COUNT)])
STATEMENTS = pa.schema([*IDENTITY, *columns(TEXT, "doc_id group_id"), *_ROWS])
_VISITS = pa.schema({"document": COUNT, "output": TEXT, "is_cut": pa.bool_(), "units": COUNT, "statements": COUNT})
_DROPS = pa.schema([*columns(COUNT, "document label"), ("method", TEXT), *columns(FLOAT, " ".join(Drops._fields))])
_IN_A_TRIAL = 10  # visits
_CHARACTERS_A_TOKEN, _TOKENS_A_UNIT, _USUAL_OUTPUT = 4, 40, 300
_VARIANTS_IN_A_LOOK = 80


class Tracing(Trial):
    """Some visits' statements, each with what it drew on."""

    kind: Literal["tracing"] = "tracing"
    trial_id: str
    audit_id: str
    task: str
    encoder: str
    visits: list[int]

    tables: ClassVar = {}
    verb: ClassVar = "tracing"

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator["Tracing"]:
        return (job for audit in plan.manifest.of(StatementAudit) for job in audit.tracings(plan.manifest))

    @property
    def title(self) -> str:
        return f"{self.task}: {self.encoder}, {self.verb} from visit {self.visits[0] + 1:,}"

    @property
    def trains(self) -> bool:
        return False

    def rows(self, table: str, store: Store, manifest: Manifest) -> None:
        """Its audit has them."""

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        task = plan.manifest.task(self.task)
        model_id = task.imported[self.encoder].model_id
        return {
            model_id: lambda: plan.imported[self.task, model_id].for_workers,
            task.cohort_id: partial(store.table, "cohort", task.cohort_id, "texts"),
        }

    def cost(self, plan: Plan) -> Cost:
        model, visits = plan.manifest.task(self.task).imported[self.encoder], plan.visits[self.task].examples
        source, output = (
            visits[name].iloc[self.visits].str.len() / _CHARACTERS_A_TOKEN for name in ("source", "output")
        )
        tokens = self._tokens(source.to_numpy(float), output.astype(float).fillna(_USUAL_OUTPUT).to_numpy()).sum()
        return Cost(tokens * model.facts["token_seconds"], 0, 2 * PROCESS_BYTES + 6 * model.parameters, 0)

    def _tokens(self, source: np.ndarray, output: np.ndarray) -> np.ndarray:
        return (1 + source / _TOKENS_A_UNIT) * (source + 2 * output)

    def run(self, context: Context) -> Iterator[Scores]:
        started, task, model = (
            time.monotonic(),
            context.tasks[self.task],
            context.tasks[self.task].imported[self.encoder],
        )
        writer = Shared.opened(context.fetch(model.model_id)).on(context.device)
        memory = writer.vouching(StoredMemory(context.store.files, model.facts["scores_id"]))
        try:
            record, tables = self._work(tracing.Tracer(writer, memory), context.fetch(task.cohort_id), context)
        finally:
            memory.sync()
        record |= {"seconds": time.monotonic() - started} | context.placement
        context.store.put("trial", self.trial_id, record, **tables)
        yield from ()

    def _work(self, tracer: tracing.Tracer, texts: pa.Table, context: Context) -> tuple[Row, dict[str, pa.Table]]:
        from raysweep.models.custom.protocol import ModelError

        rows, visits = [], []
        for document, visit in zip(self.visits, texts.take(self.visits).to_pylist(), strict=True):
            try:
                written, has_ended = (None, True) if visit["output"] else tracer.writer.write(visit["source"])
                pair = tracing.Pair(visit["source"], visit["output"] or written or "", visit["citations"])
                rows += [row | {"document": document} for row in tracer.rows(pair)]
            except ModelError as error:
                raise ModelError(f"in visit {document + 1:,} of those that are audited, {error}") from None
            sizes = {"units": len(pair.units), "statements": len(pair.statements)}
            visits.append({"document": document, "output": written, "is_cut": not has_ended} | sizes)
        return {}, {"rows": pa.Table.from_pylist(rows, _ROWS), "visits": pa.Table.from_pylist(visits, _VISITS)}


class StatementLook(Tracing):
    """Each method's drops on a few statements of some visits."""

    kind: Literal["statement_look"] = "statement_look"  # type: ignore[assignment]
    traced: list[str]
    """Each visit's `Tracing`, which has its output if that was written here."""
    stopped: list[str]
    seed: int

    verb: ClassVar = "testing methods"

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator["Tracing"]:
        for audit in plan.manifest.of(StatementAudit) if store else ():
            assert store
            yield from audit.looks(store, plan.manifest)[0]

    @classmethod
    def foreseen(cls, plan: Plan) -> Iterator[Estimate]:
        begun = {look.audit_id for look in plan.manifest.of(cls)}
        for audit in (audit for audit in plan.manifest.of(StatementAudit) if audit.settings and audit.id not in begun):
            visits = range(min(plan.manifest.task(audit.task).test_documents, audit.settings["cap"] or 2 * FIRST_LOOK))
            look = cls(trial_id=LATER, visits=[*visits], traced=[], stopped=[], seed=0, **audit.whose)
            yield Estimate(LATER, look.title, look.cost(plan), "to score")

    def _tokens(self, source: np.ndarray, output: np.ndarray) -> np.ndarray:
        return _VARIANTS_IN_A_LOOK * (0.6 * source + 2 * _TOKENS_A_UNIT)

    def _work(self, tracer: tracing.Tracer, texts: pa.Table, context: Context) -> tuple[Row, dict[str, pa.Table]]:
        store, rows = context.store, list[Row]()
        patients = _patients(store, context.tasks[self.task])
        for document, visit, part in zip(self.visits, texts.take(self.visits).to_pylist(), self.traced, strict=True):
            written = store.table("trial", part, "visits").to_pandas().set_index("document")["output"]
            pair = tracing.Pair(visit["source"], visit["output"] or written[document], visit["citations"])
            donor = draw_donor(patients, document, self.seed)
            other = None if donor is None else texts["source"][donor].as_py()
            drops = tracer.drops(pair, other, self.stopped, np.random.default_rng([self.seed, document]))
            rows += [row | {"document": document, "label": 0} for row in drops]
        return {DERIVED: self.traced}, {"rows": pa.Table.from_pylist(rows, _DROPS)}


class StatementAudit(Job):
    """One model on one table. Its id is the `trial_id` of its rows."""

    kind: Literal["statements"] = "statements"
    audit_id: str
    task: str
    encoder: str
    settings: dict[str, Any]
    """Of its looks. It is empty if there are none."""

    tables: ClassVar = {"statements": STATEMENTS, "trials": TRIALS}

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Self]:
        audit = plan.space.audit
        settings = {"seed": audit.seed, "cap": audit.cap, "margin": plan.space.margins.faithful}
        for task in plan.manifest.generated.values():
            for encoder, model in task.imported.items():
                asked = {"visits": task.cohort_id, "written": task.writes and model.facts["max_new_tokens"]}
                audit_id = chained_id("statements", tracing.REVISION, model.model_id, asked)
                looks = settings if "erasure" in audit.analyses else {}
                yield cls(audit_id=audit_id, task=task.name, encoder=encoder, settings=looks)

    @property
    def id(self) -> str:
        return self.audit_id

    @property
    def title(self) -> str:
        return f"{self.task}: {self.encoder}"

    @property
    def whose(self) -> dict[str, Any]:
        return self.model_dump(include={"audit_id", "task", "encoder"})

    def tracings(self, manifest: Manifest) -> list[Tracing]:
        shards = _in_trials(np.arange(manifest.task(self.task).test_documents))
        ids = (chained_id("tracing", 1, self.id, {"visits": visits}) for visits in shards)
        return [Tracing(trial_id=own, visits=visits, **self.whose) for own, visits in zip(ids, shards, strict=True)]

    def traced(self, name: str, store: Store, manifest: Manifest) -> pa.Table:
        """The `rows` or the `visits` of its finished tracings."""
        done = (store.table("trial", job.id, name) for job in self.tracings(manifest) if job.is_done(store))
        return pa.concat_tables([(_ROWS if name == "rows" else _VISITS).empty_table(), *done])

    def looks(self, store: Store, manifest: Manifest) -> tuple[list[StatementLook], Looks | None]:
        """All that are settled so far; and once they have ended, their outcome."""
        tracings, jobs = self.tracings(manifest), list[StatementLook]()
        if not (self.settings and all(job.is_done(store) for job in tracings)):
            return jobs, None
        visits, pool = self._pool(store, manifest)
        records = [_DROPS.empty_table().to_pandas()]
        while len(visits):
            numbered = pd.concat(records).assign(document=lambda rows: np.searchsorted(visits, rows["document"]))
            looks = Looks(pool, by_method(numbered, len(visits)).get(0, {}), self.settings["margin"])
            try:
                looks.board  # noqa: B018
                return jobs, looks
            except Wanted as wanted:
                jobs += (
                    latest := [
                        self._look(some, wanted.stopped, tracings) for some in _in_trials(visits[wanted.documents])
                    ]
                )
            if not all(job.is_done(store) for job in latest):
                break
            records += [store.table("trial", job.id, "rows").to_pandas() for job in latest]
        return jobs, None

    def _pool(self, store: Store, manifest: Manifest) -> tuple[np.ndarray, Pool]:
        """The visits that have a statement, and units to choose among. Each is one document of the pool."""
        task, traced = manifest.task(self.task), self.traced("rows", store, manifest).to_pandas()
        visits = self.traced("visits", store, manifest).to_pandas().query("units > 1 and statements > 0")["document"]
        is_cited = visits.isin(traced.loc[traced["citations"].map(len) > 0, "document"]).to_numpy()
        return visits.to_numpy(), Pool(
            patients=_patients(store, task)[visits],
            positive=np.ones(len(visits), bool),
            test_documents=len(visits),
            seed=self.settings["seed"],
            cap=self.settings["cap"],
            covered={tracing.CITED: is_cited} if is_cited.any() else {},
            has_classes=False,
        )

    def _look(self, visits: list[int], stopped: Sequence[str], tracings: Sequence[Tracing]) -> StatementLook:
        asked: dict[str, Any] = {"visits": visits, "stopped": stopped, "seed": self.settings["seed"]}
        traced = [tracings[visit // _IN_A_TRIAL].id for visit in visits]
        return StatementLook(
            trial_id=chained_id("statement look", 1, self.id, asked), traced=traced, **asked, **self.whose
        )

    def who(self, manifest: Manifest) -> dict[str, Any]:
        ids, synthetic = dict.fromkeys(("trial_id", "config_id"), self.id), manifest.task(self.task).synthetic
        return self.whose | ids | {"attention": CUSTOM_ATTENTION, "seed": 0, "synthetic": synthetic}

    def outcome(self, store: Store, manifest: Manifest) -> Mapping[str, Any]:
        """Its `status`, `error` and `seconds`, from those of its trials."""
        own = [job.outcome(store) for job in manifest.of(Tracing) if job.audit_id == self.id]
        worst = min(own, key=lambda outcome: ("failed", "unfinished", "done").index(outcome["status"]))
        return worst | {"seconds": sum(outcome.get("seconds", 0) for outcome in own)}

    def rows(self, table: str, store: Store, manifest: Manifest) -> pa.Table:
        who, cohort_id = self.who(manifest), manifest.task(self.task).cohort_id
        if table == "trials":
            return pa.Table.from_pylist([{**self.outcome(store, manifest), **who, "cohort_id": cohort_id}], TRIALS)
        rows = self.traced("rows", store, manifest)
        ids = store.table("cohort", cohort_id, "test", ["doc_id", "group_id"]).take(rows["document"]).to_pylist()
        return pa.Table.from_pylist(
            [who | own | row for own, row in zip(ids, rows.to_pylist(), strict=True)], STATEMENTS
        )

    def publish(self, store: Store, manifest: Manifest) -> None:
        super().publish(store, manifest)
        rows = None
        if looks := self.looks(store, manifest)[1]:
            sources = self.settings | {"trial_id": self.id, "name": self.encoder}
            manifest.leaderboards[self.id] = part = chained_id("leaderboard", RULE, self.id, sources)
            shared = self.who(manifest) | {"label": LABEL, "cross_fitted": False}
            board = pa.Table.from_pylist([shared | row for row in leaderboard(looks)], LEADERBOARD)
            store.put("leaderboard", part, sources, rows=board)
            rows = JUDGEMENTS["leaderboard"].rows(store, part)
        store.publish("leaderboard", self.id, rows)


def _patients(store: Store, task: TaskEntry) -> np.ndarray:
    return np.unique(store.table("cohort", task.cohort_id, "test")["group_id"].to_pylist(), return_inverse=True)[1]


def _in_trials(visits: np.ndarray) -> list[list[int]]:
    return [visits[start : start + _IN_A_TRIAL].tolist() for start in range(0, len(visits), _IN_A_TRIAL)]
