"""Paper B's autoencoder and its controls, each measured on one fold of a task's patients."""

import json
import time
from collections.abc import Collection, Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa

from raysweep._util.columns import COUNT, FLAG, FLOAT, TEXT, columns
from raysweep._util.ids import chained_id
from raysweep.arrays.stays import Fold
from raysweep.data.series import load_stays
from raysweep.families.base import Scores, checkpointed_epochs, fields_of, fit_record
from raysweep.families.costs import PROCESS_BYTES, Cost
from raysweep.jobs.base import Context, Inputs, Plan, Trial
from raysweep.space.schema import Temporal
from raysweep.store.entries import SeriesEntry
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store, parquet_bytes
from raysweep.store.schemas import embeddings_table

if TYPE_CHECKING:
    from raysweep.temporal.autoencoder import Autoencoder
    from raysweep.temporal.training import AutoencoderFit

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
_SECONDS_PER_HOUR, _SECONDS_PER_BATCH = 10e-6, 0.012  # of a training pass
_SEARCHED_FROM_LAMBDA = 1.0
# The keys of `temporal` that bear on a model before its first epoch, and on one that is trained.
_START_KEYS = {"cell", "window", "decoder_size", "observer_size", "q", "recipe", "seed"}
_KEYS = _START_KEYS | {"loss", "epochs", "batch_size", "learning_rate"}


class Embedding(Trial):
    kind: Literal["embedding"] = "embedding"
    trial_id: str
    config_id: str
    task: str
    prior: str
    """`aware` or `agnostic`, or one of the controls: `shuffled`, `pca` or `untrained`."""
    strength: float
    """λ"""
    fold: int
    settings: dict[str, Any]
    tables: ClassVar = {"temporal": TEMPORAL, "controls": CONTROLS}

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Self]:
        temporal = plan.space.temporal
        for series in plan.manifest.series.values():
            for prior, strengths in _grids(series, temporal).items():
                for strength in strengths:
                    yield from cls._folds(series, temporal, prior, strength, _KEYS)
            yield from cls._folds(series, temporal, "pca", 0.0, ())
            if series.groups:
                yield from cls._folds(series, temporal, "untrained", 0.0, _START_KEYS)

    @classmethod
    def _folds(
        cls, series: SeriesEntry, temporal: Temporal, prior: str, strength: float, keys: Collection[str]
    ) -> Iterator[Self]:
        settings = {"folds": temporal.folds, "dimensions": len(series.groups) or temporal.dimensions}
        settings |= temporal.model_dump(include=set(keys))
        # An agnostic trial is scored against the groups too, so they are part of every id but PCA's.
        groups = None if prior == "pca" else groups_in_an_id(series)
        identity = settings | {"prior": prior, "lambda": float(strength), "groups": groups}
        config_id = chained_id("autoencoder", _REVISION, series.series_id, identity)
        shared: dict[str, Any] = {"task": series.name, "prior": prior, "strength": strength, "settings": settings}
        for fold in range(temporal.folds):
            trial_id = chained_id("trial", 1, config_id, {"fold": fold})
            yield cls(trial_id=trial_id, config_id=config_id, fold=fold, **shared)

    @property
    def is_control(self) -> bool:
        return self.prior not in ("aware", "agnostic")

    @property
    def has_epochs(self) -> bool:
        return "epochs" in self.settings

    @property
    def trains(self) -> bool:
        return self.prior != "untrained"

    @property
    def title(self) -> str:
        model = (
            f"{self.prior}, λ = {self.strength:g}" if self.has_epochs else {"pca": "PCA"}.get(self.prior, self.prior)
        )
        return f"{self.task}: {model}, fold {self.fold}"

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        return stays_of(plan.manifest.series[self.task], store)

    def cost(self, plan: Plan) -> Cost:
        series, settings = plan.manifest.series[self.task], self.settings
        if not self.has_epochs:
            return reading_cost(series, passes=2)
        an_epoch = _SECONDS_PER_HOUR * series.hours + _SECONDS_PER_BATCH * series.patients / settings["batch_size"]
        seconds = (settings["epochs"] + 2) * an_epoch * (1 - 1 / settings["folds"])
        disk = 200e3 + 8 * settings["dimensions"] * series.hours / settings["folds"]
        return replace(reading_cost(series, passes=0), training_seconds=seconds, disk=disk)

    def run(self, context: Context) -> Iterator[Scores]:
        from raysweep.temporal.evaluation import pca_control

        started, fold = time.monotonic(), self._split(context)
        if self.has_epochs:
            yield from self._train(context, fold)
            return
        if self.prior == "pca":
            scores = pca_control(fold.training, fold.held_out, fold.measured, self.settings["dimensions"])
        else:
            scores = self._before_training(context, fold)
        context.store.put("trial", self.trial_id, self.model_dump() | scores | {"seconds": time.monotonic() - started})

    def _train(self, context: Context, fold: Fold) -> Iterator[Scores]:
        from raysweep.temporal.evaluation import evaluate

        series, held_out, rng = context.series[self.task], fold.held_out, np.random.default_rng(self._seed)
        membership = self._membership(context, fold, rng)
        fit = self._trainer(fold, membership, context.device)
        yield from checkpointed_epochs(fit, fit.settings.epochs, self.trial_id, context.store)
        scores, maps, embeddings = evaluate(
            fit.model, fold.training, held_out, fold.measured, membership, fit.log_prior, rng
        )
        design = fit.model.design
        # Only a dimension that was trained towards a group has earned its name.
        named = self.prior == "aware" and self.strength > 0
        names = list(series.groups) if named else [f"dimension_{number + 1}" for number in range(design.dimensions)]
        patients = context.store.table("series", series.series_id, "patients").take(fold.held_out_patients)
        record = self.model_dump() | fit_record(fit) | context.placement | scores
        record |= {"design": asdict(design), "names": names}
        record |= series.model_dump(include={"variables", "max_hours", "synthetic"})
        contents = {"weights": fit.best_arrays(), "scaling": asdict(fold.scaling), "maps": maps}
        table = embeddings_table(patients, held_out.lengths, embeddings, names, series.synthetic)
        context.store.put("trial", self.trial_id, record, **contents, embeddings=table)

    def _before_training(self, context: Context, fold: Fold) -> dict[str, Any]:
        """The aware model's scores as it starts."""
        from raysweep.temporal.autoencoder import log_prior
        from raysweep.temporal.evaluation import evaluate
        from raysweep.temporal.training import warm_start

        rng = np.random.default_rng(self._seed)
        membership, model = self._membership(context, fold, rng), self._random_model(fold, "cpu")
        if self.settings["recipe"] == "tuned":
            warm_start(model, fold.training.values, membership)
        log_beta = log_prior(membership, fold.scaling.active)
        return evaluate(model, fold.training, fold.held_out, fold.measured, membership, log_beta, rng)[0]

    @property
    def _seed(self) -> int:
        return self.settings["seed"] * 1000 + self.fold

    def _split(self, context: Context) -> Fold:
        return Fold.of(context.fetch(context.series[self.task].series_id), self.settings["folds"], self.fold)

    def _random_model(self, fold: Fold, device: str) -> "Autoencoder":
        from raysweep.models.fitting import seeded
        from raysweep.temporal.autoencoder import Autoencoder, Design

        active = fold.scaling.active
        with seeded(self._seed):
            model = Autoencoder(Design(variables=len(active), **fields_of(Design, self.settings))).to(device)
        model.observer.active.copy_(model.observer.active.new_tensor(active))
        return model

    def _membership(self, context: Context, fold: Fold, rng: np.random.Generator) -> np.ndarray:
        """(groups, variables), among the active variables. Shuffling deals them out again, in groups as large."""
        active = fold.scaling.active
        membership = context.series[self.task].membership & active
        if self.prior == "shuffled":
            membership[:, active] = rng.permutation(membership[:, active], axis=1)
        return membership

    def _trainer(self, fold: Fold, membership: np.ndarray, device: str) -> "AutoencoderFit":
        from raysweep.temporal.training import AutoencoderFit, AutoencoderSettings

        model, prior = self._random_model(fold, device), None if self.prior == "agnostic" else membership
        settings = AutoencoderSettings(**fields_of(AutoencoderSettings, self.settings))
        return AutoencoderFit(
            model, fold.training, fold.validation, settings, strength=self.strength, membership=prior, seed=self._seed
        )

    def rows(self, table: str, store: Store, manifest: Manifest) -> pa.Table:
        series = manifest.series[self.task]
        row = self.outcome(store) | self.model_dump() | series.model_dump(include={"synthetic", "series_id"})
        row |= {"lambda": self.strength, "settings": json.dumps(self.settings)}
        return pa.Table.from_pylist([row], self.tables[table])

    def table_names(self) -> list[str]:
        return ["controls" if self.is_control else "temporal"]

    def publish(self, store: Store, manifest: Manifest) -> None:
        if self.is_done(store) and not self.is_control:
            embeddings = parquet_bytes(store.table("trial", self.trial_id, "embeddings"))
            store.files.write(f"embeddings/{self.config_id}/fold-{self.fold}.parquet", embeddings)
        super().publish(store, manifest)

    # For a search.

    has_one_score: ClassVar = False

    @classmethod
    def searched(cls, series: SeriesEntry, temporal: Temporal) -> Self:
        """The one that each candidate changes."""
        return next(cls._folds(series, temporal, next(iter(_grids(series, temporal))), _SEARCHED_FROM_LAMBDA, _KEYS))

    @property
    def model_name(self) -> str:
        return self.prior

    def with_values(self, values: dict[str, Any]) -> Self:
        settings = self.settings | values
        return self.model_copy(update={"strength": settings.pop("lambda", self.strength), "settings": settings})

    def trainer(self, context: Context) -> "AutoencoderFit":
        fold = self._split(context)
        return self._trainer(fold, self._membership(context, fold, np.random.default_rng(self._seed)), context.device)


def _grids(series: SeriesEntry, temporal: Temporal) -> dict[str, list[float]]:
    if not series.groups:
        return {"agnostic": temporal.lambda_agnostic}
    shuffled = temporal.lambda_shuffled if any(temporal.lambda_aware) else []
    return {"aware": temporal.lambda_aware, "agnostic": temporal.lambda_agnostic, "shuffled": shuffled}


def stays_of(series: SeriesEntry, store: Store) -> Inputs:
    return {series.series_id: partial(load_stays, store, series.series_id)}


def groups_in_an_id(series: SeriesEntry) -> list[list[Any]]:
    return [[name, sorted(members)] for name, members in series.groups.items()]


def reading_cost(series: SeriesEntry, passes: int) -> Cost:
    """Of so many passes over the hours."""
    memory = PROCESS_BYTES + 100 * series.hours * len(series.variables)
    return Cost(passes * _SECONDS_PER_HOUR * series.hours, 0, memory, 0)
