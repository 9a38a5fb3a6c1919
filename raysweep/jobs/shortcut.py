"""A classifier trained on documents with a planted rule, and how well each method then finds the rule's words."""

import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa

from raysweep._util.columns import COUNT, FLAG, FLOAT, TEXT, columns
from raysweep._util.ids import chained_id
from raysweep.arrays.planting import LEAST_UNITS, Planted, planted
from raysweep.audit.calibration import Lines
from raysweep.audit.explain import Target, explain
from raysweep.audit.measures import ranking
from raysweep.audit.methods import METHODS
from raysweep.cards.card import Card
from raysweep.families import FAMILIES
from raysweep.families.base import Scores
from raysweep.families.cards import DescribedCard, trainer_of
from raysweep.families.costs import Cost
from raysweep.findings import Finding
from raysweep.jobs.base import Context, Estimate, Inputs, Plan, Trial
from raysweep.jobs.retraining import Tests, explaining_seconds, labels_in_turn, method_settings, refit_seconds
from raysweep.models.capabilities import Capability, Model
from raysweep.space.sections import Shortcuts
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.store.schemas import IDENTITY
from raysweep.verdict.bootstrap import Bootstrap, interval
from raysweep.verdict.terms import LEARNT

SHORTCUTS = pa.schema(
    [
        *IDENTITY,
        *columns(TEXT, "planted_id label kind method"),
        ("learnt", FLAG),
        *columns(FLOAT, "precision low high chance accuracy"),
        ("patients", COUNT),
        *columns(TEXT, "reason status error"),
        ("seconds", FLOAT),
        *columns(TEXT, "device node"),
    ]
)

_REVISION = 1


class Shortcut(Trial):
    kind: Literal["shortcut"] = "shortcut"
    trial_id: str
    original: DescribedCard
    audit: dict[str, Any]
    """The keys of `audit` that the methods read."""
    label: int | None
    """The one to test, if it is not the commonest."""
    rule: str
    share: float
    gap: int
    methods: list[str]

    tables: ClassVar = {"shortcuts": SHORTCUTS}

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Trial]:
        return Tests(plan, "shortcuts", cls.following).planned()

    @classmethod
    def foreseen(cls, plan: Plan) -> Iterator[Estimate]:
        return Tests(plan, "shortcuts", cls.following).foreseen()

    @classmethod
    def warnings(cls, plan: Plan) -> Iterator[Finding]:
        return Tests(plan, "shortcuts", cls.following).warnings()

    @classmethod
    def following(cls, plan: Plan, original: Card, label: int | None) -> Iterator[Self]:
        asked, audit = plan.space.shortcuts or Shortcuts(), plan.workload(original).audit
        deletes = audit.slow_leave_one_out or Capability.DELETE_CHEAPLY in original.capabilities
        able = (name for name, method in METHODS.items() if method.needs in original.capabilities)
        methods = [name for name in able if name != "loo" or deletes]
        settings = method_settings(methods, audit.model_dump()) | {"sample": audit.sample}
        keys: dict[str, Any] = {"share": asked.share, "gap": asked.gap, "audit": settings, "label": label}
        revisions = {"methods": {name: METHODS[name].revision for name in methods}}
        for rule in asked.kinds:
            trial_id = chained_id("shortcut", _REVISION, original.trial_id, keys | revisions | {"kind": rule})
            yield cls(trial_id=trial_id, original=original, rule=rule, methods=methods, **keys)

    @property
    def task(self) -> str:
        return self.original.task

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        return plan.inputs(self.original, store)

    @property
    def title(self) -> str:
        return f"{self.original.title}, planted {self.rule}"

    def cost(self, plan: Plan) -> Cost:
        examples = sum(plan.workload(self.original).examples.values())
        sampled = min(self.audit["sample"], plan.manifest.task(self.task).test_documents) / examples
        explaining = sampled * sum(explaining_seconds(plan, self.original, name, self.audit) for name in self.methods)
        seconds = refit_seconds(plan, self.original) + explaining
        return replace(plan.cost(self.original), training_seconds=seconds, audit_seconds=0, disk=0)

    def run(self, context: Context) -> Iterator[Scores]:
        from raysweep.models.devices import TokenCap

        started, original, env = time.monotonic(), self.original, context.env(self.original)
        labels = labels_in_turn(env.corpus, self.label)[: 2 if env.task.exclusive else 1].tolist()
        data = planted(env.corpus, self.rule, tuple(labels), share=self.share, gap=self.gap, seed=self.audit["seed"])
        if any(len(set(data.corpus.labels[data.rows(split), labels[0]])) < 2 for split in ("validation", "test")):
            raise ValueError(f"too few validation or test documents have the {LEAST_UNITS} units that planting needs")
        model = yield from trainer_of(original).refit(original, env, data.corpus, self.trial_id)
        cap = TokenCap(FAMILIES[original.family].token_cap(original, env))
        accuracy, found = cap.run(partial(self._measure, model, data, labels[0]))
        record = {"label": labels[0], "accuracy": accuracy, "seconds": time.monotonic() - started}
        context.store.put("trial", self.trial_id, self.model_dump() | record | context.placement, precision=found)

    def _measure(self, model: Model, data: Planted, label: int, token_cap: int) -> tuple[float, pa.Table]:
        """The accuracy and, if the rule is learnt, each sampled document's precision by each method."""
        corpus, test, seed = data.corpus, data.rows("test"), self.audit["seed"]
        lines = Lines.of_model(model, label, corpus, data.rows("validation"), token_cap)
        right, already = (
            lines.flags(model.link.log_odds(model.corpus_logits(seen, test, token_cap))[:, label])
            == corpus.labels[test, label]
            for seen in (corpus, data.undone)
        )
        # The planted words are the reason only where they turn the prediction. A model may ignore one class's word.
        sample = np.random.default_rng(seed).permutation(test[right & ~already])[: self.audit["sample"]]
        rows, explained = (
            [],
            explain(model, corpus, sample, [Target(label, lines, self.methods)], self.audit, token_cap),
        )
        for one in explained if right.mean() >= LEARNT else ():
            reasons, rng = data.reasons[one.row], partial(np.random.default_rng, [seed, one.row, 1])
            top = {name: ranking(one.support(name), rng())[: len(reasons)] for name in one.scores}
            row = {"document": np.searchsorted(corpus.rows("test"), one.row)}
            row["chance"] = len(reasons) / corpus.lengths[one.row]
            rows.append(row | {name: np.isin(places, reasons).mean() for name, places in top.items()})
        schema = pa.schema([("document", COUNT), *columns(FLOAT, " ".join(["chance", *self.methods]))])
        return float(right.mean()), pa.Table.from_pylist(rows, schema).sort_by("document")

    def rows(self, table: str, store: Store, manifest: Manifest) -> pa.Table:
        task, outcome = manifest.task(self.task), self.outcome(store)
        shared = outcome | self.original.who(task) | {"planted_id": self.trial_id, "kind": self.rule}
        figures: Mapping[str, Any] = {}
        if outcome["status"] == "done":
            shared |= {"label": task.labels[outcome["label"]], "learnt": outcome["accuracy"] >= LEARNT}
            if shared["learnt"]:
                figures = self._precisions(store, task.cohort_id)
            else:
                shared["reason"] = (
                    f"The model has not learnt the rule: it is right on {outcome['accuracy']:.1%} of planted test "
                    f"examples, and needs {LEARNT:.0%}. So no method has a score."
                )
        rows = [shared | {"method": name} | figures.get(name, {}) for name in self.methods]
        return pa.Table.from_pylist(rows, SHORTCUTS)

    def _precisions(self, store: Store, cohort_id: str) -> dict[str, dict[str, Any]]:
        if not len(found := store.table("trial", self.trial_id, "precision")):
            return {}
        patients = np.array(store.table("cohort", cohort_id, "test")["group_id"].take(found["document"]).to_pylist())
        bootstrap = Bootstrap(patients, 1, np.random.default_rng(self.audit["seed"]))
        shared = {"chance": found["chance"].to_numpy().mean(), "patients": len(set(patients))}
        means = {name: bootstrap.mean(found[name].to_numpy()[None], np.ones((1, len(found)))) for name in self.methods}
        return {
            name: shared | dict(zip(("precision", "low", "high"), interval(mean) or (), strict=False))
            for name, mean in means.items()
        }
