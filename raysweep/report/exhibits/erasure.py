"""Deleting the units that each explanation ranks first, for those from elsewhere too."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from raysweep.audit.methods import METHODS
from raysweep.report.exhibits.base import INTERVALS, MODEL_COLUMNS, Table, count, interval_of, number, table
from raysweep.results.models import Model, with_interval
from raysweep.results.stored import SweepResults

_MEASURES = {"erasure": "Change on deleting", "comprehensiveness": "Comprehensiveness", "sufficiency": "Sufficiency"}
_COLUMNS = {
    "erasure": "Change on deleting",
    "attention_erasure": "Attention's",
    "random_erasure": "Random",
    "advantage": "Over attention",
}


def erasure_tables(results: SweepResults) -> Iterator[Table]:
    if sampled := [model for model in results.models if _has_sizes(model)]:
        yield _erasure_table(sampled, results.manifest.space["audit"]["sample"])


def _has_sizes(model: Model) -> bool:
    """Black boxes and prompted models are spared this test, so their lists hold only nulls, which `has` counts."""
    return model.has("random_erasure") and not np.isnan(model.column("random_erasure")).all()


def _erasure_table(models: list[Model], size: int) -> Table:
    rows = []
    for model in models:
        weights = model.column("sample_weight")
        for ranking in (ranking for ranking in METHODS if model.has(f"{ranking}_erasure")):
            rows.append(model.who | {"ranking": ranking, "tau": np.nan})
            for measure in (*_MEASURES, *["tau"] * METHODS[ranking].has_tau):
                rows[-1] |= with_interval(
                    measure,
                    model.mean(model.column(f"{ranking}_{measure}"), weights),
                    least=0 if measure == "erasure" else -1,
                )
    return table(
        "erasure",
        "Erasure",
        "The top 1, 5, 10, 20 and 50% of tokens are deleted, or kept alone. The change is absolute. Comprehensiveness "
        "and sufficiency are the fall in the predicted class's probability on deleting and on keeping them: a good "
        "ranking has the first high and the second low. Compare each only with the same model's random ranking. "
        f"These are means over seeds, sampled labels and up to {size:,} documents a label, weighted to the test set. "
        f"{INTERVALS} τ is Kendall's rank correlation.",
        pd.DataFrame(rows).dropna(subset="erasure"),
        MODEL_COLUMNS
        | {"Ranking": lambda row: METHODS[row.ranking].title}
        | {heading: interval_of(measure) for measure, heading in _MEASURES.items()}
        | {"τ with attention": lambda row: number(row.tau)},
    )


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
