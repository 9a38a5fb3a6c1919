"""The tests that train again: Wiegreffe and Pinter's, planted shortcuts, and remove and retrain."""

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
    BLUE,
    GREY,
    LABEL_COLUMN,
    MISSING,
    MODEL_COLUMNS,
    ORANGE,
    Cell,
    Picture,
    Table,
    bracketed,
    count,
    legend_below,
    number,
    of_one_fold,
    panels,
    table,
)
from raysweep.results.names import model_name
from raysweep.results.stored import MODEL, SweepResults
from raysweep.verdict.terms import LEARNT

_WEIGHTS = {"uniform": "Uniform", "learned": "Its own", "model": "The model's", "adversary": "The adversary's"}
_WHO = [*MODEL, "synthetic"]
_COLOURS = (base.BLUE, base.ORANGE, base.GREEN, base.PURPLE, base.AMBER)
_MARKERS = "os^vD<>P"


def challenge_exhibits(results: SweepResults) -> Iterator[Table | Picture]:
    floors = _seed_floors(results)
    if len(floors):
        yield _seed_table(floors)
    yield from of_one_fold(_of_retrained_models(results, floors), results.manifest.tasks.values())


def _of_retrained_models(results: SweepResults, floors: pd.DataFrame) -> Iterator[Table | Picture]:
    done = results.challenges[results.challenges["status"] == "done"]
    done = done.assign(audited_roc_auc=done["target_id"].map(results.trials.set_index("trial_id")["roc_auc"]))
    if len(adversaries := done[done["test"] == "adversary"]):
        yield _adversary_table(adversaries)
        yield Picture(
            name="trained_adversary_curves",
            title="Trained adversaries: how far attention can move, and at what cost",
            caption="Each point is a fresh model trained to give the same outputs with other attention, under one λ. "
            "A curve that stays low to the right of the line between seeds has found other attention for free.",
            synthetic=adversaries["synthetic"].any(),
            draw=partial(
                _challenges_curves,
                results,
                adversaries,
                dict(zip(floors["config_id"], floors["seed_jsd"], strict=True)),
            ),
        )
    if len(diagnostics := done[done["test"] == "diagnostic"]):
        yield _diagnostic_table(diagnostics)


def _three_digits(column: str, row: Any) -> str:
    return number(getattr(row, column), 3)


def _seed_floors(results: SweepResults) -> pd.DataFrame:
    models = results.verdicts[[*_WHO, "seeds"]].drop_duplicates()
    records = [results.store.record("verdict", results.manifest.verdicts[config]) for config in models["config_id"]]
    figures = {name: [record.get(name) for record in records] for name in ("seed_jsd", "seed_jsd_shuffled")}
    return models.assign(**figures).dropna(subset="seed_jsd")


def _seed_table(floors: pd.DataFrame) -> Table:
    return table(
        "seed_variance",
        "Attention between seeds",
        "The mean JSD (Jensen-Shannon divergence, from 0 to 0.69) between the attention of two models that differ "
        "only by seed. An adversary's divergence means something only above this floor.",
        floors,
        MODEL_COLUMNS
        | {
            "Seeds": lambda row: row.seeds,
            "JSD": partial(_three_digits, "seed_jsd"),
            "With one shuffled": partial(_three_digits, "seed_jsd_shuffled"),
        },
    )


def _adversary_table(adversaries: pd.DataFrame) -> Table:
    frame = adversaries[[*_WHO, "seed", "lambda", "jsd", "delta", "roc_auc", "audited_roc_auc"]]
    return table(
        "trained_adversary",
        "Trained adversaries",
        "Means over test documents, against one seed of the audited model. λ rewards attention that differs, JSD "
        "is how far it does, and Δŷ is the absolute change in predicted probability.",
        frame,
        MODEL_COLUMNS
        | {
            "λ": lambda row: f"{frame['lambda'][row.Index]:g}",
            "JSD": partial(_three_digits, "jsd"),
            "Δŷ": partial(_three_digits, "delta"),
            "ROC AUC": partial(_three_digits, "roc_auc"),
            "The audited model's": partial(_three_digits, "audited_roc_auc"),
        },
    )


def _diagnostic_table(diagnostics: pd.DataFrame) -> Table:
    scores = diagnostics.pivot(index="config_id", columns="weights", values="roc_auc").reindex(columns=list(_WEIGHTS))
    return table(
        "diagnostic_mlp",
        "The diagnostic MLP",
        "Test ROC AUC, under one seed, of a model that sees each word alone and pools by the given weights. If the "
        "audited model's weights beat uniform ones, they mark words that are useful in themselves.",
        diagnostics[_WHO].drop_duplicates().join(scores, on="config_id"),
        MODEL_COLUMNS | {heading: partial(_three_digits, weights) for weights, heading in _WEIGHTS.items()},
    )


def _challenges_curves(results: SweepResults, adversaries: pd.DataFrame, floors: dict[str, float]) -> Figure:
    models = list(adversaries.groupby(MODEL, sort=False))
    figure, grid = panels(len(models), 3, (2.9, 2.6), least_width=6)
    for axes, ((task, encoder, attention, config), rows) in zip(grid, models, strict=True):
        rows = rows.sort_values("lambda")
        axes.plot(rows["jsd"], rows["delta"], "o-", color=BLUE, markersize=4, label="Adversaries, by rising λ")
        axes.plot(rows["jsd"].iloc[0], rows["delta"].iloc[0], "s", color=ORANGE, label="Smallest λ")
        if config in floors:
            axes.axvline(floors[config], color=GREY, linestyle=":", label="JSD between seeds")
        axes.set(xlim=(0, 0.71), ylim=(0, 1.2 * max(0.1, adversaries["delta"].max())))
        axes.set(xlabel="Divergence of attention (JSD)", ylabel="Change in output (Δŷ)")
        axes.set_title(f"{textwrap.fill(task, 32)}\n{results.marked(model_name(encoder, attention), config)}")
    legend_below(figure)
    return figure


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
            draw=partial(_retraining_curves, results, drawn),
        )


def _retraining_curves(results: SweepResults, areas: pd.DataFrame) -> Figure:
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
