"""The tests by retraining, beside the leaderboard that they check."""

import textwrap
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from raysweep.report.exhibits import base
from raysweep.report.exhibits.base import (
    LABEL_COLUMN,
    MISSING,
    MODEL_COLUMNS,
    Cell,
    Picture,
    Table,
    bracketed,
    count,
    number,
    table,
)
from raysweep.results.names import model_name
from raysweep.results.stored import MODEL, SweepResults
from raysweep.verdict.terms import LEARNT

_COLOURS = (base.BLUE, base.ORANGE, base.GREEN, base.PURPLE, base.AMBER)
_MARKERS = "os^vD<>P"


def retraining_exhibits(results: SweepResults, undrawn: Collection[tuple[str, str]]) -> Iterator[Table | Picture]:
    """`undrawn` has the tasks and labels that get no figure."""
    several = any(len(task.labels) > 1 for task in results.manifest.tasks.values())
    label: Mapping[str, Cell] = LABEL_COLUMN if several else {}
    checkpoint: dict[str, Cell] = {**MODEL_COLUMNS, "Seed": attrgetter("seed"), **label}
    if len(results.agreement):
        yield table(
            "agreement",
            "Do tests that delete nothing agree?",
            "A test disagrees where the recommended method clearly falls short of its bar, or of another method by "
            "over 0.05. It agrees where the method is clearly over the bar, and no other is clearly better.",
            results.agreement,
            checkpoint
            | {"Recommended": attrgetter("recommendation")}
            | {"Test": attrgetter("test"), "Answer": attrgetter("answer"), "Why": attrgetter("reason")},
        )
    if len(planted := results.shortcuts.query("status == 'done'")):
        yield table(
            "shortcuts",
            "Planted shortcuts",
            "The model was trained again with new words that decide the label: a single one, or the order of "
            f"a pair. It has learnt the rule if it is right on {LEARNT:.0%} of planted test examples; otherwise no "
            "method has a score. Precision is the share of a method's top one or two units that are those words, with "
            "its 95% interval over test patients. “random” should be at chance.",
            planted[planted["learnt"].astype(bool) | ~planted.duplicated("planted_id")].drop(
                columns=["reason", "status", "error", "device", "node"]
            ),
            checkpoint
            | {
                "Rule": attrgetter("kind"),
                "Learnt": lambda row: "yes" if row.learnt else "no",
                "Accuracy": lambda row: number(row.accuracy),
                "Method": lambda row: row.method if row.learnt else MISSING,
                "Precision": lambda row: bracketed(row.precision, row.low, row.high, 2),
                "Chance": lambda row: number(row.chance, 3),
                "Patients": lambda row: count(row.patients),
            },
            counts=("patients",),
        )
    if len(results.retrain):
        yield table(
            "retrain",
            "Remove and retrain",
            "A method's top units were masked, a model was trained afresh and explained, and so on until all were "
            "masked. The area between its curve and a random ranking's is 0 at chance, and near 1 if the first masks "
            f"take all that a model can use. {base.INTERVALS} “Carried” is the ROC AUC that the retrained models lose "
            "without the method's masks, at best. Where that is clearly over 0.02, the masks "
            "themselves tell the label, and the area is too low. “random” is a control, and should be near 0.",
            results.retrain.drop(columns=["curve", "chance_curve"]),
            {**MODEL_COLUMNS, **label}
            | {
                "Seeds": attrgetter("seeds"),
                "Method": attrgetter("method"),
                "Area": lambda row: bracketed(row.area, row.low, row.high, 2),
                "Carried": base.interval_of("carried"),
                "Remark": lambda row: row.reason if pd.notna(row.reason) else "",
            },
        )
    if len(drawn := results.retrain[~results.retrain.set_index(["task", "label"]).index.isin(list(undrawn))]):
        yield Picture(
            name="retrain_curves",
            title="Remove and retrain: what is left to learn",
            caption="Test ROC AUC of models trained afresh, as a mean over seeds. A lower curve is a better method.",
            synthetic=drawn["synthetic"].any(),
            draw=partial(_curves, results, drawn),
        )


def _curves(results: SweepResults, areas: pd.DataFrame) -> Figure:
    models, methods = list(areas.groupby(MODEL, sort=False)), list(areas["method"].unique())
    figure, grid = base.panels(len(models), 3, (3.4, 2.9))
    for axes, ((task, encoder, attention, config), rows) in zip(grid, models, strict=True):
        masked = np.linspace(0, 100, rows["steps"].iloc[0] + 1)
        axes.plot(masked, rows["chance_curve"].iloc[0], "--", color=base.GREY, label="chance")
        row: Any
        for row in rows.itertuples():
            n = methods.index(row.method)
            style: dict[str, Any] = {"color": _COLOURS[n % len(_COLOURS)], "marker": _MARKERS[n % len(_MARKERS)]}
            style |= {"color": base.GREY} if row.method == "random" else {}
            axes.plot(masked, row.curve, markersize=3.5, linewidth=1, label=row.method, **style)
        axes.set(xlabel="Units masked (%)", ylabel="ROC AUC")
        axes.set_title(f"{textwrap.fill(task, 32)}\n{results.marked(model_name(encoder, attention), config)}")
    base.legend_below(figure, 4)
    return figure
