"""Remove and retrain: steps that train afresh with a method's top units masked, and the areas under their curves."""

import time
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa

from raysweep._util.columns import COUNT, FLAG, FLOAT, TEXT, Row, columns
from raysweep._util.ids import chained_id
from raysweep.arrays.corpus import Corpus
from raysweep.audit.analyses.drops import CHANCE
from raysweep.audit.calibration import Lines
from raysweep.audit.explain import Target, explain
from raysweep.audit.methods import METHODS
from raysweep.audit.variants import at_random, widened
from raysweep.cards.card import Card
from raysweep.families import FAMILIES
from raysweep.families.base import Scores
from raysweep.families.cards import DescribedCard, Loaded, trainer_of
from raysweep.families.costs import Cost
from raysweep.findings import Finding
from raysweep.jobs.base import Context, Estimate, Inputs, Job, Plan, Trial
from raysweep.jobs.retraining import Tests, explaining_seconds, labels_in_turn, method_settings, refit_seconds
from raysweep.models.capabilities import Model
from raysweep.space.sections import Retrain
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.store.schemas import IDENTITY
from raysweep.verdict.bootstrap import Bootstrap, interval, over_patients, ratio
from raysweep.verdict.leaderboard import CONTROL

LEAST_CARRIED = 0.02
"""In ROC AUC, on average over the steps. A mask that is clearly worth more than this carries the label."""
_LEAST_ROOM = 0.02
_SCORED = "roc_auc", "random_mask_roc_auc", "unmasked_roc_auc"
RETRAIN_STEPS = pa.schema(
    [
        *IDENTITY,
        *columns(TEXT, "step_id label method"),
        ("step", COUNT),
        *columns(FLOAT, " ".join(["masked", *_SCORED])),
        *columns(TEXT, "status error"),
        ("seconds", FLOAT),
        *columns(TEXT, "device node"),
    ]
)

_REVISION = 1
# Streams of random numbers. `chance` is drawn apart from the method `random`, which can so act as a control.
_TIES, _BY_CHANCE, _FOR_THE_CONTROL = range(3)
RETRAIN = pa.schema(
    [
        *columns(TEXT, "config_id task encoder attention"),
        ("synthetic", FLAG),
        *columns(TEXT, "label method"),
        *columns(FLOAT, "area low high carried carried_low carried_high"),
        ("leaks", FLAG),
        *columns(COUNT, "seeds steps"),
        ("curve", pa.list_(FLOAT)),
        ("chance_curve", pa.list_(FLOAT)),
        ("reason", TEXT),
    ]
)


class Curves:
    """Scores are (steps, seeds, documents), and curves are (steps + 1, the bootstrap's resamples)."""

    def __init__(self, bootstrap: Bootstrap, truth: np.ndarray, unmasked: np.ndarray, by_chance: np.ndarray) -> None:
        """`by_chance` ends with every unit masked. The methods' scores stop a step short of that."""
        self._bootstrap, self._truth = bootstrap, truth
        self._chance = self._roc_aucs(np.concatenate([unmasked[None], by_chance]))
        self._room = np.trapezoid(self._chance - self._chance[-1], axis=0) / len(by_chance)

    def _roc_aucs(self, scores: np.ndarray) -> np.ndarray:
        return np.array([self._bootstrap.roc_auc(self._truth, step) for step in scores])

    def against_chance(self, masked: np.ndarray, controls: list[np.ndarray]) -> Row:
        """`controls` are from the same models, on test documents whose masks, if any, can carry nothing.

        The best of them counts: a random mask hides evidence that a poor method leaves, and no mask is unlike training.
        """
        inner = self._roc_aucs(masked)
        curve = np.concatenate([self._chance[:1], inner, self._chance[-1:]])
        row: Row = {"curve": curve[:, 0].tolist(), "chance_curve": self._chance[:, 0].tolist()}
        if not (room := interval(over_patients(self._room))) or room[1] < _LEAST_ROOM:
            return row | {
                "reason": "Under random masks the models are not clearly better than with all masked: no area."
            }
        area = ratio(np.trapezoid(self._chance - curve, axis=0) / (len(curve) - 1), self._room)
        row |= zip(("area", "low", "high"), interval(area) or (), strict=False)
        carried = (inner - np.max([*map(self._roc_aucs, controls)], axis=0)).mean(axis=0)
        row |= zip(("carried", "carried_low", "carried_high"), interval(over_patients(carried)) or (), strict=False)
        if leaks := row["carried_low"] > LEAST_CARRIED:
            row["reason"] = (
                "Its masks carry the label: the retrained models do worse without them. The area is too low."
            )
        return row | {"leaks": leaks}


class RemovalStep(Trial):
    kind: Literal["removal"] = "removal"
    trial_id: str
    original: DescribedCard
    audit: dict[str, Any]
    """The keys of `audit` that the methods read."""
    label: int | None
    """The one to test, if it is not the commonest."""
    method: str
    step: int
    """From 1. The last has every unit masked, so the chain `chance` has it for all."""
    steps: int
    previous_id: str

    tables: ClassVar = {"retrain_steps": RETRAIN_STEPS}

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Trial]:
        return Tests(plan, "retrain", cls.following).planned()

    @classmethod
    def foreseen(cls, plan: Plan) -> Iterator[Estimate]:
        return Tests(plan, "retrain", cls.following).foreseen()

    @classmethod
    def warnings(cls, plan: Plan) -> Iterator[Finding]:
        return Tests(plan, "retrain", cls.following).warnings()

    @classmethod
    def following(cls, plan: Plan, original: Card, label: int | None) -> Iterator[Self]:
        asked = plan.space.retrain or Retrain()
        audit = plan.space.audit.model_dump() | {"slow_leave_one_out": True}
        methods = [name for name in asked.methods if METHODS[name].needs in original.capabilities]
        # A model that has none of the methods asked for has no use for their control.
        if methods == [CONTROL] != asked.methods or not methods:
            return
        for method in (CHANCE, *methods):
            ranked, previous = [] if method == CHANCE else [method], original.trial_id
            for step in range(1, asked.steps + (method == CHANCE)):
                keys: dict[str, Any] = {"method": method, "step": step, "steps": asked.steps}
                keys |= {"audit": method_settings(ranked, audit), "label": label}
                revisions = {"revisions": [METHODS[name].revision for name in ranked]}
                trial_id = chained_id("removal", _REVISION, previous, keys | revisions)
                yield cls(trial_id=trial_id, original=original, previous_id=previous, **keys)
                previous = trial_id

    @property
    def task(self) -> str:
        return self.original.task

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        return plan.inputs(self.original, store)

    @property
    def title(self) -> str:
        return f"{self.original.title}, {self.step / self.steps:.0%} masked by {self.method}"

    @property
    def follows(self) -> str:
        return self.previous_id

    @property
    def _is_blind(self) -> bool:
        return self.method in (CHANCE, CONTROL)

    def cost(self, plan: Plan) -> Cost:
        explained = 0 if self._is_blind else (self.step == 1) + (self.step < self.steps - 1)
        seconds = refit_seconds(plan, self.original)
        seconds += explained * explaining_seconds(plan, self.original, self.method, self.audit) if explained else 0
        return replace(plan.cost(self.original), training_seconds=seconds, audit_seconds=0, disk=1e5)

    def run(self, context: Context) -> Iterator[Scores]:
        from sklearn.metrics import roc_auc_score

        from raysweep.models.devices import TokenCap

        started, store, original, env = time.monotonic(), context.store, self.original, context.env(self.original)
        if not store.has("trial", self.previous_id):
            raise ValueError("the trial before it in its chain has not finished")
        plain, label = env.corpus, int(labels_in_turn(env.corpus, self.label)[0])
        cap, nothing = TokenCap(FAMILIES[original.family].token_cap(original, env)), np.zeros(len(plain.ids), bool)
        if self.step == 1:
            first = Loaded.of(original, env)
            hidden = cap.run(partial(self._widened, first.model, first.corpus, label, nothing, 1))
            del first
        else:
            hidden = np.unpackbits(store.arrays("trial", self.previous_id, "next")["hidden"], count=len(nothing)) > 0
        model = yield from trainer_of(original).refit(original, env, corpus := plain.masked(hidden), self.trial_id)

        test, contents = plain.rows("test"), {}
        # A model that has learnt from the mask's own pattern fails under a random mask, and under none.
        blind = at_random(plain, nothing, test, self.step, self.steps, self.audit["seed"], _FOR_THE_CONTROL)
        log_odds = {
            name: model.link.log_odds(cap.run(partial(model.corpus_logits, seen, test)))[:, label]
            for name, seen in zip(_SCORED, (corpus, plain.masked(blind), plain.masked(nothing)), strict=True)
        }
        if self.step + 1 < self.steps + (self.method == CHANCE):
            wider = cap.run(partial(self._widened, model, corpus, label, hidden, self.step + 1))
            contents["next"] = {"hidden": np.packbits(wider)}
        truth = plain.labels[test, label]
        record = {name: roc_auc_score(truth, one) if np.ptp(truth) else None for name, one in log_odds.items()}
        record |= {"label": label, "seconds": time.monotonic() - started} | context.placement
        store.put("trial", self.trial_id, self.model_dump() | record, log_odds=log_odds, **contents)

    def _widened(
        self, model: Model, corpus: Corpus, label: int, hidden: np.ndarray, step: int, token_cap: int
    ) -> np.ndarray:
        rows = np.arange(len(corpus.lengths))
        seed = self.audit["seed"], self.original.seed, _BY_CHANCE if self.method == CHANCE else _TIES
        if self._is_blind:
            return at_random(corpus, hidden, rows, step, self.steps, *seed)
        lines = Lines.of_model(model, label, corpus, corpus.rows("validation"), token_cap)
        explained = explain(
            model, corpus, rows, [Target(label, lines, [self.method], always_for=True)], self.audit, token_cap
        )
        return widened(
            corpus, hidden, ((each.row, each.scores[self.method]) for each in explained), step, self.steps, *seed
        )

    def rows(self, table: str, store: Store, manifest: Manifest) -> pa.Table:
        task, outcome = manifest.task(self.task), self.outcome(store)
        row = outcome | self.original.who(task) | {"step_id": self.trial_id, "method": self.method, "step": self.step}
        row |= {
            "masked": self.step / self.steps,
            "label": task.labels[outcome["label"]] if "label" in outcome else None,
        }
        return pa.Table.from_pylist([row], RETRAIN_STEPS)


class RemovalAreas(Job):
    kind: Literal["areas"] = "areas"
    areas_of: str
    """A `config_id`."""
    task: str

    tables: ClassVar = {"retrain": RETRAIN}

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Self]:
        tasks = {step.original.config_id: step.task for step in plan.manifest.of(RemovalStep)}
        return (cls(areas_of=config_id, task=task) for config_id, task in tasks.items())

    @property
    def id(self) -> str:
        return chained_id("areas", 1, self.areas_of, {})

    @property
    def title(self) -> str:
        return f"{self.task}: the areas under remove and retrain"

    def rows(self, table: str, store: Store, manifest: Manifest) -> pa.Table | None:
        """For each method whose chains have all finished, as have those of chance."""
        chains: dict[str, dict[str, list[RemovalStep]]] = {}
        for step in (step for step in manifest.of(RemovalStep) if step.original.config_id == self.areas_of):
            chains.setdefault(step.method, {}).setdefault(step.original.trial_id, []).append(step)
        done = {name: list(seeds.values()) for name, seeds in chains.items()}
        done = {name: seeds for name, seeds in done.items() if all(chain[-1].is_done(store) for chain in seeds)}
        if not (by_chance := done.pop(CHANCE, None)):
            return None
        first, task = by_chance[0][0], manifest.task(self.task)
        label, test = first.record(store)["label"], store.table("cohort", task.cohort_id, "test")
        rng = np.random.default_rng(first.audit["seed"])
        bootstrap = Bootstrap(np.array(test["group_id"].to_pylist()), len(by_chance), rng)
        whole = [store.table("trial", chain[0].original.trial_id, "predictions")["predictions"] for chain in by_chance]
        curves = Curves(
            bootstrap,
            np.array(test["labels"].to_pylist())[:, label],
            np.array([predictions.to_pylist() for predictions in whole])[..., label],
            _log_odds(store, by_chance)["roc_auc"],
        )
        shared = first.original.who(task) | {"label": task.labels[label], "seeds": len(by_chance), "steps": first.steps}
        found = {name: _log_odds(store, seeds) for name, seeds in done.items()}
        rows = [
            shared | {"method": name} | curves.against_chance(one.pop("roc_auc"), list(one.values()))
            for name, one in found.items()
        ]
        return pa.Table.from_pylist(rows, RETRAIN)


def _log_odds(store: Store, seeds: list[list[RemovalStep]]) -> dict[str, np.ndarray]:
    """Each is (steps, seeds, test documents)."""
    stored = [[store.arrays("trial", one.trial_id, "log_odds") for one in step] for step in zip(*seeds, strict=True)]
    return {name: np.array([[one[name] for one in step] for step in stored]) for name in stored[0][0]}
