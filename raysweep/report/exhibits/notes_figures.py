"""Paper A's figures. 1, 2 and 4 have a row for each encoder; 3 maps where a counterfactual attention differs."""

import math
import textwrap
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from raysweep.findings import HIDDEN, rounded
from raysweep.limits import LEAST_COUNT
from raysweep.report.exhibits.base import BLUE, GREEN, JAIN, ORANGE, Picture, legend_below, panels, per_label_note
from raysweep.results.cases import ATTENTION, LIKE_LOG_ODDS, REPLACEABLE, Case, adversary_of
from raysweep.results.models import OVERALL, Model
from raysweep.results.names import BEST, attention_name, encoder_name
from raysweep.results.stored import SweepResults

_CLASSES = {"Negative": (BLUE, "Predicted negative"), "Positive": (ORANGE, "Predicted positive")}
_CLASSES[OVERALL] = GREEN, "Several labels"
_BANDS = ("0–0.25", "0.25–0.5", "0.5–0.75", "0.75–1")
_MOST_JSD = math.log(2)
_READING = (
    "Each row of a panel is a histogram of the test examples whose largest attention weight is in that band, scaled "
    "to its own peak; the numbers count them, once a seed."
)
_COUNTERFACTUALS = {"adversary": ("Adversary", REPLACEABLE), "logodds": ("Log odds", LIKE_LOG_ODDS)}
_COLUMNS, _LONGEST_WORD, _AROUND, _DEEPEST = 96, 30, 10, 0.65
_MOST_BARS, _LEAST_BAR = 4, 0.005
_OWN, _OTHER = "The model's own attention", "The other attention"


@dataclass(frozen=True)
class _Layout:
    column: str
    number: int
    """In the paper."""
    name: str
    title: str
    caption: str
    panel: Callable[..., None]
    across: str
    up: str = "Largest attention weight"
    left_out: str = f" Bins with {HIDDEN} patients are left out, and the other counts are rounded."


def _layouts(epsilon: float) -> Iterator[_Layout]:
    caption = (
        "The median change in output when attention is shuffled among an example's units. Near 0, the output does "
        f"not depend on where attention falls. {_READING}"
    )
    panel, across = partial(_bands, limit=1.0), "Median change in output (Δŷ)"
    yield _Layout("permutation_delta", 1, "permutation", "Shuffling attention", caption, panel, across)
    adversary = f"The largest divergence from the model's attention found within ε = {epsilon:g} of its output"
    panel, across = partial(_bands, limit=_MOST_JSD), "Adversary's divergence (JSD)"
    caption = f"{adversary}, by Jain et al.'s gradient search. {_READING}"
    yield _Layout("search_jsd", 2, "search", "Adversarial attention, by search", caption, panel, across)
    caption = f"{adversary}. Near 0.69, a wholly different attention gives the same prediction. {_READING}"
    yield _Layout("adversary_jsd", 2, "adversary", "Adversarial attention", caption, panel, across)
    caption = (
        "Attention is replaced by the regression's log odds, and a mark's area grows with the test patients near it. "
        "At the lower right, very different attention gives the same output."
    )
    across, up = "Divergence of log odds (JSD)", "Change in output (Δŷ)"
    left_out = f" Places with {HIDDEN} patients are left out, and the others are rounded."
    yield _Layout("logodds_jsd", 4, "logodds", "Log odds at test", caption, _marks, across, up, left_out)


def notes_figures(results: SweepResults, aggregate: bool) -> Iterator[Picture]:
    for layout in _layouts(results.manifest.space["audit"]["epsilon"]):
        measured = [model for model in results.models if model.first.is_judged and model.has(layout.column)]
        for attention in dict.fromkeys(model.first.attention for model in measured):
            models = [model for model in measured if model.first.attention == attention]
            yield Picture(
                f"figure{layout.number}_{layout.name}_{attention}",
                f"{layout.title}: {attention_name(attention)} attention",
                layout.caption + per_label_note(models) + (layout.left_out if aggregate else ""),
                any(model.task.synthetic for model in models),
                after=f"Figure {layout.number} {JAIN}",
                draw=partial(_grid, layout, models, results.best_ids, LEAST_COUNT if aggregate else 1),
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


def _grid(layout: _Layout, models: list[Model], best: Collection[str], least: int) -> Figure:
    places = {(model.first.encoder, model.task.name): model for model in models}
    encoders, tasks = (list(dict.fromkeys(names)) for names in zip(*places, strict=True))
    figure = Figure(figsize=(max(1.5 + 2.4 * len(tasks), 4.6), 1.1 + 1.9 * len(encoders)), layout="constrained")
    grid = figure.subplots(len(encoders), len(tasks), squeeze=False, sharex=True, sharey=True)
    for (row, place), axes in np.ndenumerate(grid):
        if model := places.get((encoders[row], tasks[place])):
            layout.panel(axes, _documents(model, layout.column), column=layout.column, least=least)
            axes.set_title(BEST if model.first.config_id in best else "", loc="left")
        else:
            axes.text(0.5, 0.5, "Not finished", ha="center", transform=axes.transAxes)
    for axes, task in zip(grid[0], tasks, strict=True):
        axes.set_title(textwrap.fill(task, 28), fontweight="bold")
    for axes in grid[-1]:
        axes.set_xlabel(layout.across)
    for axes, encoder in zip(grid[:, 0], encoders, strict=True):
        axes.set_ylabel(f"{textwrap.fill(encoder_name(encoder), 26)}\n{layout.up}")
    present = {name for model in models for name in model.classes}
    handles = [Patch(color=colour, label=label) for name, (colour, label) in _CLASSES.items() if name in present]
    figure.legend(handles=handles, loc="outside lower center", ncols=2 if len(tasks) < 3 else 4)
    return figure


def _bands(axes: Axes, rows: pd.DataFrame, *, column: str, limit: float, least: int) -> None:
    edges, seeds = np.linspace(0, limit, 26), rows["seed"].nunique()
    band = np.minimum(rows["max_attention"] * len(_BANDS), len(_BANDS) - 1).astype(int)
    for (level, predicted), members in rows.groupby([band, "predicted"]):
        places = np.digitize(members[column], edges[1:-1])
        patients = np.bincount(np.unique([places, members["patient"]], axis=1)[0], minlength=len(edges) - 1)
        counts = np.where(patients >= least, np.bincount(places, minlength=len(edges) - 1), 0)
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


def _marks(axes: Axes, rows: pd.DataFrame, *, column: str, least: int) -> None:
    """Binned, since a mark for each document would make a very large drawing."""
    bins = 40 if least == 1 else 10
    x, y = ((rows[name] * bins).astype(int).clip(upper=bins - 1) for name in (column, "logodds_delta"))
    patients = rows.groupby(["predicted", x, y])["patient"].nunique()
    patients = patients if least == 1 else patients[patients >= least].map(lambda count: float(rounded(count)))
    for predicted, counts in patients.groupby("predicted"):
        across, up = ((counts.index.get_level_values(level) + 0.5) / bins for level in (1, 2))
        across += {"Negative": -0.2, "Positive": 0.2}.get(predicted, 0) / bins
        areas = 4 + 70 * counts / patients.max()
        axes.scatter(across, up, areas, _CLASSES[predicted][0], alpha=0.7, linewidths=0)
    axes.set(xlim=(-0.02, _MOST_JSD + 0.02), ylim=(-0.03, 1.03), xticks=[0, 0.3, 0.6], yticks=[0, 0.5, 1])


@dataclass(frozen=True)
class _Change:
    title: str
    attention: np.ndarray
    other: np.ndarray
    words: dict[int, str]


@dataclass(frozen=True)
class _Word:
    line: int
    column: int
    text: str
    change: float


def difference_maps(
    name: str, model_name: str, model: Model, cases: list[Case], words: list[dict[int, str]]
) -> Iterator[Picture]:
    """As shaded text where every word may be shown. Otherwise as bars, for the words that may."""
    chosen = [
        _Change(_title(model, case.position, case.reasons[reason], kind), attention, other, shown)
        for kind, (_, reason) in _COUNTERFACTUALS.items()
        for case, shown in zip(cases, words, strict=True)
        if reason in case.reasons
        and (other := case.weights(kind, case.reasons[reason])) is not None
        and (attention := case.weights(ATTENTION, case.reasons[reason])) is not None
    ]
    is_whole = all(len(change.words) == len(change.attention) for change in chosen)
    how = (
        "Only the passages that differ most are shown, and each colour is scaled to its own largest difference."
        if is_whole
        else "Each attention's heaviest words are named, with their places in the note, if many patients share them."
    )
    if chosen:
        yield Picture(
            name,
            f"Where other attention falls: {model.task.name}",
            f"{model_name}. These notes are extreme cases, not typical ones. {how}",
            model.task.synthetic,
            after=f"Figure 3 {JAIN}",
            draw=partial(_as_text if is_whole else _as_bars, chosen),
        )


def _title(model: Model, position: int, own: int | None, kind: str) -> str:
    column = f"{adversary_of(model) if kind == 'adversary' else kind}_predictions"
    original, other = (model.outputs(name)[0, position] for name in ("predictions", column))
    label = np.abs(original - other).argmax() if own is None else own
    outputs = "output" if len(original) == 1 else "most changed output"
    outputs = outputs if own is None else f"output for {model.task.labels[label]}"
    return f"{_COUNTERFACTUALS[kind][0]}: the {outputs} goes from {original[label]:.3f} to {other[label]:.3f}"


def _as_bars(changes: list[_Change]) -> Figure:
    figure, grid = panels(len(changes), 2, (3.3, 2.5), least_width=4.5)
    for axes, change in zip(grid, changes, strict=True):
        heaviest = [
            token
            for weights in (change.attention, change.other)
            for token in np.argsort(-weights, kind="stable")[:_MOST_BARS].tolist()
            if weights[token] >= _LEAST_BAR and token in change.words
        ]
        named = list(dict.fromkeys(heaviest))
        for side, weights, colour, label in ((-0.2, change.attention, BLUE, _OWN), (0.2, change.other, ORANGE, _OTHER)):
            lengths = np.append(weights[named], 1 - weights[named].sum()).round(2).clip(0)
            axes.barh(np.arange(len(lengths)) + side, lengths, 0.38, color=colour, label=label)
        names = [f"{_printable(change.words[token])} ({token + 1:,})" for token in named]
        axes.set_yticks(range(len(named) + 1), [*names, f"the other {len(change.attention) - len(named):,} words"])
        axes.set(xlim=(0, 1), xlabel="Share of attention", ylim=(len(named) + 0.6, -0.6))
        axes.set_title(textwrap.fill(change.title, 30))
    legend_below(figure)
    return figure


def _printable(word: str) -> str:
    return "".join(filter(str.isprintable, word))[:_LONGEST_WORD]


def _laid_out(change: _Change) -> Iterator[_Word]:
    difference = change.other - change.attention
    scaled = difference / np.maximum(np.where(difference > 0, difference.max(), -difference.min()), 1e-12)
    centres = np.argsort(difference)[[0, 1, -2, -1]] if len(difference) > 1 else np.array([0])
    near = np.abs(np.arange(len(difference))[:, None] - centres).min(axis=1) <= _AROUND
    line = column = 0
    for token in np.flatnonzero(near | np.append(True, near[:-1])).tolist():
        word = _printable(change.words[token]) if near[token] else "…"
        if column + len(word) > _COLUMNS:
            line, column = line + 1, 0
        yield _Word(line, column, word, scaled[token] * near[token])
        column += len(word) + 1


def _as_text(changes: list[_Change]) -> Figure:
    excerpts = {change.title: list(_laid_out(change)) for change in changes}
    lines = [words[-1].line + 1 for words in excerpts.values()]
    figure = Figure(figsize=(7, 0.7 + sum(0.35 + 0.2 * count for count in lines)), layout="constrained")
    grid = figure.subplots(len(lines), squeeze=False, height_ratios=lines)[:, 0]
    for axes, (title, words) in zip(grid, excerpts.items(), strict=True):
        axes.set_title(title, loc="left", fontweight="bold")
        _write(axes, words)
    meanings = {ORANGE: "The other attention is higher", BLUE: "The model's own is higher"}
    handles = [Patch(color=colour, alpha=_DEEPEST, label=label) for colour, label in meanings.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=2)
    return figure


def _write(axes: Axes, words: list[_Word]) -> None:
    axes.set(xlim=(-0.5, _COLUMNS + 0.5), ylim=(words[-1].line + 0.5, -0.5))
    axes.set_axis_off()
    for word in words:
        shade = ORANGE if word.change > 0 else BLUE, _DEEPEST * abs(word.change)
        axes.add_patch(Rectangle((word.column - 0.3, word.line - 0.45), len(word.text) + 0.6, 0.9, fc=shade, lw=0))
        axes.text(word.column, word.line, word.text, family="monospace", size=8.4, va="center_baseline")
