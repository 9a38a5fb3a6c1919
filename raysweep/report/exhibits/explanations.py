"""Explanations from elsewhere, beside attention."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from raysweep.report.exhibits.base import INTERVALS, MODEL_COLUMNS, Table, count, interval_of, number, table
from raysweep.results.models import Model, with_interval
from raysweep.results.stored import SweepResults

_COLUMNS = {
    "erasure": "Change on deleting",
    "attention_erasure": "Attention's",
    "random_erasure": "Random",
    "advantage": "Over attention",
}


def explanation_tables(results: SweepResults) -> Iterator[Table]:
    if rows := [row for model in results.models for row in _rows(results, model)]:
        yield table(
            "explanations",
            "Explanations from elsewhere",
            "The erasure test, with tokens ranked by the size of the scores that were supplied. Attention and a random "
            "ranking are scored on the same documents and labels, so “over attention” is a paired difference, and "
            f"above 0 favours the supplied scores. Every document counts alike. {INTERVALS} The CSV file adds "
            "comprehensiveness and sufficiency.",
            pd.DataFrame(rows),
            MODEL_COLUMNS
            | {"Explanation": lambda row: row.explanation, "Patients": lambda row: count(row.patients)}
            | {heading: interval_of(column) for column, heading in _COLUMNS.items()}
            | {"τ with attention": lambda row: number(row.tau)},
            counts=("patients",),
        )


def _rows(results: SweepResults, model: Model) -> Iterator[dict[str, Any]]:
    stored = (trial.documents(results.store, results.manifest).explained() for trial in model.seeds)
    if not (seeds := [found.to_pandas().assign(seed=seed) for seed, found in enumerate(stored) if found]):
        return
    for explanation, scored in pd.concat(seeds).eval("advantage = erasure - attention_erasure").groupby("explanation"):
        patients = len(np.unique(model.test.patients[scored["document"]]))
        row = model.who | {"explanation": model.task.explanations[explanation], "patients": patients}
        for column in (*_COLUMNS, "comprehensiveness", "sufficiency", "tau"):
            values = np.full((len(model.seeds), *model.test.labels.shape), np.nan)
            values[scored["seed"], scored["document"], scored["label"]] = scored[column]
            row |= with_interval(column, model.mean(values, np.ones(1)), least=0 if column.endswith("erasure") else -1)
        yield row
