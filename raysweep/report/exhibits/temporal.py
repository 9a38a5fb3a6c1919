"""Paper B's table 1 and figures 3 to 5, the trade-off over λ, and the controls."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from raysweep.report.exhibits.base import (
    BLUE,
    EMBEDDING_PAPER,
    GREEN,
    GREY,
    ORANGE,
    Picture,
    Table,
    spread,
    table,
    task_name,
)
from raysweep.report.exhibits.temporal_checks import prior_test_tables, published_tables
from raysweep.results.stored import SweepResults
from raysweep.store.entries import SeriesEntry

_SHADES = 40  # with 50 or more, matplotlib draws the scale as a bitmap
_PRIORS = {
    "aware": "Aware",
    "agnostic": "Agnostic",
    "shuffled": "Shuffled prior",
    "pca": "PCA",
    "untrained": "Untrained",
}
_PUBLISHED = {"figure3_prior": 3, "figure4_agnostic": 4, "figure5_aware": 5}
_TRADE_OFF = {
    "reconstruction_r2": ("Reconstruction R²", BLUE, "o"),
    "observer_r2": ("Observer R²", ORANGE, "s"),
    "prior_mass": ("Prior mass (observer)", GREEN, "^"),
    "encoder_mass": ("Own group's share (encoder)", GREY, "v"),
}


def temporal_exhibits(results: SweepResults) -> Iterator[Table | Picture]:
    done = results.folds[results.folds["status"] == "done"].rename(columns={"lambda": "strength"})
    models = done[done["prior"].isin(["aware", "agnostic"])]
    if models.empty:
        yield from prior_test_tables(results)
        return
    costs = _summary(
        models,
        "temporal_table1",
        "The cost of explainability",
        "The mean ± SD over folds, on held-out patients. Reconstruction R² is averaged over variables, imputed hours "
        "included; “measured” counts real measurements alone. Observer R² is how well the explanation reproduces the "
        "embedding. Prior mass is the share of the explanation on each dimension's own group. λ weighs the "
        "explanation's simplicity, under a clinical prior (aware) or none (agnostic). Description length is the "
        "explanation's error plus its complexity, and compares only within one prior. The last column counts the "
        "variables that lead the dimensions' explanations." + _caveat(results, done, "a high prior mass"),
        {
            "reconstruction_r2": "Reconstruction R²",
            "measured_r2": "R², measured",
            "observer_r2": "Observer R²",
            "prior_mass": "Prior mass",
            "description_length": "Description length",
            "distinct_variables": "Leading variables",
        },
    )
    yield replace(costs, after=f"Table 1 {EMBEDDING_PAPER}")
    yield from published_tables(done)
    outcomes = "; ".join(f"{name}: {task.outcome}" for name, task in results.manifest.series.items() if task.outcome)
    yield _summary(
        done,
        "temporal_controls",
        "Controls",
        "The observer is trained to agree with the prior, so prior mass says nothing of the encoder. "
        "Own group's share is how much of a dimension's change comes from its own group, when each group in turn is "
        "swapped for another patient's. A shuffled prior deals the variables into arbitrary groups, anew in each fold. "
        "PCA has as many components as the embedding has dimensions. The probe is a logistic regression from each "
        f"hour's embedding, or from all its inputs, to the outcome ({outcomes or 'the data has none'}). An embedding "
        "needs no training to carry some of its inputs, so the probe's score alone shows nothing learnt."
        + _caveat(results, done, "a high prior mass or own group's share"),
        {
            "reconstruction_r2": "Reconstruction R²",
            "observer_r2": "Observer R²",
            "prior_mass": "Prior mass",
            "encoder_mass": "Own group's share",
            "probe_roc_auc": "Probe ROC AUC",
            "inputs_probe_roc_auc": "Probe on inputs",
        },
    )
    yield from prior_test_tables(results)
    for number, series in enumerate(results.manifest.series.values(), start=1):
        for name, title, caption, draw in _figures(results, series, done[done["task"] == series.name]):
            yield Picture(
                name=f"temporal{number}_{name}",
                title=f"{title}: {series.name}",
                caption=caption,
                synthetic=series.synthetic,
                after=f"Figure {_PUBLISHED[name]} {EMBEDDING_PAPER}" if name in _PUBLISHED else "",
                draw=draw,
            )


def _caveat(results: SweepResults, done: pd.DataFrame, what: str) -> str:
    """To end a caption in which `what` could pass for something learnt."""
    if not done["prior"].eq("aware").any():
        return ""
    start = ""
    if results.manifest.space["temporal"]["recipe"] == "tuned":
        start = (
            f" Under a prior, at any λ above 0, each dimension starts as its own group's first principal component. So "
            f"{what} is there from the start, whatever the groups, and shows nothing that was learnt."
        )
    if done["prior"].eq("untrained").any():
        return (
            f"{start} The Untrained row of the controls is the aware model before its first epoch: only a change "
            "from that row is due to training."
        )
    return f"{start} This sweep has no Untrained row to compare with. Run its raysweep.tune command again to add one."


def _summary(rows: pd.DataFrame, name: str, title: str, caption: str, columns: Mapping[str, str]) -> Table:
    columns = {column: heading for column, heading in columns.items() if rows[column].notna().any()}
    statistics = {f"{column}{end}": (column, how) for column in columns for end, how in (("", "mean"), ("_sd", "std"))}
    groups = rows.groupby(["task", "prior", "strength", "config_id", "synthetic"], sort=False)
    frame = groups.agg(folds=("fold", "size"), **statistics).reset_index().rename(columns={"strength": "lambda"})

    def cell(column: str, row: Any) -> str:
        return spread(getattr(row, column), getattr(row, f"{column}_sd"), 1 if column == "distinct_variables" else 3)

    shown = {
        "Task": task_name,
        "Prior": lambda row: _PRIORS[row.prior],
        "λ": lambda row: "" if row.prior in ("pca", "untrained") else f"{frame['lambda'][row.Index]:g}",
        "Folds": lambda row: row.folds,
    }
    return table(name, title, caption, frame, shown | {columns[column]: partial(cell, column) for column in columns})


def _figures(results: SweepResults, series: SeriesEntry, done: pd.DataFrame) -> Iterator[tuple[str, str, str, Any]]:
    def maps(prior: str, name: str, *, first_fold_only: bool = False) -> dict[str, np.ndarray]:
        rows = done[done["prior"] == prior]
        return {
            f"λ = {strength:g}": np.mean(
                [results.store.arrays("trial", trial, "maps")[name] for trial in folds], axis=0
            )
            for strength, trials in rows.groupby("strength")["trial_id"]
            for folds in [trials[:1] if first_fold_only else trials]
        }

    groups, share = list(series.groups), "Share of the dimension's explanation"
    if groups:
        membership = series.membership
        prior = {"": membership / membership.sum(axis=1, keepdims=True)}
        caption = "Each column is a dimension, and shows the variables that it is meant to draw on."
        yield (
            "figure3_prior",
            "The prior",
            caption,
            partial(_heat_maps, prior, groups, series.variables, share),
        )
    if agnostic := maps("agnostic", "q", first_fold_only=True):
        numbers = [str(number + 1) for number in range(len(next(iter(agnostic.values()))))]
        yield (
            "figure4_agnostic",
            "Explanations without a prior",
            "The observer's mean attention Q on held-out patients, for one fold: with no prior, dimensions do not "
            "correspond between folds.",
            partial(_heat_maps, agnostic, numbers, series.variables, share),
        )
    if aware := maps("aware", "q"):
        yield (
            "figure5_aware",
            "Explanations under the prior",
            "The observer's mean attention Q on held-out patients, averaged over folds. At λ = 0 the prior has no say."
            + _caveat(results, done, "a likeness to the prior"),
            partial(_heat_maps, _ends(aware), groups, series.variables, share),
        )
        yield (
            "dependence",
            "What the encoder depends on",
            "Each row swaps one group's variables for another patient's. On the diagonal is the share of a "
            "dimension's change that comes from its own group." + _caveat(results, done, "a dark diagonal"),
            partial(_heat_maps, _ends(maps("aware", "dependence")), groups, groups, "Share of the dimension's change"),
        )
        yield (
            "trade_off",
            "The trade-off over λ",
            "Means over folds under the prior, with bars of one SD."
            + _caveat(results, done, "the rise in prior mass and own group's share after λ = 0"),
            partial(_trade_off, done),
        )


def _ends(by_strength: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The two smallest λ and the largest."""
    names = list(by_strength)
    return {name: by_strength[name] for name in (*names[:2], names[-1])}


def _heat_maps(panels: Mapping[str, np.ndarray], dimensions: list[str], rows: list[str], scale: str) -> Figure:
    size = 2.2 + len(panels) * (0.3 + 0.17 * len(dimensions)), 2.0 + 0.14 * len(rows)
    figure = Figure(figsize=(size[0], max(size[1], 3.6)), layout="constrained")
    grid = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, values) in zip(grid, panels.items(), strict=True):
        edges = (np.arange(count + 1) - 0.5 for count in values.shape)
        cells = axes.pcolormesh(*edges, values.T, vmin=0, vmax=1, cmap=colormaps["Blues"].resampled(_SHADES))
        axes.set_xticks(range(len(dimensions)), dimensions, fontsize=8, rotation=0 if dimensions[0] == "1" else 90)
        axes.set_yticks(range(len(rows)), rows, fontsize=8)
        axes.set(title=title, xlabel="Dimension", ylim=(len(rows) - 0.5, -0.5))
    figure.colorbar(cells, ax=grid, label=scale, aspect=40)
    return figure


def _trade_off(done: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(7.2, 3.4), layout="constrained")
    axes, aware = figure.subplots(), done[done["prior"] == "aware"].groupby("strength")
    for column, (label, colour, marker) in _TRADE_OFF.items():
        means, sds = aware[column].mean(), aware[column].std().fillna(0)
        axes.errorbar(means.index, means, sds, color=colour, marker=marker, markersize=4, capsize=2, label=label)
    if len(pca := done[done["prior"] == "pca"]):
        axes.axhline(pca["reconstruction_r2"].mean(), color=BLUE, linestyle=":", label="PCA's reconstruction R²")
    if len(untrained := done[done["prior"] == "untrained"]):
        for column in ("observer_r2", "encoder_mass"):
            label, colour, _ = _TRADE_OFF[column]
            axes.axhline(
                untrained[column].mean(), color=colour, linestyle="--", linewidth=1, label=f"{label}, untrained"
            )
    axes.set(xlabel="λ, the weight on agreeing with the prior", ylabel="R², or share", xticks=list(aware.groups))
    axes.set_ylim(min(0, axes.get_ylim()[0]), 1.03)
    figure.legend(loc="outside right center")
    return figure
