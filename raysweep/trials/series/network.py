"""A GRU, RETAIN or a small transformer."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, ClassVar, Self

from raysweep.models.capabilities import Capability
from raysweep.models.hourly import SERIES_ENCODERS, series_capabilities
from raysweep.models.pooled import ATTENTION
from raysweep.models.pooled.architecture import Architecture
from raysweep.space.schema import Space
from raysweep.store.entries import TaskEntry
from raysweep.trials.base import Scores
from raysweep.trials.context import Context, Plan
from raysweep.trials.epochs import checkpointed_epochs, fields_of, fit_record
from raysweep.trials.retrainable import Refit, Retrainable
from raysweep.trials.series.base import SeriesTrial, is_of
from raysweep.units.grid import Grid, Preparation


class SeriesNetworkTrial(SeriesTrial, Retrainable):
    seconds_per_hour: ClassVar = 4e-6

    @classmethod
    def recognises(cls, stored: Mapping[str, Any]) -> bool:
        return is_of(stored, SERIES_ENCODERS)

    @classmethod
    def by_hours(cls, plan: Plan, task: TaskEntry) -> Iterator[Self]:
        series = plan.space.series
        for encoder in series.encoders if task.trains else ():
            own = SERIES_ENCODERS[encoder].own_attention
            kinds = dict.fromkeys(kind if ATTENTION[kind].is_baseline else own or kind for kind in series.attention)
            for attention, seed in product(kinds, series.seeds):
                names = {"epochs", "batch_size", "learning_rate", "weight_decay", "hidden_size"}
                settings = series.model_dump(include=names | set(ATTENTION[attention].settings))
                yield cls.of(task, plan.space, encoder, attention, seed, settings)

    def order(self, space: Space) -> int:
        return 1 + space.series.encoders.index(self.encoder)

    @property
    def has_view_by_variables(self) -> bool:
        return super().has_view_by_variables and self.is_judged

    @property
    def capabilities(self) -> Capability:
        return series_capabilities(self.encoder, self.pooling, self.by) | Capability.RETRAIN

    @property
    def is_judged(self) -> bool:
        return Capability.EXPOSE_ATTENTION in self.capabilities and not ATTENTION[self.pooling].is_baseline

    @property
    def model_name(self) -> str:
        return f"{self.encoder}, {self.pooling} attention" + ", by variable" * self.is_view

    @property
    def title(self) -> str:
        return f"{super().title}, seed {self.seed}"

    def load_model(self, context: Context, device: str) -> Any:
        model = self._network(self.corpus(context), Preparation.from_arrays(self.stored(context, "preparation")))
        return model.load_trained(self.stored(context, "weights")).to(device)

    def fitted(self, context: Context, device: str) -> Iterator[Scores]:
        fit = self._fit(context, device, self.corpus(context))
        yield from checkpointed_epochs(fit, fit.settings.epochs, self.trial_id, context.store)
        parts = {"weights": fit.best_arrays(), "preparation": fit.model.preparation.arrays()}
        self.put_logits(context, fit.model, self.measure_logits(context, fit.model), fit_record(fit, device), **parts)

    def refit(self, context: Context, device: str, corpus: Any, trial_id: str) -> Refit:
        fit = self._fit(context, device, corpus)
        yield from checkpointed_epochs(fit, fit.settings.epochs, trial_id, context.store)
        return fit.model.requires_grad_(False)

    def _fit(self, context: Context, device: str, grid: Grid) -> Any:
        from raysweep.models.pooled.training import ClassifierFit, TrainingSettings

        model = self._network(grid, Preparation.fit(grid)).to(device)
        settings = TrainingSettings(**fields_of(TrainingSettings, self.settings))
        return ClassifierFit(model, grid, settings, seed=self.seed, token_cap=context.token_cap)

    def _network(self, grid: Grid, preparation: Preparation) -> Any:
        from raysweep.models.fitting import seeded
        from raysweep.models.hourly.network import SeriesNetwork

        sizes = fields_of(Architecture, self.settings)
        architecture = Architecture(
            encoder=self.encoder, attention=self.pooling, vocabulary_size=0, labels=grid.labels.shape[1], **sizes
        )
        with seeded(self.seed):
            return SeriesNetwork(architecture, grid, preparation)
