"""A configuration's areas under remove and retrain, worked out from its chains."""

from collections.abc import Collection, Iterator
from typing import ClassVar, Literal, Self

import numpy as np
import pyarrow as pa

from raysweep._util.columns import COUNT, FLAG, FLOAT, TEXT, columns
from raysweep.audit.removal.drops import CHANCE
from raysweep.jobs.base import Job, Plan
from raysweep.jobs.removal import RemovalStep
from raysweep.store.ids import chained_id
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.verdict.areas import Curves
from raysweep.verdict.bootstrap import Bootstrap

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
