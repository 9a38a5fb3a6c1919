"""Paper B's autoencoder, trained and measured on one fold."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from raysweep.space.schema import SEARCHED_TEMPORAL
from raysweep.store.embeddings import embeddings_table
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store, parquet_bytes
from raysweep.trials.base import Cost, Planned, Scores
from raysweep.trials.context import Context, Plan
from raysweep.trials.epochs import checkpointed_epochs, fields_of, fit_record
from raysweep.trials.fold import SECONDS_PER_HOUR, Fold
from raysweep.trials.network import START_KEYS, NetworkTrial
from raysweep.trials.search import Searchable, SearchEntry

if TYPE_CHECKING:
    from raysweep.temporal.training import AutoencoderFit

_KEYS = START_KEYS | {"loss", "epochs", "batch_size", "learning_rate"}
_SEARCHED_FROM_LAMBDA = 1.0
_SECONDS_PER_BATCH = 0.012


class AutoencoderTrial(NetworkTrial, Searchable):
    has_one_score: ClassVar = False

    @classmethod
    def recognises(cls, stored: Mapping[str, Any]) -> bool:
        return stored.get("prior") in ("aware", "agnostic", "shuffled")

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Planned]:
        temporal = plan.space.temporal
        for series in plan.manifest.series.values():
            grids = {"agnostic": temporal.lambda_agnostic}
            if series.groups:
                shuffled = temporal.lambda_shuffled if any(temporal.lambda_aware) else []
                grids = {"aware": temporal.lambda_aware, **grids, "shuffled": shuffled}
            for prior, strengths in grids.items():
                for strength in strengths:
                    yield from cls.folds(series, temporal, prior, strength, _KEYS)
            if temporal.search:
                default = next(cls.folds(series, temporal, next(iter(grids)), _SEARCHED_FROM_LAMBDA, _KEYS))
                yield SearchEntry.over(default, temporal.search.distributions(SEARCHED_TEMPORAL), temporal.search)

    def with_values(self, values: dict[str, Any]) -> Self:
        settings = self.settings | values
        return self.model_copy(update={"strength": settings.pop("lambda", self.strength), "settings": settings})

    @property
    def model_name(self) -> str:
        return self.prior

    @property
    def title(self) -> str:
        return f"{self.task}: {self.prior}, λ = {self.strength:g}, fold {self.fold}"

    def cost(self, plan: Plan) -> Cost:
        series, settings = plan.manifest.series[self.task], self.settings
        seconds = SECONDS_PER_HOUR * series.hours + _SECONDS_PER_BATCH * series.patients / settings["batch_size"]
        disk = 200e3 + 8 * settings["dimensions"] * series.hours / settings["folds"]
        return Cost(
            (settings["epochs"] + 2) * seconds * (1 - 1 / settings["folds"]), 0, super().cost(plan).memory, disk
        )

    def fit(self, context: Context, device: str) -> "AutoencoderFit":
        fold = self.split(context)
        return self._fit(fold, self.membership(context, fold, self.generator()), device)

    def run(self, context: Context, device: str) -> Iterator[Scores]:
        from raysweep.temporal.evaluation import evaluate

        series, fold, rng = context.series[self.task], self.split(context), self.generator()
        membership = self.membership(context, fold, rng)
        fit = self._fit(fold, membership, device)
        yield from checkpointed_epochs(fit, fit.settings.epochs, self.trial_id, context.store)
        design, held_out = fit.model.design, fold.held_out
        scores, maps, embeddings = evaluate(
            fit.model, fold.training, held_out, fold.measured, membership, fit.log_prior, rng
        )
        # Only a dimension that was trained towards a group has earned its name.
        named = self.prior == "aware" and self.strength > 0
        names = list(series.groups) if named else [f"dimension_{number + 1}" for number in range(design.dimensions)]
        patients = context.store.table("series", series.series_id, "patients").take(fold.held_out_patients)
        record = self.model_dump() | fit_record(fit, device) | scores | {"design": asdict(design), "names": names}
        record |= series.model_dump(include={"variables", "max_hours", "synthetic"})
        contents = {"weights": fit.best_arrays(), "scaling": asdict(fold.scaling), "maps": maps}
        table = embeddings_table(patients, held_out.lengths, embeddings, names, series.synthetic)
        context.store.put("trial", self.trial_id, record, **contents, embeddings=table)

    def publish(self, store: Store, manifest: Manifest) -> None:
        if self.is_done(store) and not self.is_control:
            embeddings = parquet_bytes(store.table("trial", self.trial_id, "embeddings"))
            store.files.write(f"embeddings/{self.config_id}/fold-{self.fold}.parquet", embeddings)
        super().publish(store, manifest)

    def _fit(self, fold: Fold, membership: np.ndarray, device: str) -> "AutoencoderFit":
        from raysweep.temporal.training import AutoencoderFit, AutoencoderSettings

        model, prior = self.random_model(fold, device), None if self.prior == "agnostic" else membership
        settings, seed = AutoencoderSettings(**fields_of(AutoencoderSettings, self.settings)), self.fold_seed
        return AutoencoderFit(
            model, fold.training, fold.validation, settings, strength=self.strength, membership=prior, seed=seed
        )
