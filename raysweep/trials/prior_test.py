"""The permutation test of a task's prior: one trial, since its folds together give one p."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any, ClassVar

import pyarrow as pa

from raysweep._util.columns import COUNT, FLAG, FLOAT, TEXT, columns
from raysweep.data.hourly.series import load_stays
from raysweep.store.ids import chained_id
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.temporal.prior_test import Moments, permutation_test
from raysweep.trials.base import Cost, Inputs, Planned, Scores, Trial
from raysweep.trials.context import Context, Plan
from raysweep.trials.fold import Fold, groups_in_an_id, membership_of, reading_cost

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


class PriorTestTrial(Trial):
    task: str
    folds: int
    shuffles: int
    seed: int

    section: ClassVar = "autoencoders"
    tables: ClassVar = {"prior_tests": PRIOR_TESTS}
    trains: ClassVar = False

    @classmethod
    def recognises(cls, stored: Mapping[str, Any]) -> bool:
        return "shuffles" in stored

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Planned]:
        settings = {"folds": plan.space.temporal.folds, "shuffles": SHUFFLES, "seed": plan.space.temporal.seed}
        for series in (series for series in plan.manifest.series.values() if series.groups):
            identity = settings | {"groups": groups_in_an_id(series)}
            trial_id = chained_id("prior_test", _REVISION, series.series_id, identity)
            yield cls(trial_id=trial_id, task=series.name, **settings)

    @property
    def title(self) -> str:
        return f"{self.task}: the prior against shuffles"

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        series_id = plan.manifest.series[self.task].series_id
        return {series_id: partial(load_stays, store, series_id)}

    def cost(self, plan: Plan) -> Cost:
        return reading_cost(plan.manifest.series[self.task], passes=self.folds)

    def run(self, context: Context, device: str) -> Iterable[Scores]:
        started, series = time.monotonic(), context.series[self.task]
        stays = context.fetch(series.series_id)
        folds = (Fold.of(stays, self.folds, number) for number in range(self.folds))
        moments = [Moments.of(fold.training.values, fold.held_out.values) for fold in folds]
        found = permutation_test(moments, membership_of(series), self.shuffles, self.seed)
        record = {"comparisons": [asdict(one) for one in found], "seconds": time.monotonic() - started}
        context.store.put("trial", self.trial_id, self.model_dump() | record)
        return ()

    def rows(self, table: str, store: Store, manifest: Manifest) -> pa.Table | None:
        if not self.is_done(store):
            return None
        shared = self.model_dump() | manifest.series[self.task].model_dump(include={"synthetic", "series_id"})
        return pa.Table.from_pylist([shared | one for one in self.record(store)["comparisons"]], PRIOR_TESTS)
