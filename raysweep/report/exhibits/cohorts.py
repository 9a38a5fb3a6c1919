"""Who is in each task (paper A's table 3), what each rule removed, and how much of the notes a model read."""

from collections.abc import Iterator
from functools import partial
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from raysweep.literature import COHORT_SIZES
from raysweep.report.exhibits.base import JAIN, MISSING, MODEL_COLUMNS, Table, count, number, table, task_name
from raysweep.results.stored import SweepResults
from raysweep.store.entries import TaskEntry
from raysweep.store.parts import Store

_SPLITS = {"train": "Training", "validation": "Validation", "test": "Test"}


def cohort_tables(results: SweepResults) -> Iterator[Table]:
    store, manifest = results.store, results.manifest
    if sizes := [_sizes(store, task) for task in manifest.tasks.values() if store.has("tokens", task.inputs_id)]:
        yield table(
            "table3_cohorts",
            "The tasks and their sizes",
            "Examples are negative / positive, or all of them where there are several labels."
            + " Under cross-validation every example is tested once, and the vocabulary is that of them all."
            * any(task.folds for task in manifest.tasks.values()),
            frame := pd.DataFrame(sizes),
            {
                "Task": task_name,
                "Vocabulary": lambda row: f"{row.words:,}",
                "Mean tokens": lambda row: number(row.mean_tokens, 0),
            }
            | {heading: partial(_classes, split) for split, heading in _SPLITS.items()}
            | ({"Jain et al.'s training; test": _published} if frame["published"].notna().any() else {}),
            counts=[f"{split}{part}" for split in _SPLITS for part in ("", "_negatives", "_positives")],
            after=f"Table 3 {JAIN}",
        )
    steps = [
        {"task": task.name, "synthetic": task.synthetic, **step.model_dump()}
        for task in (*manifest.all_tasks, *(one for one in manifest.derived.values() if one.table))
        for step in task.flow
    ]
    yield table(
        "cohort_flow",
        "Cohort flow",
        "The rules in the order in which they were applied.",
        pd.DataFrame(steps),
        {
            "Task": task_name,
            "Rule": lambda row: row.rule,
            "Removed": lambda row: count(row.removed),
            "Left": lambda row: f"{count(row.remaining)} {row.unit}",
        },
        counts=("removed", "remaining"),
    )


def _sizes(store: Store, task: TaskEntry) -> dict[str, Any]:
    tokens, splits = store.record("tokens", task.inputs_id), store.record("cohort", task.cohort_id)["splits"]
    row = {
        "task": task.name,
        "synthetic": task.synthetic,
        "published": task.published,
        "words": tokens["words"],
        "mean_tokens": tokens["mean_tokens"],
    }
    for split in _SPLITS:
        examples, positives = splits[split]["examples"], splits[split]["positives"][0] if len(task.labels) == 1 else nan
        row |= {split: examples, f"{split}_negatives": examples - positives, f"{split}_positives": positives}
    return row


def _classes(split: str, row: Any) -> str:
    negatives, positives = getattr(row, f"{split}_negatives"), getattr(row, f"{split}_positives")
    return count(getattr(row, split)) if pd.isna(positives) else f"{count(negatives)} / {count(positives)}"


def _published(row: Any) -> str:
    return "; ".join(COHORT_SIZES.get(row.published, {}).values()) or MISSING


def reading_tables(results: SweepResults) -> Iterator[Table]:
    rows = [
        model.who
        | {key: record[key] for key in ("cut_documents", "unseen_share")}
        | {"special_attention": model.column("special_attention").mean() if model.has("special_attention") else np.nan}
        | {"gap": np.nan if model.first.gap is None else model.first.gap}
        for model in results.models
        if "unseen_share" in (record := results.store.record(*model.first.units_part(model.task)))
    ]
    if rows:
        yield table(
            "reading",
            "What each model read",
            "A model explains only the text that it was given. Special tokens, such as [CLS] and [SEP], and a prompt's "
            "own words are never removed or shown: highlights divide the attention that is left. Their share is a mean "
            "over test notes. The gap is the largest difference in probability between the model as it was audited and "
            "as it runs by itself, on the shortest, a typical and the longest note, whole and with words deleted.",
            pd.DataFrame(rows),
            MODEL_COLUMNS
            | {
                "Notes cut": lambda row: count(row.cut_documents),
                "Words never seen": lambda row: _percent(row.unseen_share),
                "Attention not on the note": lambda row: _percent(row.special_attention),
                "Gap": lambda row: MISSING if pd.isna(row.gap) else f"{row.gap:.2g}",
            },
            counts=("cut_documents",),
        )


def _percent(share: float) -> str:
    return MISSING if pd.isna(share) else f"{share:.1%}"
