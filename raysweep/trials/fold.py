"""What the trials of a time-series task share: each holds out one fold of its patients."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from raysweep._util.columns import COUNT, FLAG, FLOAT, TEXT, columns
from raysweep.data.hourly.series import load_stays
from raysweep.space.schema import Temporal
from raysweep.store.entries import SeriesEntry
from raysweep.store.ids import chained_id
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.trials.base import PROCESS_BYTES, Cost, Inputs, Trial
from raysweep.trials.context import Context, Plan
from raysweep.units.stays import Scaling, Stays, fold_patients

TEMPORAL = pa.schema(
    [
        *columns(TEXT, "trial_id config_id task prior"),
        ("lambda", FLOAT),
        ("fold", COUNT),
        ("synthetic", FLAG),
        *columns(TEXT, "series_id status error"),
        *columns(FLOAT, "reconstruction_r2 measured_r2 observer_r2 prior_mass encoder_mass largest_share"),
        ("distinct_variables", COUNT),
        *columns(FLOAT, "complexity fit description_length probe_roc_auc"),
        ("best_epoch", COUNT),
        ("seconds", FLOAT),
        *columns(TEXT, "device node settings"),
    ]
)

CONTROLS = TEMPORAL.append(pa.field("inputs_probe_roc_auc", FLOAT))

_REVISION = 1
SECONDS_PER_HOUR = 10e-6  # a training pass


@dataclass(frozen=True)
class Fold:
    scaling: Scaling
    training: Stays
    validation: Stays
    held_out: Stays
    held_out_patients: np.ndarray
    measured: np.ndarray

    @classmethod
    def of(cls, stays: Stays, folds: int, fold: int) -> Self:
        patients = fold_patients(len(stays), folds, fold)
        training, validation, held_out = map(stays.only, patients)
        scaling = Scaling.fit(training)
        if not scaling.active.any():
            raise ValueError("no variable varies among this fold's training patients")
        scaled = scaling.apply(training), scaling.apply(validation), scaling.apply(held_out)
        return cls(scaling, *scaled, patients[2], ~np.isnan(held_out.values))


def membership_of(series: SeriesEntry) -> np.ndarray:
    """(groups, variables)"""
    rows = [np.isin(series.variables, members) for members in series.groups.values()]
    return np.array(rows, dtype=bool).reshape(-1, len(series.variables))


def groups_in_an_id(series: SeriesEntry) -> list[list[Any]]:
    return [[name, sorted(members)] for name, members in series.groups.items()]


def reading_cost(series: SeriesEntry, passes: int) -> Cost:
    """Of so many passes over the hours."""
    memory = PROCESS_BYTES + 100 * series.hours * len(series.variables)
    return Cost(passes * SECONDS_PER_HOUR * series.hours, 0, memory, 0)


class FoldTrial(Trial):
    config_id: str
    task: str
    prior: str
    """`aware` or `agnostic`, or one of the controls: `shuffled`, `pca` or `untrained`."""
    strength: float
    """λ"""
    fold: int
    settings: dict[str, Any]

    section: ClassVar = "autoencoders"
    tables: ClassVar = {"temporal": TEMPORAL, "controls": CONTROLS}

    @classmethod
    def folds(
        cls, series: SeriesEntry, temporal: Temporal, prior: str, strength: float, keys: Collection[str] = ()
    ) -> Iterator[Self]:
        """A configuration's trials. `keys` are those of `temporal` that bear on it."""
        settings = {"folds": temporal.folds, "dimensions": len(series.groups) or temporal.dimensions}
        settings |= temporal.model_dump(include=set(keys))
        # An agnostic trial is scored against the groups too, so they are part of every id but PCA's.
        groups = None if prior == "pca" else groups_in_an_id(series)
        identity = settings | {"prior": prior, "lambda": float(strength), "groups": groups}
        config_id = chained_id("autoencoder", _REVISION, series.series_id, identity)
        shared: dict[str, Any] = {"task": series.name, "prior": prior, "strength": strength, "settings": settings}
        for fold in range(temporal.folds):
            yield cls(
                trial_id=chained_id("trial", 1, config_id, {"fold": fold}), config_id=config_id, fold=fold, **shared
            )

    @property
    def is_control(self) -> bool:
        return self.prior not in ("aware", "agnostic")

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        series_id = plan.manifest.series[self.task].series_id
        return {series_id: partial(load_stays, store, series_id)}

    def cost(self, plan: Plan) -> Cost:
        return reading_cost(plan.manifest.series[self.task], passes=2)

    def split(self, context: Context) -> Fold:
        return Fold.of(context.fetch(context.series[self.task].series_id), self.settings["folds"], self.fold)

    def rows(self, table: str, store: Store, manifest: Manifest) -> pa.Table | None:
        if self.is_control != (table == "controls"):
            return None
        series = manifest.series[self.task]
        row = self.outcome(store) | self.model_dump() | series.model_dump(include={"synthetic", "series_id"})
        row |= {"lambda": self.strength, "settings": json.dumps(self.settings)}
        return pa.Table.from_pylist([row], self.tables[table])
