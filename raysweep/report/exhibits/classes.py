"""For a task of exclusive classes: each class's scores, and which are taken for which."""

from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from raysweep.report.exhibits.base import INTERVALS, MODEL_COLUMNS, Cell, Table, count, interval_of, number, table
from raysweep.results.models import Model, with_interval
from raysweep.results.stored import SweepResults
from raysweep.verdict.bootstrap import ratio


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
