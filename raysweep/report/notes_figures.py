"""Paper A's figures 1, 2 and 4: a row of panels for each encoder, and a column for each task."""

import math
import textwrap
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from raysweep.report.exhibits import BLUE, GREEN, ORANGE, Picture
from raysweep.report.names import attention_name, encoder_name
from raysweep.report.results import OVERALL, Results

_CLASSES = {"Negative": (BLUE, "Predicted negative"), "Positive": (ORANGE, "Predicted positive")}
_CLASSES[OVERALL] = GREEN, "Several labels"
_BANDS = ("0–0.25", "0.25–0.5", "0.5–0.75", "0.75–1")
_MOST_JSD = math.log(2)
_READING = (
    "Each row of a panel is a histogram of the test documents whose largest attention weight is in that band, scaled "
    "to its own peak; the numbers count them, once a seed."
)

Panel = Callable[[Axes, pd.DataFrame], None]


def notes_figures(results: Results) -> Iterator[Picture]:
    if results.instances.empty:
        return
    epsilon = results.manifest.space["audit"]["epsilon"]
    largest = "Largest attention weight"
    adversary = f"The largest divergence from the model's attention found within ε = {epsilon:g} of its output"
    layouts: dict[str, tuple[str, str, str, Panel, tuple[str, str]]] = {
        "permutation_delta": (
            "figure1_permutation",
            "Figure 1. Shuffling attention",
            "The median change in output when attention is shuffled among a document's tokens. Near 0, the output "
            f"does not depend on where attention falls. {_READING}",
            partial(_bands, column="permutation_delta", limit=1.0),
            ("Median change in output (Δŷ)", largest),
        ),
        "search_jsd": (
            "figure2_search",
            "Figure 2. Adversarial attention, by the paper's search",
            f"{adversary}, by paper A's gradient search. {_READING}",
            partial(_bands, column="search_jsd", limit=_MOST_JSD),
            ("Adversary's divergence (JSD)", largest),
        ),
        "adversary_jsd": (
            "figure2_adversary",
            "Figure 2. Adversarial attention",
            f"{adversary}. Near 0.69, a wholly different attention gives the same prediction. {_READING}",
            partial(_bands, column="adversary_jsd", limit=_MOST_JSD),
            ("Adversary's divergence (JSD)", largest),
        ),
        "logodds_jsd": (
            "figure4_logodds",
            "Figure 4. Log odds at test",
            "Each point is a test document under one seed, with its attention replaced by the regression's log odds. "
            "At the lower right, very different attention gives the same output.",
            _scatter,
            ("Divergence of log odds (JSD)", "Change in output (Δŷ)"),
        ),
    }
    for column, (name, title, caption, panel, axes) in layouts.items():
        measured = results.instances[results.instances[column].notna() & (results.instances["attention"] != "uniform")]
        for attention, rows in measured.groupby("attention", sort=False):
            yield Picture(
                name=f"{name}_{attention}",
                title=f"{title}: {attention_name(attention)}",
                caption=caption,
                synthetic=rows["synthetic"].any(),
                draw=partial(_grid, rows, panel, *axes),
            )


def _grid(rows: pd.DataFrame, panel: Panel, across: str, up: str) -> Figure:
    encoders, tasks = list(rows["encoder"].unique()), list(rows["task"].unique())
    figure = Figure(figsize=(1.7 + 2.5 * len(tasks), 1.1 + 1.9 * len(encoders)), layout="constrained")
    grid = figure.subplots(len(encoders), len(tasks), squeeze=False, sharex=True, sharey=True)
    for (encoder, task), own in rows.groupby(["encoder", "task"]):
        panel(grid[encoders.index(encoder), tasks.index(task)], own)
    for axes, task in zip(grid[0], tasks, strict=True):
        axes.set_title(textwrap.fill(task, 28), fontweight="bold")
    for axes in grid[-1]:
        axes.set_xlabel(across)
    for axes, encoder in zip(grid[:, 0], encoders, strict=True):
        axes.set_ylabel(f"{encoder_name(encoder)}\n{up}")
    present = set(rows["predicted"])
    handles = [Patch(color=colour, label=label) for name, (colour, label) in _CLASSES.items() if name in present]
    figure.legend(handles=handles, loc="outside lower center", ncols=3)
    return figure


def _bands(axes: Axes, rows: pd.DataFrame, *, column: str, limit: float) -> None:
    edges = np.linspace(0, limit, 26)
    band = np.minimum(rows["max_attention"] * len(_BANDS), len(_BANDS) - 1).astype(int)
    for (level, predicted), own in rows.groupby([band, "predicted"]):
        counts = np.histogram(own[column].clip(0, limit), edges)[0]
        direction, colour = -1 if predicted == "Negative" else 1, _CLASSES[predicted][0]
        heights = level + direction * 0.45 * counts / counts.max()
        axes.stairs(heights, edges, baseline=level, fill=True, color=colour)
        axes.text(limit * 1.03, level + direction * 0.2, f"{len(own):,}", color=colour, fontsize=7, va="center")
    axes.hlines(range(len(_BANDS)), 0, limit, color="#BBBBBB", linewidth=0.5)
    axes.set(xlim=(-0.02 * limit, 1.2 * limit), ylim=(-0.55, len(_BANDS) - 0.45))
    axes.set_yticks(range(len(_BANDS)), _BANDS)
    axes.set_xticks([0, limit / 2, limit], ["0", f"{limit / 2:.2g}", f"{limit:.2g}"])


def _scatter(axes: Axes, rows: pd.DataFrame) -> None:
    colours = [_CLASSES[predicted][0] for predicted in rows["predicted"]]
    axes.scatter(rows["logodds_jsd"], rows["logodds_delta"], s=6, c=colours, alpha=0.5, linewidths=0, rasterized=True)
    axes.set(xlim=(-0.02, _MOST_JSD + 0.02), ylim=(-0.03, 1.03))
