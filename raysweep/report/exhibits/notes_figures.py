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

from raysweep.report.exhibits.base import BLUE, GREEN, ORANGE, Picture
from raysweep.report.small_counts import HIDDEN, LEAST, rounded
from raysweep.results.models import OVERALL, Model, per_label_note
from raysweep.results.names import attention_name, encoder_name
from raysweep.results.stored import SweepResults

_CLASSES = {"Negative": (BLUE, "Predicted negative"), "Positive": (ORANGE, "Predicted positive")}
_CLASSES[OVERALL] = GREEN, "Several labels"
_BANDS = ("0–0.25", "0.25–0.5", "0.5–0.75", "0.75–1")
_MOST_JSD = math.log(2)
_READING = (
    "Each row of a panel is a histogram of the test documents whose largest attention weight is in that band, scaled "
    "to its own peak; the numbers count them, once a seed."
)

Panel = Callable[[Axes, pd.DataFrame], None]


def notes_figures(results: SweepResults, aggregate: bool) -> Iterator[Picture]:
    least = LEAST if aggregate else 1
    epsilon = results.manifest.space["audit"]["epsilon"]
    largest = "Largest attention weight"
    adversary = f"The largest divergence from the model's attention found within ε = {epsilon:g} of its output"
    layouts: dict[str, tuple[str, str, str, Panel, tuple[str, str]]] = {
        "permutation_delta": (
            "figure1_permutation",
            "Figure 1. Shuffling attention",
            "The median change in output when attention is shuffled among a document's tokens. Near 0, the output "
            f"does not depend on where attention falls. {_READING}",
            partial(_bands, least=least, column="permutation_delta", limit=1.0),
            ("Median change in output (Δŷ)", largest),
        ),
        "search_jsd": (
            "figure2_search",
            "Figure 2. Adversarial attention, by the paper's search",
            f"{adversary}, by paper A's gradient search. {_READING}",
            partial(_bands, least=least, column="search_jsd", limit=_MOST_JSD),
            ("Adversary's divergence (JSD)", largest),
        ),
        "adversary_jsd": (
            "figure2_adversary",
            "Figure 2. Adversarial attention",
            f"{adversary}. Near 0.69, a wholly different attention gives the same prediction. {_READING}",
            partial(_bands, least=least, column="adversary_jsd", limit=_MOST_JSD),
            ("Adversary's divergence (JSD)", largest),
        ),
        "logodds_jsd": (
            "figure4_logodds",
            "Figure 4. Log odds at test",
            f"Each {'square holds test documents' if aggregate else 'point is a test document under one seed'}, with "
            "attention replaced by the regression's log odds. "
            "At the lower right, very different attention gives the same output.",
            _squares if aggregate else _scatter,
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
                + f" Bins with under {LEAST} patients are left out, and the others are rounded." * aggregate,
                synthetic=any(model.task.synthetic for model in models),
                draw=partial(_grid, models, column, panel, *axes),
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


def _grid(models: list[Model], column: str, panel: Panel, across: str, up: str) -> Figure:
    places = {(model.first.encoder, model.task.name): model for model in models}
    encoders, tasks = (list(dict.fromkeys(names)) for names in zip(*places, strict=True))
    figure = Figure(figsize=(max(1.5 + 2.4 * len(tasks), 4.6), 1.1 + 1.9 * len(encoders)), layout="constrained")
    grid = figure.subplots(len(encoders), len(tasks), squeeze=False, sharex=True, sharey=True)
    for (row, place), axes in np.ndenumerate(grid):
        if model := places.get((encoders[row], tasks[place])):
            panel(axes, _documents(model, column))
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
    figure.legend(handles=handles, loc="outside lower center", ncols=3)
    return figure


def _bands(axes: Axes, rows: pd.DataFrame, *, column: str, limit: float, least: int) -> None:
    edges, seeds = np.linspace(0, limit, 26), rows["seed"].nunique()
    band = np.minimum(rows["max_attention"] * len(_BANDS), len(_BANDS) - 1).astype(int)
    for (level, predicted), members in rows.groupby([band, "predicted"]):
        bins = members.groupby(np.digitize(members[column], edges[1:-1]))["patient"]
        counts = bins.size().where(bins.nunique() >= least, 0).reindex(range(len(edges) - 1), fill_value=0)
        counts = counts if least == 1 else pd.Series(rounded(counts / seeds) * seeds).astype(int)
        direction, colour = -1 if predicted == "Negative" else 1, _CLASSES[predicted][0]
        heights = level + direction * 0.45 * counts.to_numpy() / (counts.max() or 1)
        axes.stairs(heights, edges, baseline=level, fill=True, color=colour)
        total = f"{counts.sum():,}" if counts.any() else HIDDEN if members["patient"].nunique() < least else ""
        axes.text(limit * 1.03, level + direction * 0.2, total, color=colour, fontsize=7, va="center")
    axes.hlines(range(len(_BANDS)), 0, limit, color="#BBBBBB", linewidth=0.5)
    axes.set(xlim=(-0.02 * limit, 1.2 * limit), ylim=(-0.55, len(_BANDS) - 0.45))
    axes.set_yticks(range(len(_BANDS)), _BANDS)
    axes.set_xticks([0, limit / 2, limit], ["0", f"{limit / 2:.2g}", f"{limit:.2g}"])


def _scatter(axes: Axes, rows: pd.DataFrame) -> None:
    for predicted, members in rows.groupby("predicted"):
        colour = _CLASSES[predicted][0]
        axes.scatter(
            members["logodds_jsd"], members["logodds_delta"], 6, colour, alpha=0.5, linewidths=0, rasterized=True
        )
    axes.set(xlim=(-0.02, _MOST_JSD + 0.02), ylim=(-0.03, 1.03))


def _squares(axes: Axes, rows: pd.DataFrame) -> None:
    """Each square's area follows its number of patients."""
    across, up = ((rows[name] * 10).astype(int).clip(upper=9) / 10 + 0.05 for name in ("logodds_jsd", "logodds_delta"))
    patients = rows.groupby(["predicted", across, up])["patient"].nunique()
    patients = patients[patients >= LEAST].map(rounded)
    for (predicted, x, y), number in patients.items():
        side = {"Negative": -0.02, "Positive": 0.02}.get(predicted, 0)
        axes.plot(x + side, y, "s", color=_CLASSES[predicted][0], markersize=2 + 7 * (number / patients.max()) ** 0.5)
    axes.set(xlim=(-0.02, _MOST_JSD + 0.02), ylim=(-0.03, 1.03))
