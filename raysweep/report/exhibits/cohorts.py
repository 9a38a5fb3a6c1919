"""Who is in each task: paper A's table 3, and what each rule removed."""

from collections.abc import Iterator
from functools import partial
from math import nan
from typing import Any

import pandas as pd

from raysweep.published import COHORT_SIZES
from raysweep.report.exhibits.base import JAIN, MISSING, Table, count, number, table, task_name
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
