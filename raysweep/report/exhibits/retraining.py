"""The tests that train again: Wiegreffe and Pinter's, planted shortcuts, and remove and retrain."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from raysweep.audit.methods import method_name
from raysweep.report.exhibits import base, cells
from raysweep.report.exhibits.base import INTERVALS, Exhibits, Picture, legend_below, panel_title, panels, table
from raysweep.results.stored import MODEL, SweepResults
from raysweep.verdict.terms import CONTROL, LEARNT

_WEIGHTS = {"uniform": "Uniform", "learned": "Its own", "model": "The model's", "adversary": "The adversary's"}
_WHO = [*MODEL, "synthetic"]
_COLOURS = (base.BLUE, base.ORANGE, base.GREEN, base.PURPLE, base.AMBER)
_MARKERS = "os^vD<>P"
_ONE_FOLD = " Under cross-validation this is the first fold's model and test set, so compare it with no pooled score."


def challenge_exhibits(results: SweepResults) -> Exhibits:
    models = results.verdicts[[*_WHO, "seeds"]].drop_duplicates()
    records = [results.store.record("verdict", results.manifest.verdicts[config]) for config in models["config_id"]]
    divergences = {name: [record.get(name) for record in records] for name in ("seed_jsd", "seed_jsd_shuffled")}
    if len(floors := models.assign(**divergences).dropna(subset="seed_jsd")):
        yield table(
            "seed_variance",
            "Attention between seeds",
            "The mean JSD (Jensen-Shannon divergence, from 0 to 0.69) between the attention of two models that differ "
            "only by seed. An adversary's divergence means something only above this floor.",
            floors,
            {
                **cells.identity(results),
                "Seeds": cells.text("seeds"),
                "JSD": cells.number("seed_jsd", 3),
                "With one shuffled": cells.number("seed_jsd_shuffled", 3),
            },
        )
    yield from _of_one_fold(results, _challenges(results, floors.set_index("config_id")["seed_jsd"]))


def retraining_exhibits(results: SweepResults, undrawn: Collection[tuple[str, str]]) -> Exhibits:
    """`undrawn` has the tasks and labels that get no figure."""
    return _of_one_fold(results, _retraining(results, undrawn))


def _of_one_fold(results: SweepResults, exhibits: Exhibits) -> Exhibits:
    for exhibit in exhibits:
        yield replace(exhibit, caption=exhibit.caption + _ONE_FOLD) if results.has_folds else exhibit


def _challenges(results: SweepResults, floors: pd.Series) -> Exhibits:
    done = results.challenges[results.challenges["status"] == "done"]
    done = done.assign(audited_roc_auc=done["target_id"].map(results.trials.set_index("trial_id")["roc_auc"]))
    if len(adversaries := done[done["test"] == "adversary"]):
        figures = {"jsd": "JSD", "delta": "Δŷ", "roc_auc": "ROC AUC", "audited_roc_auc": "The audited model's"}
        yield table(
            "trained_adversary",
            "Trained adversaries",
            "Means over test notes, against one seed of the audited model. λ is the reward for attention that differs, "
            "JSD is how far it does, and Δŷ is the absolute change in predicted probability.",
            adversaries[[*_WHO, "seed", "lambda", *figures]],
            {**cells.identity(results), "λ": cells.formatted("lambda", "g"), **cells.numbers(figures)},
        )
        yield Picture(
            "trained_adversary_curves",
            "Trained adversaries: how far attention can move, and at what cost",
            "Each point is a fresh model trained to give the same outputs with other attention, under one λ. A curve "
            "that stays low to the right of the line between seeds has found other attention for free.",
            adversaries["synthetic"].any(),
            draw=partial(_draw_adversaries, results, adversaries, floors),
        )
    if len(diagnostics := done[done["test"] == "diagnostic"]):
        scores = diagnostics.pivot(index="config_id", columns="weights", values="roc_auc")
        yield table(
            "diagnostic_mlp",
            "The diagnostic MLP",
            "Test ROC AUC, under one seed, of a model that sees each word alone and pools by the given weights. If the "
            "audited model's weights beat uniform ones, they mark words that are useful in themselves.",
            diagnostics[_WHO].drop_duplicates().join(scores.reindex(columns=list(_WEIGHTS)), on="config_id"),
            cells.identity(results) | cells.numbers(_WEIGHTS),
        )


def _draw_adversaries(results: SweepResults, adversaries: pd.DataFrame, floors: pd.Series) -> Figure:
    models = adversaries.groupby(MODEL, sort=False)
    figure, grid = panels(len(models), 3, (2.9, 2.6), least_width=6)
    for axes, (_, rows) in zip(grid, models, strict=True):
        rows = rows.sort_values("lambda")
        first = rows.iloc[0]
        axes.plot(rows["jsd"], rows["delta"], "o-", color=base.BLUE, markersize=4, label="Adversaries, by rising λ")
        axes.plot(first["jsd"], first["delta"], "s", color=base.ORANGE, label="Smallest λ")
        if first["config_id"] in floors:
            axes.axvline(floors[first["config_id"]], color=base.GREY, linestyle=":", label="JSD between seeds")
        axes.set(xlim=(0, 0.71), ylim=(0, 1.2 * max(0.1, adversaries["delta"].max())))
        axes.set(xlabel="Divergence of attention (JSD)", ylabel="Change in output (Δŷ)")
        axes.set_title(panel_title(first["task"], results.name_in(first)))
    legend_below(figure)
    return figure


def _retraining(results: SweepResults, undrawn: Collection[tuple[str, str]]) -> Exhibits:
    checkpoint = cells.identity(results, by_seed=True, by_label=True)
    if len(results.agreement):
        headings = {"test": "Test", "answer": "Answer", "reason": "Why"}
        yield table(
            "agreement",
            "Do tests that delete nothing agree?",
            "A test disagrees where the recommended method clearly falls short of its bar, or of another method by "
            "over 0.05. It agrees where the method is clearly over the bar, and no other is clearly better.",
            results.agreement,
            checkpoint
            | {"Recommended": cells.method("recommendation")}
            | {heading: cells.text(name) for name, heading in headings.items()},
        )
    if len(planted := results.shortcuts.query("status == 'done'")):
        planted = planted[planted["learnt"].astype(bool) | ~planted.duplicated("planted_id")]
        yield table(
            "shortcuts",
            "Planted shortcuts",
            "The model was trained again with new words that decide the label: a single one, or the order of "
            f"a pair. It has learnt the rule if it is right on {LEARNT:.0%} of planted test examples; otherwise no "
            "method has a score. Precision is the share of a method's top one or two units that are those words, with "
            "its 95% interval over test patients. “random” should be at chance.",
            planted.drop(columns=["reason", "status", "error", "device", "node"]),
            {
                **checkpoint,
                "Rule": cells.text("kind"),
                "Learnt": lambda row: "yes" if row["learnt"] else "no",
                "Accuracy": cells.number("accuracy"),
                "Method": lambda row: method_name(row["method"]) if row["learnt"] else cells.MISSING,
                "Precision": cells.bounded("precision"),
                "Chance": cells.number("chance", 3),
                "Patients": cells.count("patients"),
            },
            counts=("patients",),
        )
    if len(areas := results.retrain):
        yield table(
            "retrain",
            "Remove and retrain",
            "A method's top units were masked, a model was trained afresh and explained, and so on until all were "
            "masked. The area between its curve and a random ranking's is 0 at chance, and near 1 if the first masks "
            f"take all that a model can use. {INTERVALS} “Carried” is the ROC AUC that the retrained models lose "
            "without the method's masks, at best. Where that is clearly over 0.02, the masks themselves tell the "
            "label, and the area is too low. “random” is a control, and should be near 0.",
            areas.drop(columns=["curve", "chance_curve"]),
            {
                **cells.identity(results, by_label=True),
                "Seeds": cells.text("seeds"),
                "Method": cells.method(),
                "Area": cells.bounded("area"),
                "Carried": cells.interval("carried"),
                "Remark": cells.text("reason", missing=""),
            },
        )
    if len(drawn := areas[~areas.set_index(["task", "label"]).index.isin(list(undrawn))]):
        yield Picture(
            "retrain_curves",
            "Remove and retrain: what is left to learn",
            "Test ROC AUC of models trained afresh, as a mean over seeds. A lower curve is a better method.",
            drawn["synthetic"].any(),
            draw=partial(_draw_retraining, results, drawn),
        )


def _draw_retraining(results: SweepResults, areas: pd.DataFrame) -> Figure:
    models, methods = areas.groupby(MODEL, sort=False), list(areas["method"].unique())
    figure, grid = panels(len(models), 3, (3.4, 2.9))
    for axes, (_, rows) in zip(grid, models, strict=True):
        first = rows.iloc[0]
        masked = np.linspace(0, 100, first["steps"] + 1)
        axes.plot(masked, first["chance_curve"], "--", color=base.GREY, label="chance")
        for method, curve in zip(rows["method"], rows["curve"], strict=True):
            place = methods.index(method)
            colour = base.GREY if method == CONTROL else _COLOURS[place % len(_COLOURS)]
            marker = _MARKERS[place % len(_MARKERS)]
            axes.plot(
                masked, curve, color=colour, marker=marker, markersize=3.5, linewidth=1, label=method_name(method)
            )
        axes.set(xlabel="Units masked (%)", ylabel="ROC AUC", title=panel_title(first["task"], results.name_in(first)))
    legend_below(figure, 4)
    return figure
