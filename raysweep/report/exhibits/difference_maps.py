"""Paper A's figure 3: where a counterfactual attention differs from the model's, on one note."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from raysweep.report.cases import LIKE_LOG_ODDS, REPLACEABLE, Case, adversary_of
from raysweep.report.exhibits.base import BLUE, ORANGE, Picture
from raysweep.report.redaction import FILLER, Wording
from raysweep.results.models import Model

_COUNTERFACTUALS = {"adversary": ("Adversary", REPLACEABLE), "logodds": ("Log odds", LIKE_LOG_ODDS)}
_COLUMNS, _LONGEST_WORD, _AROUND, _DEEPEST = 96, 30, 10, 0.65


@dataclass(frozen=True)
class _Word:
    line: int
    column: int
    text: str
    real: bool
    change: float


def difference_maps(name: str, model: Model, cases: list[Case], wording: Callable[[Case], Wording]) -> list[Picture]:
    excerpts = {
        _title(model, case, kind): list(_laid_out(case.weights[kind] - case.weights["attention"], wording(case)))
        for kind, (_, reason) in _COUNTERFACTUALS.items()
        for case in cases
        if reason in case.reasons and kind in case.weights
    }
    figure = Picture(
        name=name,
        title=f"Figure 3. Where other attention falls: {model.task.name}",
        caption=f"{model.name}. These notes are extreme cases, not typical ones, and only the passages that differ "
        "most are shown. Each colour is scaled to its own largest difference. Grey Latin stands for hidden words.",
        synthetic=model.task.synthetic,
        draw=partial(_draw, excerpts),
    )
    return [figure] if excerpts else []


def _title(model: Model, case: Case, kind: str) -> str:
    column = f"{adversary_of(model) if kind == 'adversary' else kind}_predictions"
    original, other = (model.outputs(name)[0, case.position] for name in ("predictions", column))
    label = np.abs(original - other).argmax() if case.label is None else case.label
    outputs = "output" if len(original) == 1 else "most changed output"
    outputs = outputs if case.label is None else f"output for {model.task.labels[label]}"
    return f"{_COUNTERFACTUALS[kind][0]}: the {outputs} goes from {original[label]:.3f} to {other[label]:.3f}"


def _laid_out(difference: np.ndarray, wording: Wording) -> Iterator[_Word]:
    scaled = difference / np.maximum(np.where(difference > 0, difference.max(), -difference.min()), 1e-12)
    centres = np.argsort(difference)[[0, 1, -2, -1]] if len(difference) > 1 else np.array([0])
    near = np.abs(np.arange(len(difference))[:, None] - centres).min(axis=1) <= _AROUND
    line = column = 0
    for token in np.flatnonzero(near | np.append(True, near[:-1])).tolist():
        word = wording.words.get(token, FILLER[token * 7 % len(FILLER)]) if near[token] else "…"
        word = "".join(filter(str.isprintable, word))[:_LONGEST_WORD]
        if column + len(word) > _COLUMNS:
            line, column = line + 1, 0
        yield _Word(line, column, word, token in wording.words, scaled[token] * near[token])
        column += len(word) + 1


def _draw(excerpts: dict[str, list[_Word]]) -> Figure:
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
        look = {"weight": "bold"} if word.real else {"color": "#666666", "style": "italic"}
        axes.text(word.column, word.line, word.text, look, family="monospace", size=8.4, va="center_baseline")
