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
from raysweep.trials.fold import SECONDS_PER_HOUR, Fold, FoldTrial
from raysweep.trials.search import Searchable, SearchEntry

if TYPE_CHECKING:
    from raysweep.temporal.training import AutoencoderFit

_KEYS = {"cell", "window", "decoder_size", "observer_size", "q", "loss", "recipe"}
_KEYS |= {"epochs", "batch_size", "learning_rate", "seed"}
_SEARCHED_FROM_LAMBDA = 1.0
_SECONDS_PER_BATCH = 0.012


class AutoencoderTrial(FoldTrial, Searchable):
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

    @property
    def _seed(self) -> int:
        return self.settings["seed"] * 1000 + self.fold

    def cost(self, plan: Plan) -> Cost:
        series, settings = plan.manifest.series[self.task], self.settings
        seconds = SECONDS_PER_HOUR * series.hours + _SECONDS_PER_BATCH * series.patients / settings["batch_size"]
        disk = 200e3 + 8 * settings["dimensions"] * series.hours / settings["folds"]
        return Cost(
            (settings["epochs"] + 2) * seconds * (1 - 1 / settings["folds"]), 0, super().cost(plan).memory, disk
        )

    def fit(self, context: Context, device: str) -> "AutoencoderFit":
        fold = self.split(context)
        return self._fit(fold, self._membership(context, fold, np.random.default_rng(self._seed)), device)

    def run(self, context: Context, device: str) -> Iterator[Scores]:
        from raysweep.temporal.evaluation import dependence, embed, measure, prior_mass, probe

        series, fold, rng = context.series[self.task], self.split(context), np.random.default_rng(self._seed)
        membership = self._membership(context, fold, rng)
        fit = self._fit(fold, membership, device)
        yield from checkpointed_epochs(fit, fit.settings.epochs, self.trial_id, context.store)
        model, design, training, held_out = fit.model, fit.model.design, fold.training, fold.held_out
        scores, q = measure(model, held_out, fold.measured, fit.log_prior)
        embeddings, maps = embed(model, held_out), {"q": q}
        scores["probe_roc_auc"] = probe(embed(model, training), training.outcome, embeddings, held_out.outcome)
        if series.groups:
            maps |= {"membership": membership, "dependence": dependence(model, held_out, training, membership, rng)}
            scores["prior_mass"] = prior_mass(q, membership)
            scores["encoder_mass"] = prior_mass(maps["dependence"], np.diag(membership.any(axis=1)))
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
        from raysweep.models.fitting import seeded
        from raysweep.temporal.autoencoder import Autoencoder, Design
        from raysweep.temporal.training import AutoencoderFit, AutoencoderSettings

        active, prior = fold.scaling.active, None if self.prior == "agnostic" else membership
        with seeded(self._seed):
            model = Autoencoder(Design(variables=len(active), **fields_of(Design, self.settings))).to(device)
        model.observer.active.copy_(model.observer.active.new_tensor(active))
        settings = AutoencoderSettings(**fields_of(AutoencoderSettings, self.settings))
        return AutoencoderFit(
            model, fold.training, fold.validation, settings, strength=self.strength, membership=prior, seed=self._seed
        )

    def _membership(self, context: Context, fold: Fold, rng: np.random.Generator) -> np.ndarray:
        """(groups, variables), among the active variables. Shuffling deals them out again, in groups as large."""
        series, active = context.series[self.task], fold.scaling.active
        rows = [np.isin(series.variables, members) for members in series.groups.values()]
        membership = np.array(rows, dtype=bool).reshape(-1, len(active)) & active
        if self.prior == "shuffled":
            membership[:, active] = rng.permutation(membership[:, active], axis=1)
        return membership
