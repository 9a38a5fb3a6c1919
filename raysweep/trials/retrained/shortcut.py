"""A classifier trained on documents with a planted rule, and how well each method then finds the rule's words."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from raysweep._util.columns import COUNT, FLAG, FLOAT, TEXT, columns
from raysweep.audit.methods import METHODS
from raysweep.audit.rankings import ranking
from raysweep.audit.scoring import Scorer
from raysweep.models.capabilities import Capability, Model
from raysweep.space.retraining import Shortcuts
from raysweep.store.ids import chained_id
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.store.schemas import IDENTITY
from raysweep.trials.base import Cost, Scores
from raysweep.trials.context import Context, Plan
from raysweep.trials.epochs import placement
from raysweep.trials.retrainable import Retrainable
from raysweep.trials.retrained.base import RetrainedTrial, has_method, method_settings
from raysweep.units.planting import LEAST_UNITS, Planted, planted
from raysweep.verdict.bootstrap import Bootstrap, interval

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

LEARNT = 0.95
"""The least accuracy, on planted test documents, of a model that has learnt the rule."""
_REVISION = 1


class ShortcutTrial(RetrainedTrial):
    kind: str
    share: float
    gap: int
    methods: list[str]

    section: ClassVar = "shortcuts"
    tables: ClassVar = {"shortcuts": SHORTCUTS}

    @classmethod
    def recognises(cls, stored: Mapping[str, Any]) -> bool:
        return "original" in stored and "kind" in stored

    @classmethod
    def section_of(cls, plan: Plan) -> Shortcuts | None:
        return plan.space.shortcuts

    @classmethod
    def following(cls, plan: Plan, original: Retrainable) -> Iterator[Self]:
        asked, audit = (
            plan.space.shortcuts or Shortcuts(),
            original.audit(plan.manifest.task(original.task), plan.space),
        )
        deletes = audit.slow_leave_one_out or Capability.DELETE_CHEAPLY in original.capabilities
        methods = [name for name in METHODS if has_method(original, name) and (name != "loo" or deletes)]
        settings = method_settings(methods, audit.model_dump()) | {"sample": audit.sample}
        for kind in asked.kinds:
            keys: dict[str, Any] = {"kind": kind, "share": asked.share, "gap": asked.gap, "audit": settings}
            keys["label"] = cls.asked_label(plan, original)
            revisions = {"methods": {name: METHODS[name].revision for name in methods}}
            trial_id = chained_id("shortcut", _REVISION, original.trial_id, keys | revisions)
            yield cls(trial_id=trial_id, original=original, methods=methods, **keys)

    @property
    def title(self) -> str:
        return f"{self.original.title}, planted {self.kind}"

    def cost(self, plan: Plan) -> Cost:
        examples = len((plan.cohorts.get(self.task) or plan.examples[self.task]).examples)
        sampled = min(self.audit["sample"], plan.manifest.task(self.task).test_documents) / examples
        explaining = sampled * sum(self.explaining_seconds(plan, name) for name in self.methods)
        seconds = self.original.refit_seconds(plan) + explaining
        return replace(self.original.cost(plan), training_seconds=seconds, audit_seconds=0, disk=0)

    def run(self, context: Context, device: str) -> Iterator[Scores]:
        from raysweep.models.memory import TokenCap

        started, labels = time.monotonic(), self.labels(context)[: 1 + context.tasks[self.task].exclusive].tolist()
        plain, seed = self.original.plain_corpus(context), self.audit["seed"]
        data = planted(plain, self.kind, tuple(labels), share=self.share, gap=self.gap, seed=seed)
        if any(len(set(data.corpus.labels[data.rows(split), labels[0]])) < 2 for split in ("validation", "test")):
            raise ValueError(f"too few validation or test documents have the {LEAST_UNITS} units that planting needs")
        model = yield from self.original.refit(context, device, data.corpus, self.trial_id)
        cap = TokenCap(self.original.token_cap(context))
        accuracy, found = cap.run(partial(self._measure, model, data, labels[0]))
        record = {"label": labels[0], "accuracy": accuracy, "seconds": time.monotonic() - started}
        context.store.put("trial", self.trial_id, self.model_dump() | record | placement(device), precision=found)

    def _measure(self, model: Model, data: Planted, label: int, token_cap: int) -> tuple[float, pa.Table]:
        """The accuracy and, if the rule is learnt, each sampled document's precision by each method."""
        corpus, test, seed = data.corpus, data.rows("test"), self.audit["seed"]
        scorer = Scorer.calibrated(model, label, self.audit, corpus, data.rows("validation"), token_cap)
        right, already = (
            scorer.is_positive(model.corpus_logits(seen, test, token_cap)) == corpus.labels[test, label]
            for seen in (corpus, data.undone)
        )
        # The planted words are the reason only where they turn the prediction. A model may ignore one class's word.
        sample = np.random.default_rng(seed).permutation(test[right & ~already])[: self.audit["sample"]]
        rows = []
        for one in scorer(corpus, sample, self.methods, token_cap) if right.mean() >= LEARNT else ():
            reasons, rng = data.reasons[one.row], partial(np.random.default_rng, [seed, one.row, 1])
            top = {name: ranking(one.support(name), rng())[: len(reasons)] for name in one.scores}
            row = {"document": np.searchsorted(corpus.rows("test"), one.row)}
            row["chance"] = len(reasons) / corpus.lengths[one.row]
            rows.append(row | {name: np.isin(places, reasons).mean() for name, places in top.items()})
        schema = pa.schema([("document", COUNT), *columns(FLOAT, " ".join(["chance", *self.methods]))])
        return float(right.mean()), pa.Table.from_pylist(rows, schema).sort_by("document")

    def rows(self, table: str, store: Store, manifest: Manifest) -> pa.Table:
        task, outcome = manifest.task(self.task), self.outcome(store)
        shared = outcome | self.original.who(task) | {"planted_id": self.trial_id, "kind": self.kind}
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
