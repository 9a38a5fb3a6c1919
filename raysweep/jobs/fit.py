"""A classifier: trained or only scored, and then audited; and its views, in other units, tables or folds."""

import json
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, cast

import numpy as np
import pyarrow as pa

from raysweep._util.arrays import predictive_scores
from raysweep._util.columns import COUNT, FLOAT, TEXT, columns
from raysweep._util.ids import chained_id
from raysweep.audit.analyses import ANALYSES
from raysweep.cards import risks
from raysweep.cards.card import Card
from raysweep.families import FAMILIES
from raysweep.families.base import Env, Scores
from raysweep.families.calls import check_budget
from raysweep.families.cards import DescribedCard, Loaded, new_card, recipes, trainer_of, with_analyses
from raysweep.families.costs import Cost
from raysweep.families.pooled import Pooled
from raysweep.jobs.base import Context, Estimate, Inputs, Plan, Trial
from raysweep.store.entries import TaskEntry
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Arrays, Store
from raysweep.store.schemas import (
    DROPS,
    EXPLANATIONS,
    EXTERNAL_INSTANCES,
    FOLD,
    IDENTITY,
    INSTANCES,
    LABEL_INSTANCES,
    TABLE,
)
from raysweep.verdict.bootstrap import Bootstrap, interval, macro

if TYPE_CHECKING:
    from raysweep.models.fitting import Fit as Trainer

_SCORES = "roc_auc pr_auc brier"
TRIALS = pa.schema(
    [
        *IDENTITY,
        *columns(TEXT, "cohort_id status error"),
        *columns(FLOAT, f"{_SCORES} validation_roc_auc"),
        ("best_epoch", COUNT),
        ("seconds", FLOAT),
        *columns(TEXT, "device node settings"),
        FOLD,
    ]
)
EXTERNAL = pa.schema(
    [
        *IDENTITY,
        TABLE,
        *columns(FLOAT, f"{_SCORES} unknown_share"),
        *columns(COUNT, "examples shared_patients shared_texts"),
        *columns(TEXT, "cohort_id status error"),
    ]
)
FOLDS = pa.schema(
    [
        *IDENTITY,
        *columns(FLOAT, f"{_SCORES} low high validation_roc_auc"),
        ("folds", COUNT),
        ("fold_trial_ids", pa.list_(TEXT)),
    ]
)
_ORDINARY = {
    "instances": INSTANCES,
    "label_instances": LABEL_INSTANCES,
    "explanations": EXPLANATIONS,
    "drops": DROPS,
    "trials": TRIALS,
}
_OF_EXTERNAL, _OF_FOLDS = (
    {"external": EXTERNAL, "external_instances": EXTERNAL_INSTANCES},
    {"cross_validation": FOLDS, "drops": DROPS},
)


def with_views(plan: Plan, cards: Sequence[Card]) -> list[Card]:
    """The cards, then each in its other units, then all of those on each external table."""
    internal = [*cards, *(_in_units(plan, card, by) for card in cards for by in card.also_by)]
    tables = [task for task in plan.manifest.derived.values() if task.table]
    return internal + [
        _on_table(plan, card, task) for card in internal for task in tables if task.models_of == card.task
    ]


def _derived(card: Card, how: str, settings: dict[str, Any], **changes: Any) -> Card:
    ids = {name: chained_id(how, 1, getattr(card, name), settings) for name in ("trial_id", "config_id")}
    return card.model_copy(update=ids | changes | {"source_id": card.weights_id})


def _in_units(plan: Plan, card: Card, by: str) -> Card:
    return with_analyses(_derived(card, f"by {by}", {}, by=by), plan.manifest.task(card.task), plan.space)


def _on_table(plan: Plan, card: Card, task: TaskEntry) -> Card:
    imported, who = task.imported.get(card.encoder), card.who(plan.manifest.task(card.task))
    data = {"tokens": task.inputs_id, "pieces": imported and imported.pieces_id}
    view = _derived(
        card, "external", data, task=task.name, imported=imported, internal=(who["trial_id"], who["config_id"])
    )
    return with_analyses(view, task, plan.space)


def of_all_folds(plan: Plan, store: Store | None) -> Iterator[Card]:
    """For each model that every fold has finished."""
    alike: dict[tuple[Any, ...], dict[int, Card]] = {}
    for card in plan.manifest.cards:
        if (task := plan.manifest.task(card.task)).fold is not None:
            alike.setdefault((task.parent, card.encoder, card.attention, card.by, card.seed), {})[task.fold] = card
    for (name, *_), by_fold in alike.items():
        task, members = plan.manifest.task(name), [by_fold[fold] for fold in sorted(by_fold)]
        if len(members) == task.folds and all(member.is_done(store) for member in members):
            yield _joined(plan, task, members)


def _joined(plan: Plan, task: TaskEntry, members: list[Card]) -> Card:
    def joint(kind: str, ids: list[Any]) -> str:
        return chained_id(f"{kind} of folds", 1, None, {"ids": ids})

    first, analyses = members[0], {}
    for name, analysis in first.analyses.items():
        folds = [member.analyses[name] for member in members]
        analysis_id, sizes = joint(name, [fold.analysis_id for fold in folds]), {"documents": task.test_documents}
        analyses[name] = analysis.model_copy(update={"analysis_id": analysis_id, "folds": folds} | sizes)
    changes = {
        "trial_id": joint("trial", [member.trial_id for member in members]),
        "config_id": first.who(plan.manifest.task(first.task))["config_id"],
        "source_id": first.source_id and joint("trial", [member.source_id for member in members]),
        "members": [member.trial_id for member in members],
        "imported": task.imported.get(first.encoder),
    }
    joined = with_analyses(first.model_copy(update=changes | {"task": task.name}), task, plan.space)
    in_looks = {name: entry for name, entry in joined.analyses.items() if ANALYSES[name].in_looks}
    return joined.model_copy(update={"analyses": analyses | in_looks})


class Fit(Trial):
    kind: Literal["fit"] = "fit"
    card: DescribedCard
    tables: ClassVar = _ORDINARY | _OF_EXTERNAL | _OF_FOLDS

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Self]:
        cards = [
            new_card(family, task, plan.space, recipe, seed)
            for task in plan.manifest.modelled
            for family, recipe in recipes(task, plan.space)
            for seed in recipe.seeds
            if not recipe.search
        ]
        for card in cards:
            _check_calls(plan, card)
        yield from (cls(card=card) for card in with_views(plan, cards))
        yield from (cls(card=card) for card in of_all_folds(plan, store))

    @property
    def trial_id(self) -> str:
        return self.card.trial_id

    @property
    def task(self) -> str:
        return self.card.task

    @property
    def title(self) -> str:
        return self.card.title

    @property
    def cards(self) -> list[Card]:
        return [self.card]

    @property
    def trains(self) -> bool:
        return self.card.trains and not (self.card.source_id or self.card.members)

    @property
    def is_preliminary(self) -> bool:
        return self.card.is_reference

    @property
    def follows(self) -> str | None:
        return self.card.source_id

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        return plan.inputs(self.card, store)

    def cost(self, plan: Plan) -> Cost:
        return plan.cost(self.card)

    def estimates(self, plan: Plan, store: Store | None) -> Iterator[Estimate]:
        for line in () if self.card.members else super().estimates(plan, store):
            yield replace(line, state="to audit") if self.card.source_id and line.state != "done" else line

    def run(self, context: Context) -> Iterator[Scores]:
        card, store, started = self.card, context.store, time.monotonic()
        if card.members:
            self._join_folds(store, context.tasks[card.task])
            return
        env = context.env(card)
        if self.trains:
            fitted = yield from trainer_of(card).fit(card, env)
            loaded, record, arrays = Loaded.of(card, env, fitted.model), fitted.record, fitted.arrays
        else:
            record, arrays, loaded = self._inherited(store), {}, Loaded.of(card, env)
        logits = logits_of(card, env, loaded)
        record = FAMILIES[card.family].measured(card, env, loaded.model) | context.placement | record
        record.setdefault("seconds", time.monotonic() - started)
        self._put(store, env.task, loaded.model.link(logits["test"]), record, **arrays)
        store.put("logits", self.trial_id, {}, logits=logits)

    def _inherited(self, store: Store) -> dict[str, Any]:
        if not self.card.trains:
            return {}
        if not store.has("trial", self.card.weights_id):
            raise ValueError("its model has not been trained")
        source = store.record("trial", self.card.weights_id)
        return {name: source[name] for name in source.keys() & {"validation_roc_auc", "best_epoch"}}

    def _join_folds(self, store: Store, task: TaskEntry) -> None:
        """Its audits are the folds' own."""
        records = [store.record("trial", member) for member in self.card.members]
        tables = (store.table("trial", member, "predictions") for member in self.card.members)
        record = {"validation_roc_auc": np.mean([fold["validation_roc_auc"] for fold in records]), "seconds": 0}
        predictions = np.array(pa.concat_tables(tables)["predictions"].to_pylist())
        self._put(store, task, predictions, record | {"history": records[0].get("history", [])})

    def _put(
        self, store: Store, task: TaskEntry, predictions: np.ndarray, record: dict[str, Any], **arrays: Arrays
    ) -> None:
        scores = predictive_scores(risks.test_labels(store, task), predictions)
        record = self.card.model_dump(exclude={"analyses"}) | record | scores
        store.put("trial", self.trial_id, record, predictions=pa.table({"predictions": predictions.tolist()}), **arrays)

    def table_names(self) -> Collection[str]:
        return _OF_FOLDS if self.card.members else _OF_EXTERNAL if self.card.internal else _ORDINARY

    def rows(self, table: str, store: Store, manifest: Manifest) -> pa.Table | None:
        if table in ("trials", "external", "cross_validation"):
            return pa.Table.from_pylist([self._row(table, store, manifest)], self.tables[table])
        table = table.removeprefix("external_")
        has_rows = {"label_instances": self.card.per_label, "explanations": "explanations" in self.card.analyses}
        if has_rows.get(table, True) and self.is_done(store):
            return getattr(self.card.documents(store, manifest), table)()
        return None

    def _row(self, table: str, store: Store, manifest: Manifest) -> dict[str, Any]:
        card, task = self.card, manifest.task(self.task)
        row = self.outcome(store) | card.who(task) | {"cohort_id": task.cohort_id, "folds": task.folds}
        if table == "trials":
            return row | {"settings": json.dumps(card.settings)}
        if table == "external":
            row |= {f"shared_{kind}": count for kind, count in task.shared.items()} | {"examples": task.test_documents}
            return row | {"unknown_share": card.unknown_share(store, task) if row["status"] == "done" else None}
        if row["status"] == "done":
            row |= self._interval(store, task, manifest.space["audit"]["seed"]) | {"fold_trial_ids": card.members}
        return row

    def _interval(self, store: Store, task: TaskEntry, seed: int) -> dict[str, Any]:
        test = store.table("cohort", task.cohort_id, "test")
        bootstrap = Bootstrap(np.array(test["group_id"].to_pylist()), 1, np.random.default_rng(seed), task.folds)
        predictions = store.table("trial", self.trial_id, "predictions")["predictions"]
        pooled = macro(bootstrap.roc_auc, np.array(test["labels"].to_pylist()), np.array([predictions.to_pylist()]))
        return dict(zip(("low", "high"), (interval(pooled, 0, 1) or ())[1:], strict=False))

    # For a search.

    has_one_score: ClassVar = True

    @property
    def model_name(self) -> str:
        return self.card.model_name

    @property
    def settings(self) -> dict[str, Any]:
        return self.card.settings

    def with_values(self, values: dict[str, Any]) -> Self:
        return type(self)(card=self.card.model_copy(update={"settings": self.settings | values}))

    def trainer(self, context: Context) -> "Trainer":
        return cast(Pooled, FAMILIES[self.card.family]).trainer(self.card, context.env(self.card))


def logits_of(card: Card, env: Env, loaded: Loaded) -> dict[str, np.ndarray]:
    """What its audits will calibrate."""
    validation = env.examples.rows("validation")
    return {
        "validation": loaded.logits(validation if card.reads_validation else validation[:0]),
        "test": loaded.logits(env.examples.rows("test")),
        "validation_labels": env.examples.labels[validation],
    }


def _check_calls(plan: Plan, card: Card) -> None:
    erasure, warnings = card.analyses.get("erasure"), plan.manifest.task(card.task).warnings
    warning = erasure and "max_calls" in erasure.settings and check_budget(card, plan.workload(card))
    if warning and warning not in warnings:
        warnings.append(warning)
