"""Predictive scores, paired differences between models, calibration, and results by subgroup and by class."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from raysweep.cards.documents import MOST_SUBGROUPS
from raysweep.limits import LEAST_COUNT
from raysweep.report.exhibits import base, cells
from raysweep.report.exhibits.base import (
    INTERVALS,
    JAIN,
    Exhibits,
    Picture,
    Table,
    legend_below,
    panel_title,
    panels,
    table,
)
from raysweep.report.privacy import joined_until_large
from raysweep.results.models import Model
from raysweep.results.performance import (
    calibration_row,
    class_scores,
    confusion,
    difference_rows,
    score_rows,
    subgroup_rows,
)
from raysweep.results.stored import SweepResults
from raysweep.units import FORMS

_BINS, _LEAST_IN_BIN = 10, 25


def score_tables(results: SweepResults) -> Iterator[Table]:
    if results.models:
        yield _score_table(results)
    who = cells.identity(results)
    if differences := [row for model in results.models for row in difference_rows(results, model)]:
        yield table(
            "paired_differences",
            "Differences in ROC AUC",
            f"Both sides are scored on the same resampled patients. {INTERVALS} One that includes 0 shows no clear "
            "difference. They are not corrected for the number of comparisons.",
            pd.DataFrame(differences),
            {**who, "Compared with": cells.text("against"), "Difference": cells.interval("difference")},
        )


def calibration_exhibits(results: SweepResults, drawn: SweepResults, aggregate: bool) -> Exhibits:
    """`drawn` has the tasks that may be plotted."""
    if not results.models:
        return
    who = cells.identity(results)
    yield table(
        "calibration",
        "Calibration",
        "The Brier score is a mean squared error; lower is better. “No model” predicts the training set's rate for "
        "everyone. The output is the model's own probability, which is too high for a rare outcome if training weighed "
        "the classes equally. The risk is that output calibrated on validation patients, or where "
        f"there are none on other test patients. {INTERVALS}",
        pd.DataFrame(calibration_row(results, model) for model in results.models),
        {
            **who,
            "Brier, of the risk": cells.interval("risk_brier"),
            "Of the output": cells.interval("brier"),
            "No model": cells.number("brier_without_model", 2 if aggregate else 3),
            "Mean output": cells.number("mean_prediction", 3),
            "Mean risk": cells.number("mean_risk", 3),
            "Observed rate": cells.number("observed_rate"),
        },
    )
    if drawn.leading:
        joined = f" Neighbours are joined until each has {LEAST_COUNT} patients of both classes, and rounded."
        yield Picture(
            "calibration_curves",
            "Predicted against observed risk",
            "Each point is an equal share of the test set, in order of risk, over all seeds and labels. A calibrated "
            f"model lies on the diagonal.{joined if aggregate else ''}",
            any(models[0].task.synthetic for models in drawn.leading),
            draw=partial(_draw_calibration, drawn, aggregate),
        )


def subgroup_tables(results: SweepResults) -> Iterator[Table]:
    who = cells.identity(results)
    if by_subgroup := [row for models in results.leading for row in subgroup_rows(results, models)]:
        examples = "notes" if all(FORMS[task.form].is_text for task in results.manifest.tasks.values()) else "examples"
        yield table(
            "subgroups",
            "Results by subgroup",
            f"For each task's best model and its regression. {INTERVALS} A patient may have several {examples}, and a "
            f"positive one has at least one label. Values with under {LEAST_COUNT} test patients, or past the "
            f"{MOST_SUBGROUPS} commonest, are pooled. With few patients of a class, an interval is too narrow. The "
            "last column is the mean change in predicted probability when attention is shuffled.",
            pd.DataFrame(by_subgroup),
            {
                **who,
                "Subgroup": cells.subgroup,
                "Patients": cells.count("patients"),
                f"Positive {examples}": cells.count("positives"),
                f"Negative {examples}": cells.count("negatives"),
                "ROC AUC": cells.interval("roc_auc"),
                "Brier score": cells.number("brier", 3),
                "Change on shuffling": cells.number("permutation_delta", 3),
            },
            counts=("patients", "positives", "negatives", "positive_patients", "negative_patients"),
        )


def _draw_calibration(results: SweepResults, aggregate: bool) -> Figure:
    figure, grid = panels(len(results.leading), 3, (2.7, 2.7))
    for axes, models in zip(grid, results.leading, strict=True):
        axes.plot([0, 1], [0, 1], ":", color=base.GREY, label="Calibrated")
        for model in models:
            points = _calibration_curve(model, aggregate)
            if model.first.is_reference:
                axes.plot(*points, "s--", color=base.ORANGE, markersize=4, label="Regression")
            else:
                axes.plot(*points, "o-", color=base.BLUE, markersize=4, label="The model named")
        axes.set(xlabel="Risk", ylabel="Observed rate", aspect="equal")
        axes.set_title(panel_title(models[0].task.name, results.name_of(models[0].first)))
    legend_below(figure)
    return figure


def _calibration_curve(model: Model, aggregate: bool) -> np.ndarray:
    """(2, bins): the mean risk, and the observed rate."""
    risks = model.column("risk")
    observed = np.broadcast_to(model.test.labels, risks.shape).ravel()
    count = np.clip(model.test.count_patients() // _LEAST_IN_BIN, 1, _BINS)
    bins = np.array_split(np.argsort(risks, axis=None), count)
    if aggregate:
        bins = joined_until_large(bins, observed, np.broadcast_to(model.test.patients[:, None], risks.shape).ravel())
    points = np.array([[values[members].mean() for members in bins] for values in (risks.ravel(), observed)])
    return points.round(2) if aggregate else points


def class_tables(results: SweepResults) -> Iterator[Table]:
    leading = [model for models in results.leading for model in models]
    models = [model for model in results.models if model.task.exclusive and (not model.task.trains or model in leading)]
    if not models:
        return
    yield table(
        "classes",
        "Scores by class",
        f"ROC AUC is of the class against all others. {INTERVALS} Recall and precision take each example's likeliest "
        "class, under the lowest seed.",
        pd.concat(map(class_scores, models)),
        {
            **cells.identity(results),
            "Class": cells.text("label"),
            "Test examples": cells.count("notes"),
            "ROC AUC": cells.interval("roc_auc"),
            "Recall": cells.number("recall"),
            "Precision": cells.number("precision"),
        },
        counts=("notes",),
    )
    for model in models:
        columns = {name: f"predicted {name}" for name in model.task.labels}
        matrix = pd.DataFrame(confusion(model), columns=list(columns.values()))
        yield table(
            f"confusion_{model.first.config_id}",
            f"Confusion matrix: {model.task.name}, {results.name_of(model.first)}",
            "Test examples by their true class, in rows, and their likeliest, in columns, under the lowest seed.",
            pd.DataFrame(model.who | {"label": model.task.labels}).join(matrix),
            # The space keeps this heading apart from a class of the same name.
            {"True class ": cells.text("label")} | {name: cells.count(column) for name, column in columns.items()},
            counts=list(matrix),
        )


def _score_table(results: SweepResults) -> Table:
    frame = pd.DataFrame(row for model in results.models for row in score_rows(model))
    shown = {
        "Task": cells.task,
        "Model": lambda row: results.name_in(row, " (log odds at test)" if row["logodds_at_test"] else ""),
        "Seeds": cells.text("seeds"),
        "ROC AUC": cells.interval("roc_auc"),
        "PR AUC": cells.interval("pr_auc"),
    }
    if frame["published_roc_auc"].notna().any():
        shown["Jain et al.'s"] = cells.pair(cells.number("published_roc_auc"), "/", cells.number("published_pr_auc"))
    else:
        frame = frame.drop(columns=["published_roc_auc", "published_pr_auc"])
    caption = (
        f"On the test set, as means over seeds. {INTERVALS} ROC AUC is 0.5 for chance, and PR AUC is average "
        "precision. With several labels, both are means over the labels that have both classes. The regression is a "
        "logistic one, on a bag of words or on summaries of a series. “Log odds at test” is the same trained model "
        "with its attention replaced by the regression's."
    )
    return table("table2_scores", "Predictive scores", caption, frame, shown, after=f"Table 2 {JAIN}")
