"""Paper A's figures 1, 2 and 4: a row of panels for each encoder, and a column for each task."""

import math
import textwrap
from collections.abc import Callable, Collection, Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from raysweep.report.exhibits.base import BLUE, GREEN, JAIN, ORANGE, Picture
from raysweep.report.small_counts import HIDDEN, LEAST, rounded
from raysweep.results.models import OVERALL, Model, per_label_note
from raysweep.results.names import BEST, attention_name, encoder_name
from raysweep.results.stored import SweepResults

_CLASSES = {"Negative": (BLUE, "Predicted negative"), "Positive": (ORANGE, "Predicted positive")}
_CLASSES[OVERALL] = GREEN, "Several labels"
_BANDS = ("0–0.25", "0.25–0.5", "0.5–0.75", "0.75–1")
_MOST_JSD = math.log(2)
_READING = (
    "Each row of a panel is a histogram of the test documents whose largest attention weight is in that band, scaled "
    "to its own peak; the numbers count them, once a seed."
)
_BINS_LEFT_OUT = f" Bins with {HIDDEN} patients are left out, and the other counts are rounded."
_LEFT_OUT = f" Places with {HIDDEN} patients are left out, and the others are rounded."

Panel = Callable[[Axes, pd.DataFrame], None]


def notes_figures(results: SweepResults, aggregate: bool) -> Iterator[Picture]:
    least = LEAST if aggregate else 1
    epsilon = results.manifest.space["audit"]["epsilon"]
    largest = "Largest attention weight"
    adversary = f"The largest divergence from the model's attention found within ε = {epsilon:g} of its output"
    layouts: dict[str, tuple[str, str, str, Panel, tuple[str, str]]] = {
        "permutation_delta": (
            "figure1_permutation",
            "Shuffling attention",
            "The median change in output when attention is shuffled among a document's tokens. Near 0, the output "
            f"does not depend on where attention falls. {_READING}",
            partial(_bands, least=least, column="permutation_delta", limit=1.0),
            ("Median change in output (Δŷ)", largest),
        ),
        "search_jsd": (
            "figure2_search",
            "Adversarial attention, by search",
            f"{adversary}, by Jain et al.'s gradient search. {_READING}",
            partial(_bands, least=least, column="search_jsd", limit=_MOST_JSD),
            ("Adversary's divergence (JSD)", largest),
        ),
        "adversary_jsd": (
            "figure2_adversary",
            "Adversarial attention",
            f"{adversary}. Near 0.69, a wholly different attention gives the same prediction. {_READING}",
            partial(_bands, least=least, column="adversary_jsd", limit=_MOST_JSD),
            ("Adversary's divergence (JSD)", largest),
        ),
        "logodds_jsd": (
            "figure4_logodds",
            "Log odds at test",
            "Attention is replaced by the regression's log odds, and a mark's area grows with the test patients near "
            "it. At the lower right, very different attention gives the same output.",
            partial(_marks, least=least),
            ("Divergence of log odds (JSD)", "Change in output (Δŷ)"),
        ),
    }
    for column, (name, title, caption, panel, axes) in layouts.items():
        measured = [model for model in results.models if model.first.is_judged and model.has(column)]
        for attention in dict.fromkeys(model.first.attention for model in measured):
            models = [model for model in measured if model.first.attention == attention]
            yield Picture(
                name=f"{name}_{attention}",
                title=f"{title}: {attention_name(attention)}",
                caption=caption
                + per_label_note(models)
                + (_LEFT_OUT if column == "logodds_jsd" else _BINS_LEFT_OUT) * aggregate,
                after=f"Figure {name.removeprefix('figure')[0]} {JAIN}",
                synthetic=any(model.task.synthetic for model in models),
                draw=partial(_grid, results.best_ids, models, column, panel, *axes),
            )


def _documents(model: Model, column: str) -> pd.DataFrame:
    """One row a seed and test document."""
    columns = {name: model.audited(name) for name in {column, "max_attention", "logodds_delta"}}
    columns["patient"] = np.broadcast_to(model.test.patients[:, None], columns[column].shape)
    columns["seed"] = np.indices(columns[column].shape)[0]
    classes = (
        pd.DataFrame({name: values[members] for name, values in columns.items()}).assign(predicted=predicted)
        for predicted, members in model.classes.items()
    )
    return pd.concat(classes, ignore_index=True).dropna(subset=[column, "max_attention"])


def _grid(best: Collection[str], models: list[Model], column: str, panel: Panel, across: str, up: str) -> Figure:
    places = {(model.first.encoder, model.task.name): model for model in models}
    encoders, tasks = (list(dict.fromkeys(names)) for names in zip(*places, strict=True))
    figure = Figure(figsize=(max(1.5 + 2.4 * len(tasks), 4.6), 1.1 + 1.9 * len(encoders)), layout="constrained")
    grid = figure.subplots(len(encoders), len(tasks), squeeze=False, sharex=True, sharey=True)
    for (row, place), axes in np.ndenumerate(grid):
        if model := places.get((encoders[row], tasks[place])):
            panel(axes, _documents(model, column))
            axes.set_title(BEST * (model.first.config_id in best), loc="left")
        else:
            axes.text(0.5, 0.5, "Not finished", ha="center", transform=axes.transAxes)
    for axes, task in zip(grid[0], tasks, strict=True):
        axes.set_title(textwrap.fill(task, 28), fontweight="bold")
    for axes in grid[-1]:
        axes.set_xlabel(across)
    for axes, encoder in zip(grid[:, 0], encoders, strict=True):
        axes.set_ylabel(f"{textwrap.fill(encoder_name(encoder), 26)}\n{up}")
    present = {name for model in models for name in model.classes}
    handles = [Patch(color=colour, label=label) for name, (colour, label) in _CLASSES.items() if name in present]
    figure.legend(handles=handles, loc="outside lower center", ncols=2 if len(tasks) < 3 else 4)
    return figure


def _bands(axes: Axes, rows: pd.DataFrame, *, column: str, limit: float, least: int) -> None:
    edges, seeds = np.linspace(0, limit, 26), rows["seed"].nunique()
    band = np.minimum(rows["max_attention"] * len(_BANDS), len(_BANDS) - 1).astype(int)
    for (level, predicted), members in rows.groupby([band, "predicted"]):
        places = np.digitize(members[column], edges[1:-1])
        counts, patients = (
            np.bincount(some, minlength=len(edges) - 1)
            for some in (places, np.unique([places, members["patient"]], axis=1)[0])
        )
        counts = counts * (patients >= least)
        if not (total := counts.sum()):
            continue
        if least > 1:
            counts, total = (rounded(exact / seeds) * seeds for exact in (counts, total))
        direction, colour = -1 if predicted == "Negative" else 1, _CLASSES[predicted][0]
        axes.stairs(level + direction * 0.45 * counts / counts.max(), edges, baseline=level, fill=True, color=colour)
        axes.text(limit * 1.03, level + direction * 0.2, f"{total:,.0f}", fontsize=7, va="center")
    axes.hlines(range(len(_BANDS)), 0, limit, color="#BBBBBB", linewidth=0.5)
    axes.set(xlim=(-0.02 * limit, 1.2 * limit), ylim=(-0.55, len(_BANDS) - 0.45))
    axes.set_yticks(range(len(_BANDS)), _BANDS)
    axes.set_xticks([0, limit / 2, limit], ["0", f"{limit / 2:.2g}", f"{limit:.2g}"])


def _marks(axes: Axes, rows: pd.DataFrame, *, least: int) -> None:
    """Binned, since a mark for each document would make a very large drawing."""
    bins = 40 if least == 1 else 10
    x, y = ((rows[name] * bins).astype(int).clip(upper=bins - 1) for name in ("logodds_jsd", "logodds_delta"))
    patients = rows.groupby(["predicted", x, y])["patient"].nunique()
    patients = patients if least == 1 else patients[patients >= least].map(lambda count: float(rounded(count)))
    for predicted, own in patients.groupby("predicted"):
        across, up = ((own.index.get_level_values(level) + 0.5) / bins for level in (1, 2))
        across += {"Negative": -0.2, "Positive": 0.2}.get(predicted, 0) / bins
        areas = 4 + 70 * own / patients.max()
        axes.scatter(across, up, areas, _CLASSES[predicted][0], alpha=0.7, linewidths=0)
    axes.set(xlim=(-0.02, _MOST_JSD + 0.02), ylim=(-0.03, 1.03), xticks=[0, 0.3, 0.6], yticks=[0, 0.5, 1])
