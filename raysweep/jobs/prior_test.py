"""The permutation test of a task's prior: one trial, since its folds together give one p."""

import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict
from typing import ClassVar, Literal, Self

import pyarrow as pa

from raysweep._util.columns import COUNT, FLAG, FLOAT, TEXT, columns
from raysweep._util.ids import chained_id
from raysweep.arrays.stays import Fold
from raysweep.families.base import Scores
from raysweep.families.costs import Cost
from raysweep.jobs.base import Context, Inputs, Plan, Trial
from raysweep.jobs.embedding import groups_in_an_id, reading_cost, stays_of
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.temporal.prior_test import Moments, permutation_test

PRIOR_TESTS = pa.schema(
    [
        *columns(TEXT, "trial_id task series_id"),
        ("synthetic", FLAG),
        ("measure", TEXT),
        *columns(COUNT, "folds shuffles"),
        *columns(FLOAT, "prior_score shuffled_mean shuffled_sd p_value least_p_value"),
    ]
)

SHUFFLES = 999
_REVISION = 1


class PriorTest(Trial):
    kind: Literal["prior_test"] = "prior_test"
    trial_id: str
    task: str
    folds: int
    shuffles: int
    seed: int

    tables: ClassVar = {"prior_tests": PRIOR_TESTS}

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Self]:
        settings = {"folds": plan.space.temporal.folds, "shuffles": SHUFFLES, "seed": plan.space.temporal.seed}
        for series in (series for series in plan.manifest.series.values() if series.groups):
            identity = settings | {"groups": groups_in_an_id(series)}
            trial_id = chained_id("prior_test", _REVISION, series.series_id, identity)
            yield cls(trial_id=trial_id, task=series.name, **settings)

    @property
    def title(self) -> str:
        return f"{self.task}: the prior against shuffles"

    @property
    def trains(self) -> bool:
        return False

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        return stays_of(plan.manifest.series[self.task], store)

    def cost(self, plan: Plan) -> Cost:
        return reading_cost(plan.manifest.series[self.task], passes=self.folds)

    def run(self, context: Context) -> Iterable[Scores]:
        started, series = time.monotonic(), context.series[self.task]
        stays = context.fetch(series.series_id)
        folds = (Fold.of(stays, self.folds, number) for number in range(self.folds))
        moments = [Moments.of(fold.training.values, fold.held_out.values) for fold in folds]
        found = permutation_test(moments, series.membership, self.shuffles, self.seed)
        record = {"comparisons": [asdict(one) for one in found], "seconds": time.monotonic() - started}
        context.store.put("trial", self.trial_id, self.model_dump() | record)
        return ()

    def rows(self, table: str, store: Store, manifest: Manifest) -> pa.Table | None:
        if not self.is_done(store):
            return None
        shared = self.model_dump() | manifest.series[self.task].model_dump(include={"synthetic", "series_id"})
        return pa.Table.from_pylist([shared | one for one in self.record(store)["comparisons"]], PRIOR_TESTS)
