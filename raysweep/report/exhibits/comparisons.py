"""Paired differences between models, calibration, and results by class and by subgroup."""

import textwrap
from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from raysweep.report.exhibits.base import (
    BLUE,
    GREY,
    INTERVALS,
    MODEL_COLUMNS,
    ORANGE,
    Cell,
    Picture,
    Table,
    count,
    interval_of,
    legend_below,
    number,
    panels,
    table,
)
from raysweep.report.privacy import LEAST, joined_until_large
from raysweep.results.documents import MOST_SUBGROUPS, subgroups
from raysweep.results.models import Model, with_interval
from raysweep.results.stored import SweepResults
from raysweep.units import FORMS
from raysweep.verdict.bootstrap import difference, macro, ratio

_BINS, _LEAST_IN_BIN = 10, 25


def class_tables(results: SweepResults) -> Iterator[Table]:
    models = [
        model
        for task in results.manifest.tasks.values()
        for model in results.of_task(task.name)
        if task.exclusive and (not task.trains or model in (results.best(task.name), results.regression(task.name)))
    ]
    if not models:
        return
    yield table(
        "classes",
        "Scores by class",
        f"ROC AUC is of the class against all others. {INTERVALS} Recall and precision take each note's likeliest "
        "class, under the lowest seed.",
        pd.concat(map(_scores, models)),
        MODEL_COLUMNS
        | {
            "Class": attrgetter("label"),
            "Test notes": lambda row: count(row.notes),
            "ROC AUC": interval_of("roc_auc"),
            "Recall": lambda row: number(row.recall),
            "Precision": lambda row: number(row.precision),
        },
        counts=("notes",),
    )
    yield from (_confusion_table(model, results.marked(model.name, model.first.config_id)) for model in models)


def confusion(model: Model) -> np.ndarray:
    """(true classes, likeliest classes): how many test notes."""
    predicted = np.eye(len(model.task.labels), dtype=int)[model.column("predictions")[0].argmax(axis=1)]
    return model.test.labels.T.astype(int) @ predicted


def _scores(model: Model) -> pd.DataFrame:
    matrix, outputs, truth = confusion(model), model.column("predictions"), model.test.labels
    rows = [
        model.who | {"label": name} | with_interval("roc_auc", model.bootstrap.roc_auc(truth[:, n], outputs[..., n]))
        for n, name in enumerate(model.task.labels)
    ]
    # In two digits, or a count that is hidden would follow from them.
    recall, precision = (ratio(matrix.diagonal(), matrix.sum(axis=axis)).round(2) for axis in (1, 0))
    return pd.DataFrame(rows).assign(notes=matrix.sum(axis=1), recall=recall, precision=precision)


def _confusion_table(model: Model, name: str) -> Table:
    names = model.task.labels
    matrix = pd.DataFrame(confusion(model), columns=[f"predicted {own}" for own in names])
    cells: dict[str, Cell] = {own: partial(_cell, place - len(names)) for place, own in enumerate(names)}
    return table(
        f"confusion_{model.first.config_id}",
        f"Confusion matrix: {model.task.name}, {name}",
        "Test notes by their true class, in rows, and their likeliest, in columns, under the lowest seed.",
        pd.DataFrame(model.who | {"label": names}).join(matrix),
        {"True class ": attrgetter("label")} | cells,
        counts=list(matrix),
    )


def _cell(place: int, row: Any) -> str:
    return count(row[place])


def comparisons(results: SweepResults, drawn: SweepResults, aggregate: bool) -> Iterator[Table | Picture]:
    """`drawn` has the tasks that may be plotted."""
    if not results.models:
        return
    if differences := [row for model in results.models for row in _differences(results, model)]:
        yield table(
            "paired_differences",
            "Differences in ROC AUC",
            f"Both sides are scored on the same resampled patients. {INTERVALS} One that includes 0 shows no clear "
            "difference. They are not corrected for the number of comparisons.",
            pd.DataFrame(differences),
            MODEL_COLUMNS | {"Compared with": lambda row: row.against, "Difference": interval_of("difference")},
        )
    yield table(
        "calibration",
        "Calibration",
        "The Brier score is a mean squared error; lower is better. “No model” predicts the training set's rate for "
        "everyone. The output is the model's own probability, which is too high for a rare outcome if training weighed "
        "the classes equally, as raysweep's does. The risk is that output calibrated on validation patients, or where "
        f"there are none on other test patients. {INTERVALS}",
        pd.DataFrame(_calibration(results, model) for model in results.models),
        MODEL_COLUMNS
        | {
            "Brier, of the risk": interval_of("risk_brier"),
            "Of the output": interval_of("brier"),
            "No model": lambda row: number(row.brier_without_model, 2 if aggregate else 3),
            "Mean output": lambda row: number(row.mean_prediction, 3),
            "Mean risk": lambda row: number(row.mean_risk, 3),
            "Observed rate": lambda row: number(row.observed_rate),
        },
    )
    if leading := _leading(drawn):
        yield Picture(
            name="calibration_curves",
            title="Predicted against observed risk",
            caption="Each point is an equal share of the test set, in order of risk, over all seeds and labels. A "
            "calibrated model lies on the diagonal."
            + f" Neighbours are joined until each has {LEAST} patients of both classes, and rounded."
            * aggregate,
            synthetic=any(models[0].task.synthetic for models in leading),
            draw=partial(_reliability, results, leading, aggregate),
        )
    if by_subgroup := [row for models in _leading(results) for row in _subgroups(results, models)]:
        examples = "notes" if all(FORMS[task.form].is_text for task in results.manifest.tasks.values()) else "examples"
        yield table(
            "subgroups",
            "Results by subgroup",
            f"For each task's best model and its regression. {INTERVALS} A patient may have several "
            f"{examples}, and a positive one has at least one label. Values "
            f"with under {LEAST} test patients, or past the {MOST_SUBGROUPS} commonest, are pooled. With few patients "
            "of a class, an interval is too narrow. The last column is the mean change in predicted probability when "
            "attention is shuffled.",
            pd.DataFrame(by_subgroup),
            MODEL_COLUMNS
            | {
                "Subgroup": lambda row: f"{row.column}: {row.value}",
                "Patients": lambda row: count(row.patients),
                f"Positive {examples}": lambda row: count(row.positives),
                f"Negative {examples}": lambda row: count(row.negatives),
                "ROC AUC": interval_of("roc_auc"),
                "Brier score": lambda row: number(row.brier, 3),
                "Change on shuffling": lambda row: number(row.permutation_delta, 3),
            },
            counts=("patients", "positives", "negatives", "positive_patients", "negative_patients"),
        )


def _leading(results: SweepResults) -> list[list[Model]]:
    pairs = ([results.best(task), results.regression(task)] for task in results.manifest.tasks)
    return [models for pair in pairs if (models := list(filter(None, pair)))]


def _differences(results: SweepResults, model: Model) -> Iterator[dict[str, Any]]:
    baselines = {
        other.name: other.score()
        for other in results.of_task(model.task.name)
        if other is not model
        and (other.first.is_reference or (other.first.encoder == model.first.encoder and not other.first.is_judged))
        and (other.first.is_reference or model.first.is_judged)
    }
    if model.first.is_judged and model.is_whole("logodds_predictions"):
        baselines["Itself, with log odds at test"] = model.score(column="logodds_predictions")
    for name, score in baselines.items():
        yield model.who | {"against": name} | with_interval("difference", difference(model.score(), score), least=-1)


def _squared_errors(model: Model, column: str = "predictions") -> np.ndarray:
    return np.square(model.column(column) - model.test.labels).mean(axis=-1)


def _calibration(results: SweepResults, model: Model) -> dict[str, Any]:
    training, errors = results.store.record("cohort", model.task.cohort_id)["splits"]["train"], _squared_errors(model)
    rates = np.divide(training["positives"], training["examples"] or np.nan)
    return (
        model.who
        | with_interval("brier", model.bootstrap.mean(errors, np.ones_like(errors)))
        | {
            "brier_without_model": np.square(rates - model.test.labels).mean(),
            "mean_prediction": model.column("predictions").mean(),
            "observed_rate": model.test.labels.mean(),
            "mean_risk": model.column("risk").mean(),
        }
        | with_interval("risk_brier", model.bootstrap.mean(_squared_errors(model, "risk"), np.ones_like(errors)))
    )


def _reliability(results: SweepResults, leading: list[list[Model]], aggregate: bool) -> Figure:
    figure, grid = panels(len(leading), 3, (2.7, 2.7))
    for axes, models in zip(grid, leading, strict=True):
        axes.plot([0, 1], [0, 1], ":", color=GREY, label="Calibrated")
        for model in models:
            predicted = model.column("risk")
            observed = np.broadcast_to(model.test.labels, predicted.shape).ravel()
            bins = np.clip(len(np.unique(model.test.patients)) // _LEAST_IN_BIN, 1, _BINS)
            shares = np.array_split(np.argsort(predicted, axis=None), bins)
            if aggregate:
                patients = np.broadcast_to(model.test.patients[:, None], predicted.shape).ravel()
                shares = joined_until_large(shares, observed, patients)
            points = np.array([[values[share].mean() for share in shares] for values in (predicted.ravel(), observed)])
            points = points.round(2) if aggregate else points
            style, colour, label = (
                ("s--", ORANGE, "Regression") if model.first.is_reference else ("o-", BLUE, "The model named")
            )
            axes.plot(*points, style, color=colour, markersize=4, label=label)
        axes.set(xlabel="Risk", ylabel="Observed rate", aspect="equal")
        name = results.marked(models[0].name, models[0].first.config_id)
        axes.set_title(f"{textwrap.fill(models[0].task.name, 32)}\n{name}")
    legend_below(figure)
    return figure


def _subgroups(results: SweepResults, models: list[Model]) -> Iterator[dict[str, Any]]:
    test = models[0].test
    positive = test.labels.sum(axis=1) > 0
    for column, value, members in subgroups(results.store, models[0].task, test.patients):
        counts = {
            "patients": len(np.unique(test.patients[members])),
            "positives": positive[members].sum(),
            "negatives": (~positive[members]).sum(),
            "positive_patients": len(np.unique(test.patients[members & positive])),
            "negative_patients": len(np.unique(test.patients[members & ~positive])),
        }
        for model in models:
            auc = macro(model.bootstrap.roc_auc, test.labels, model.column("predictions"), members)
            means = {"brier": _squared_errors(model), "permutation_delta": model.audited("permutation_delta")}
            yield (
                model.who
                | {"column": column, "value": value, **counts, **with_interval("roc_auc", auc)}
                | {name: pd.Series(found[:, members].ravel()).mean() for name, found in means.items()}
            )
