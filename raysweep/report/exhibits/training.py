"""Validation scores by epoch, and what each search tried and chose."""

import json
from functools import partial
from itertools import cycle

import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from raysweep.report.exhibits import base, cells
from raysweep.report.exhibits.base import Exhibits, Picture, Table, legend_below, panels, table
from raysweep.results.models import Model
from raysweep.results.names import BEST, attention_name, capitalised, encoder_name, settings_in_words
from raysweep.results.stored import SweepResults

_LOOKS = {
    "additive": (base.BLUE, "o"),
    "labelwise": ("black", "P"),
    "dot": (base.ORANGE, "s"),
    "logodds": (base.GREEN, "^"),
    "uniform": (base.PURPLE, "v"),
}
_LOSSES = {"validation_reconstruction": "Reconstruction error", "validation_fit": "Observer's error"}
_AIMS = {"validation_reconstruction": "Reconstruction error", "validation_description_length": "Description length"}


def learning_curves(results: SweepResults) -> Exhibits:
    for place, task in enumerate(results.manifest.tasks.values(), start=1):
        if models := [model for model in results.of_task(task.name) if model.first.is_seeded]:
            yield Picture(
                f"learning_curves{place}",
                f"Learning curves: {task.name}",
                "A line is the mean over seeds, and its band their range. Each seed keeps its best epoch. A curve that "
                "still rises at the end needed more epochs.",
                task.synthetic,
                draw=partial(_draw_classifiers, models, results.best(task.name), results.regression(task.name)),
            )
    for place, (name, trials) in enumerate(results.embeddings.groupby("task", sort=False), start=1):
        epochs = pd.concat(
            pd.DataFrame(results.store.record("trial", trial)["history"]).assign(setting=f"{prior}, λ = {strength:g}")
            for trial, prior, strength in trials[["trial_id", "prior", "lambda"]].to_numpy()
        )
        yield Picture(
            f"temporal{place}_learning_curves",
            f"Learning curves: {name}",
            "Means over folds, on validation patients. λ weighs the explanation's complexity.",
            trials["synthetic"].any(),
            draw=partial(_draw_autoencoders, epochs),
        )


def _by_epoch(axes: Axes, score: str) -> None:
    axes.set(xlabel="Epoch", ylabel=score)
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))


def _draw_classifiers(models: list[Model], best: Model | None, regression: Model | None) -> Figure:
    encoders = list(dict.fromkeys(model.first.encoder for model in models))
    figure, grid = panels(len(encoders), 3, (2.7, 2.4))
    for model in models:
        axes, attention = grid[encoders.index(model.first.encoder)], model.first.attention
        epochs = pd.concat(pd.DataFrame(record["history"]) for record in model.records)
        scores = epochs.groupby("epoch")["validation_roc_auc"]
        colour, marker = _LOOKS.get(attention, (base.AMBER, "D"))
        label = capitalised(f"{attention_name(attention)} attention")
        axes.plot(scores.mean(), color=colour, marker=marker, markersize=4, label=label)
        if model is best:
            axes.annotate(BEST, (scores.mean().index[-1], scores.mean().iloc[-1]), (3, 0), textcoords="offset points")
        axes.fill_between(list(scores.groups), scores.min(), scores.max(), color=colour, alpha=0.15, linewidth=0)
    for axes, encoder in zip(grid, encoders, strict=True):
        if regression:
            axes.axhline(regression.validation_roc_auc, color=base.GREY, linestyle=":", label="Regression")
        axes.set_title(encoder_name(encoder))
        _by_epoch(axes, "Validation ROC AUC")
    limits = [limit for axes in grid for limit in axes.get_ylim()]
    for axes in grid:
        axes.set_ylim(min(limits), max(limits))
    legend_below(figure)
    return figure


def _draw_autoencoders(epochs: pd.DataFrame) -> Figure:
    figure, grid = panels(len(_LOSSES), 2, (3.4, 2.8))
    settings = epochs.groupby("setting", sort=False)
    for place, ((setting, history), marker) in enumerate(zip(settings, cycle("os^vDPX*"))):
        colour = colormaps["viridis"](0.9 * place / len(settings))
        for axes, (column, label) in zip(grid, _LOSSES.items(), strict=True):
            axes.plot(history.groupby("epoch")[column].mean(), label=setting, color=colour, marker=marker, markersize=3)
            _by_epoch(axes, label)
    legend_below(figure, 4)
    return figure


def search_exhibits(results: SweepResults) -> Exhibits:
    candidates = results.searches
    classifiers, autoencoders = candidates[candidates["prior"].isna()], candidates[candidates["prior"].notna()]
    if classifiers["chosen"].any():
        yield _winners(results, classifiers)
    if len(front := autoencoders[autoencoders["chosen"]]):
        yield table(
            "search_fronts",
            "The front of reconstruction against description length",
            "The candidates that no other beats on both, on the first fold's validation patients. Reconstruction error "
            "is the mean squared error of the standardised variables.",
            front[["search_id", "task", "synthetic", "prior", "values", *_AIMS]].sort_values(["task", *_AIMS]),
            {"Task": cells.task, "Settings": _settings, **cells.numbers(_AIMS)},
        )
    finished = autoencoders[autoencoders["search_id"].isin(front["search_id"]) & (autoencoders["status"] == "done")]
    for place, (task, members) in enumerate(finished.groupby("task", sort=False), start=1):
        yield Picture(
            f"search_front{place}",
            f"Reconstruction against description length: {task}",
            "Each point is a candidate, on the first fold's validation patients. Lower is better on both axes.",
            members["synthetic"].any(),
            draw=partial(_draw_front, members),
        )


def _settings(row: cells.Row) -> str:
    return settings_in_words(json.loads(row["values"]))


def _winners(results: SweepResults, candidates: pd.DataFrame) -> Table:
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
            **cells.identity(results),
            "Settings": _settings,
            "ROC AUC": cells.number("validation_roc_auc", 3),
            "Without a search": cells.number("default_validation_roc_auc", 3),
            "Candidates": cells.text("candidates"),
            "Epochs": cells.pair(cells.count("epochs_run"), "of", cells.count("epochs_unstopped")),
        },
    )


def _draw_front(candidates: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes, ordered = figure.subplots(), candidates.sort_values("validation_description_length")
    for on_front, label, style in ((True, "On the front", "o-"), (False, "Beaten on both", "x")):
        if len(members := ordered[ordered["chosen"] == on_front]):
            points = members["validation_description_length"], members["validation_reconstruction"]
            axes.plot(*points, style, color=base.BLUE if on_front else base.GREY, markersize=4, label=label)
    axes.set(xlabel="Description length", ylabel="Reconstruction error")
    legend_below(figure, 2)
    return figure
