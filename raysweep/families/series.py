"""The classifiers of series that are trained here: a regression on summaries, and the networks."""

from collections.abc import Generator, Iterator
from functools import partial
from typing import Any

from raysweep.arrays.grid import Grid, Preparation
from raysweep.cards.card import Card, Traits
from raysweep.families.base import (
    Env,
    Family,
    Fitted,
    Recipe,
    Scores,
    best_record,
    checkpointed_epochs,
    fields_of,
    fit_record,
)
from raysweep.families.costs import Cost, Workload, cost_of_series
from raysweep.models.capabilities import Capability, Model
from raysweep.models.hourly import SERIES_ENCODERS, series_capabilities
from raysweep.models.hourly.summary import SummaryModel, fit_summary, summary_capabilities
from raysweep.models.pooled import ATTENTION, Architecture
from raysweep.space.schema import Space
from raysweep.store.entries import SUMMARY, TaskEntry

VIEWS, EVERY_DELETION = ("variables", "cells"), {"slow_leave_one_out": True}


class Summary(Family):
    form = "series"

    def recipes(self, task: TaskEntry, space: Space) -> Iterator[Recipe]:
        yield Recipe(SUMMARY, "none", {"c": sorted(space.series.c)})

    def describe(self, card: Card) -> Traits:
        return Traits(
            capabilities=summary_capabilities(card.by) | Capability.RETRAIN,
            is_judged=False,
            is_reference=True,
            also_by=VIEWS,
            audit_defaults=EVERY_DELETION,
            sentence="For series, the baseline was an L2-penalised logistic regression on each variable's summaries",
        )

    def cost(self, card: Card, work: Workload) -> Cost:
        return cost_of_series(card, work, 1.5e-6)

    def load(self, card: Card, env: Env) -> SummaryModel:
        preparation, weights = _stored(card, env)
        return SummaryModel(env.corpus, preparation, **weights)

    def fit(self, card: Card, env: Env) -> Generator[Scores, None, Fitted]:
        model, history = fit_summary(env.corpus, card.settings["c"])
        yield from ()
        return Fitted(
            model, best_record(history), {"weights": model.weights, "preparation": model.preparation.arrays()}
        )

    def refit(self, card: Card, env: Env, corpus: Grid, trial_id: str) -> Generator[Scores, None, Model]:
        yield from ()
        return fit_summary(corpus, card.settings["c"])[0]


class SeriesNetwork(Family):
    """A GRU, RETAIN or a small transformer."""

    form = "series"

    def recipes(self, task: TaskEntry, space: Space) -> Iterator[Recipe]:
        series, names = space.series, {"epochs", "batch_size", "learning_rate", "weight_decay", "hidden_size"}
        for order, encoder in enumerate(series.encoders, start=1):
            own = SERIES_ENCODERS[encoder].own_attention
            for attention in dict.fromkeys(
                kind if ATTENTION[kind].is_baseline else own or kind for kind in series.attention
            ):
                settings = series.model_dump(include=names | set(ATTENTION[attention].settings))
                yield Recipe(encoder, attention, settings, series.seeds, order)

    def describe(self, card: Card) -> Traits:
        capabilities = series_capabilities(card.encoder, card.attention, card.by) | Capability.RETRAIN
        is_baseline = ATTENTION[card.attention].is_baseline
        return Traits(
            capabilities=capabilities,
            name=f"{card.encoder}, {card.attention} attention",
            is_judged=Capability.EXPOSE_ATTENTION in capabilities and not is_baseline,
            also_by=() if is_baseline else VIEWS,
            audit_defaults=EVERY_DELETION,
            reference=SERIES_ENCODERS[card.encoder].reference,
        )

    def cost(self, card: Card, work: Workload) -> Cost:
        return cost_of_series(card, work, 4e-6)

    def load(self, card: Card, env: Env) -> Model:
        preparation, weights = _stored(card, env)
        return _network(card, env.corpus, preparation).load_trained(weights).to(env.device)

    def fit(self, card: Card, env: Env) -> Generator[Scores, None, Fitted]:
        fit = _trainer(card, env, env.corpus)
        yield from checkpointed_epochs(fit, fit.settings.epochs, card.trial_id, env.store)
        arrays = {"weights": fit.best_arrays(), "preparation": fit.model.preparation.arrays()}
        return Fitted(fit.model, fit_record(fit), arrays)

    def refit(self, card: Card, env: Env, corpus: Grid, trial_id: str) -> Generator[Scores, None, Model]:
        fit = _trainer(card, env, corpus)
        yield from checkpointed_epochs(fit, fit.settings.epochs, trial_id, env.store)
        return fit.model.requires_grad_(False)


def _stored(card: Card, env: Env) -> tuple[Preparation, Any]:
    """With the weights."""
    read = partial(env.store.arrays, "trial", card.weights_id)
    return env.once(lambda: (Preparation.from_arrays(read("preparation")), read("weights")))


def _trainer(card: Card, env: Env, grid: Grid) -> Any:
    from raysweep.models.pooled.training import ClassifierFit, TrainingSettings

    model = _network(card, grid, Preparation.fit(grid)).to(env.device)
    settings = TrainingSettings(**fields_of(TrainingSettings, card.settings))
    return ClassifierFit(model, grid, settings, seed=card.seed, token_cap=env.token_cap)


def _network(card: Card, grid: Grid, preparation: Preparation) -> Any:
    from raysweep.models.fitting import seeded
    from raysweep.models.hourly import network

    sizes: dict[str, Any] = fields_of(Architecture, card.settings) | {
        "vocabulary_size": 0,
        "labels": grid.labels.shape[1],
    }
    with seeded(card.seed):
        return network.SeriesNetwork(
            Architecture(encoder=card.encoder, attention=card.attention, **sizes), grid, preparation
        )
