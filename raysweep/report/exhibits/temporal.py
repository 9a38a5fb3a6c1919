"""Paper B's table 1 and figures 3 to 5, the trade-off over λ, and the controls."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from raysweep.report.exhibits import cells
from raysweep.report.exhibits.base import BLUE, EMBEDDING_PAPER, GREEN, GREY, ORANGE, Exhibits, Picture, Table, table
from raysweep.report.exhibits.temporal_checks import published_tables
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
_COSTS = {
    "reconstruction_r2": "Reconstruction R²",
    "measured_r2": "R², measured",
    "observer_r2": "Observer R²",
    "prior_mass": "Prior mass",
    "description_length": "Description length",
    "distinct_variables": "Leading variables",
}
_CONTROLS = {
    "reconstruction_r2": "Reconstruction R²",
    "observer_r2": "Observer R²",
    "prior_mass": "Prior mass",
    "encoder_mass": "Own group's share",
    "probe_roc_auc": "Probe ROC AUC",
    "inputs_probe_roc_auc": "Probe on inputs",
}
_TRADE_OFF = {
    "reconstruction_r2": ("Reconstruction R²", BLUE, "o"),
    "observer_r2": ("Observer R²", ORANGE, "s"),
    "prior_mass": ("Prior mass (observer)", GREEN, "^"),
    "encoder_mass": ("Own group's share (encoder)", GREY, "v"),
}


def temporal_exhibits(results: SweepResults) -> Exhibits:
    if results.embeddings.empty:
        return
    done = results.embeddings_and_controls
    yield _summary(
        "temporal_table1",
        "The cost of explainability",
        "The mean ± SD over folds, on held-out patients. Reconstruction R² is averaged over variables, imputed hours "
        "included; “measured” counts real measurements alone. Observer R² is how well the explanation reproduces the "
        "embedding. Prior mass is the share of the explanation on each dimension's own group. λ weighs the "
        "explanation's simplicity, under a clinical prior (aware) or none (agnostic). Description length is the "
        "explanation's error plus its complexity, and compares only within one prior. The last column counts the "
        "variables that lead the dimensions' explanations." + _caveat(results, done, "a high prior mass"),
        results.embeddings,
        _COSTS,
        after=f"Table 1 {EMBEDDING_PAPER}",
    )
    yield from published_tables(done)
    outcomes = "; ".join(f"{name}: {task.outcome}" for name, task in results.manifest.series.items() if task.outcome)
    yield _summary(
        "temporal_controls",
        "Controls",
        "The observer is trained to agree with the prior, so prior mass says nothing of the encoder. "
        "Own group's share is how much of a dimension's change comes from its own group, when each group in turn is "
        "swapped for another patient's. A shuffled prior deals the variables into arbitrary groups, anew in each fold. "
        "PCA has as many components as the embedding has dimensions. The probe is a logistic regression from each "
        f"hour's embedding, or from all its inputs, to the outcome ({outcomes or 'the data has none'}). An embedding "
        "needs no training to carry some of its inputs, so the probe's score alone shows nothing learnt."
        + _caveat(results, done, "a high prior mass or own group's share"),
        done,
        _CONTROLS,
    )
    for place, series in enumerate(results.manifest.series.values(), start=1):
        yield from _figures(results, place, series, done[done["task"] == series.name])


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


def _summary(
    name: str, title: str, caption: str, folds: pd.DataFrame, headings: Mapping[str, str], after: str = ""
) -> Table:
    shown: dict[str, cells.Column] = {
        "Task": cells.task,
        "Prior": lambda row: _PRIORS[row["prior"]],
        "λ": lambda row: "" if row["prior"] in ("pca", "untrained") else f"{row['lambda']:g}",
        "Folds": cells.text("folds"),
    }
    statistics = {"folds": ("fold", "size")}
    for column, heading in headings.items():
        if folds[column].notna().any():
            statistics |= {column: (column, "mean"), f"{column}_sd": (column, "std")}
            shown[heading] = cells.spread(column, f"{column}_sd", 1 if column == "distinct_variables" else 3)
    frame = folds.groupby(["task", "prior", "lambda", "config_id", "synthetic"], sort=False).agg(**statistics)
    return table(name, title, caption, frame.reset_index(), shown, after=after)


def _figures(results: SweepResults, place: int, series: SeriesEntry, done: pd.DataFrame) -> Exhibits:
    def picture(name: str, title: str, caption: str, draw: Callable[[], Figure], published: int = 0) -> Picture:
        name, title = f"temporal{place}_{name}", f"{title}: {series.name}"
        after = f"Figure {published} {EMBEDDING_PAPER}" if published else ""
        return Picture(name, title, caption, series.synthetic, after=after, draw=draw)

    groups, aware = list(series.groups), done[done["prior"] == "aware"]
    shares = partial(_draw_maps, rows=series.variables, scale="Share of the dimension's explanation")
    if groups:
        prior = {"": series.membership / series.membership.sum(axis=1, keepdims=True)}
        caption = "Each column is a dimension, and shows the variables that it is meant to draw on."
        yield picture("figure3_prior", "The prior", caption, partial(shares, prior, groups), published=3)
    if agnostic := _mean_maps(results, done[done["prior"] == "agnostic"].drop_duplicates("lambda"), "q"):
        numbers = [str(number + 1) for number in range(len(next(iter(agnostic.values()))))]
        yield picture(
            "figure4_agnostic",
            "Explanations without a prior",
            "The observer's mean attention Q on held-out patients, for one fold: with no prior, dimensions do not "
            "correspond between folds.",
            partial(shares, agnostic, numbers),
            published=4,
        )
    if aware.empty:
        return
    strengths = sorted(set(aware["lambda"]))
    ends = aware[aware["lambda"].isin([*strengths[:2], strengths[-1]])]
    yield picture(
        "figure5_aware",
        "Explanations under the prior",
        "The observer's mean attention Q on held-out patients, averaged over folds. At λ = 0 the prior has no say."
        + _caveat(results, done, "a likeness to the prior"),
        partial(shares, _mean_maps(results, ends, "q"), groups),
        published=5,
    )
    yield picture(
        "dependence",
        "What the encoder depends on",
        "Each row swaps one group's variables for another patient's. On the diagonal is the share of a dimension's "
        "change that comes from its own group." + _caveat(results, done, "a dark diagonal"),
        partial(_draw_maps, _mean_maps(results, ends, "dependence"), groups, groups, "Share of the dimension's change"),
    )
    yield picture(
        "trade_off",
        "The trade-off over λ",
        "Means over folds under the prior, with bars of one SD."
        + _caveat(results, done, "the rise in prior mass and own group's share after λ = 0"),
        partial(_draw_trade_off, done),
    )


def _mean_maps(results: SweepResults, folds: pd.DataFrame, name: str) -> dict[str, np.ndarray]:
    return {
        f"λ = {strength:g}": np.mean([results.store.arrays("trial", trial, "maps")[name] for trial in trials], axis=0)
        for strength, trials in folds.groupby("lambda")["trial_id"]
    }


def _draw_maps(maps: Mapping[str, np.ndarray], dimensions: list[str], rows: list[str], scale: str) -> Figure:
    width, height = 2.2 + len(maps) * (0.3 + 0.17 * len(dimensions)), 2.0 + 0.14 * len(rows)
    figure = Figure(figsize=(width, max(height, 3.6)), layout="constrained")
    grid = figure.subplots(1, len(maps), sharey=True, squeeze=False)[0]
    for axes, (title, values) in zip(grid, maps.items(), strict=True):
        edges = (np.arange(count + 1) - 0.5 for count in values.shape)
        mesh = axes.pcolormesh(*edges, values.T, vmin=0, vmax=1, cmap=colormaps["Blues"].resampled(_SHADES))
        axes.set_xticks(range(len(dimensions)), dimensions, fontsize=8, rotation=0 if dimensions[0] == "1" else 90)
        axes.set_yticks(range(len(rows)), rows, fontsize=8)
        axes.set(title=title, xlabel="Dimension", ylim=(len(rows) - 0.5, -0.5))
    figure.colorbar(mesh, ax=grid, label=scale, aspect=40)
    return figure


def _draw_trade_off(done: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(7.2, 3.4), layout="constrained")
    axes, aware = figure.subplots(), done[done["prior"] == "aware"].groupby("lambda")
    for column, (label, colour, marker) in _TRADE_OFF.items():
        means, sds = aware[column].mean(), aware[column].std().fillna(0)
        axes.errorbar(means.index, means, sds, color=colour, marker=marker, markersize=4, capsize=2, label=label)
    if len(pca := done[done["prior"] == "pca"]):
        axes.axhline(pca["reconstruction_r2"].mean(), color=BLUE, linestyle=":", label="PCA's reconstruction R²")
    if len(untrained := done[done["prior"] == "untrained"]):
        for column, level in untrained[["observer_r2", "encoder_mass"]].mean().items():
            label, colour, _ = _TRADE_OFF[column]
            axes.axhline(level, color=colour, linestyle="--", linewidth=1, label=f"{label}, untrained")
    axes.set(xlabel="λ, the weight on agreeing with the prior", ylabel="R², or share", xticks=list(aware.groups))
    axes.set_ylim(min(0, axes.get_ylim()[0]), 1.03)
    figure.legend(loc="outside right center")
    return figure
