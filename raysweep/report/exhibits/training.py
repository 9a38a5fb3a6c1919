"""Validation scores by epoch, and what each search tried and chose."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from raysweep.report.exhibits.base import (
    AMBER,
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    Picture,
    Table,
    legend_below,
    number,
    panels,
    table,
    task_name,
)
from raysweep.results.models import Model
from raysweep.results.names import BEST, attention_name, encoder_name, model_name, settings_in_words
from raysweep.results.stored import SweepResults

_LOOKS = {
    "additive": (BLUE, "o"),
    "labelwise": ("black", "P"),
    "dot": (ORANGE, "s"),
    "logodds": (GREEN, "^"),
    "uniform": (PURPLE, "v"),
}
_LOSSES = {"validation_reconstruction": "Reconstruction error", "validation_fit": "Observer's error"}


def learning_curves(results: SweepResults) -> Iterator[Picture]:
    for place, task in enumerate(results.manifest.tasks.values(), start=1):
        if models := [model for model in results.of_task(task.name) if task.trains and not model.first.is_reference]:
            yield Picture(
                name=f"learning_curves{place}",
                title=f"Learning curves: {task.name}",
                caption="A line is the mean over seeds, and its band their range. Each seed keeps its best epoch. A "
                "curve that still rises at the end needed more epochs.",
                synthetic=task.synthetic,
                draw=partial(_classifiers, models, results.best(task.name), results.regression(task.name)),
            )
    done = results.folds.query("status == 'done' and prior in ('aware', 'agnostic')")
    for place, (name, trials) in enumerate(done.groupby("task", sort=False), start=1):
        epochs = pd.concat(
            pd.DataFrame(results.store.record("trial", trial)["history"]).assign(setting=f"{prior}, λ = {strength:g}")
            for trial, prior, strength in trials[["trial_id", "prior", "lambda"]].to_numpy()
        )
        yield Picture(
            name=f"temporal{place}_learning_curves",
            title=f"Learning curves: {name}",
            caption="Means over folds, on validation patients. λ weighs the explanation's complexity.",
            synthetic=trials["synthetic"].any(),
            draw=partial(_autoencoders, epochs),
        )


def _classifiers(models: list[Model], best: Model | None, regression: Model | None) -> Figure:
    encoders = list(dict.fromkeys(model.first.encoder for model in models))
    figure, grid = panels(len(encoders), 3, (2.7, 2.4))
    for model in models:
        epochs = pd.concat(pd.DataFrame(record["history"]) for record in model.records)
        scores, (colour, marker) = (
            epochs.groupby("epoch")["validation_roc_auc"],
            _LOOKS.get(model.first.attention, (AMBER, "D")),
        )
        axes, label = grid[encoders.index(model.first.encoder)], attention_name(model.first.attention).capitalize()
        axes.plot(scores.mean(), color=colour, marker=marker, markersize=4, label=label)
        if model is best:
            axes.annotate(BEST, (scores.mean().index[-1], scores.mean().iloc[-1]), (3, 0), textcoords="offset points")
        axes.fill_between(list(scores.groups), scores.min(), scores.max(), color=colour, alpha=0.15, linewidth=0)
    for axes, encoder in zip(grid, encoders, strict=True):
        if regression:
            axes.axhline(regression.validation_roc_auc, color=GREY, linestyle=":", label="Regression")
        axes.set(title=encoder_name(encoder), xlabel="Epoch", ylabel="Validation ROC AUC")
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    limits = [limit for axes in grid for limit in axes.get_ylim()]
    for axes in grid:
        axes.set_ylim(min(limits), max(limits))
    legend_below(figure)
    return figure


def _autoencoders(epochs: pd.DataFrame) -> Figure:
    figure, grid = panels(len(_LOSSES), 2, (3.4, 2.8))
    settings = epochs.groupby("setting", sort=False)
    for place, ((setting, history), marker) in enumerate(zip(settings, cycle("os^vDPX*"))):
        colour = colormaps["viridis"](0.9 * place / len(settings))
        for axes, (column, label) in zip(grid, _LOSSES.items(), strict=True):
            axes.plot(history.groupby("epoch")[column].mean(), label=setting, color=colour, marker=marker, markersize=3)
            axes.set(xlabel="Epoch", ylabel=label)
            axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    legend_below(figure, 4)
    return figure


def search_exhibits(results: SweepResults) -> Iterator[Table | Picture]:
    candidates = results.searches
    classifiers, autoencoders = candidates[candidates["prior"].isna()], candidates[candidates["prior"].notna()]
    if classifiers["chosen"].any():
        yield _winners(classifiers)
    if autoencoders["chosen"].any():
        yield _fronts(autoencoders)
    finished = autoencoders[autoencoders.groupby("search_id")["chosen"].transform("any")].query("status == 'done'")
    for place, (task, members) in enumerate(finished.groupby("task", sort=False), start=1):
        yield Picture(
            name=f"search_front{place}",
            title=f"Reconstruction against description length: {task}",
            caption="Each point is a candidate, on the first fold's validation patients. Lower is better on both axes.",
            synthetic=members["synthetic"].any(),
            draw=partial(_front, members),
        )


def _values(row: Any) -> str:
    return settings_in_words(json.loads(row.values))


def _winners(candidates: pd.DataFrame) -> Table:
    totals = candidates.groupby("search_id").agg(
        candidates=("number", "size"), epochs_run=("epochs", "sum"), epochs_unstopped=("max_epochs", "sum")
    )
    totals["default_validation_roc_auc"] = candidates.query("number == 0").set_index("search_id")["validation_roc_auc"]
    kept = ["search_id", "task", "synthetic", "encoder", "attention", "values", "validation_roc_auc"]
    return table(
        "search_winners",
        "What each search chose",
        "Validation ROC AUC under one seed. The best of many candidates flatters itself, so quote the test scores "
        "instead.",
        candidates.loc[candidates["chosen"], kept].join(totals, on="search_id"),
        {
            "Task": task_name,
            "Model": lambda row: model_name(row.encoder, row.attention),
            "Settings": _values,
            "ROC AUC": lambda row: number(row.validation_roc_auc, 3),
            "Without a search": lambda row: number(row.default_validation_roc_auc, 3),
            "Candidates": lambda row: row.candidates,
            "Epochs": lambda row: f"{row.epochs_run:,} of {row.epochs_unstopped:,}",
        },
    )


def _fronts(candidates: pd.DataFrame) -> Table:
    losses = ["validation_reconstruction", "validation_description_length"]
    front = candidates.loc[candidates["chosen"], ["search_id", "task", "synthetic", "prior", "values", *losses]]
    return table(
        "search_fronts",
        "The front of reconstruction against description length",
        "The candidates that no other beats on both, on the first fold's validation patients. Reconstruction error is "
        "the mean squared error of the standardised variables.",
        front.sort_values(["task", *losses]),
        {
            "Task": task_name,
            "Settings": _values,
            "Reconstruction error": lambda row: number(row.validation_reconstruction, 3),
            "Description length": lambda row: number(row.validation_description_length, 3),
        },
    )


def _front(candidates: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes, ordered = figure.subplots(), candidates.sort_values("validation_description_length")
    for on_front, label, style in ((True, "On the front", "o-"), (False, "Beaten on both", "x")):
        members = ordered[ordered["chosen"] == on_front]
        if len(members):
            points = members["validation_description_length"], members["validation_reconstruction"]
            axes.plot(*points, style, color=BLUE if on_front else GREY, markersize=4, label=label)
    axes.set(xlabel="Description length", ylabel="Reconstruction error")
    figure.legend(loc="outside lower center", ncols=2)
    return figure
