"""Who is in each task: paper A's table 3, and what each rule removed."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from raysweep.report.exhibits import Table, number, table, task_name
from raysweep.report.results import Results
from raysweep.store.manifest import TaskEntry
from raysweep.store.parts import Store

_SPLITS = ("train", "validation", "test")


def cohort_tables(results: Results) -> Iterator[Table]:
    store, manifest = results.store, results.manifest
    if sizes := [_sizes(store, task) for task in manifest.tasks.values() if store.has("tokens", task.tokens_id)]:
        yield table(
            "table3_cohorts",
            "Table 3. The text tasks",
            "Examples are negative / positive, or all of them where there are several labels.",
            pd.DataFrame(sizes),
            {
                "Task": task_name,
                "Vocabulary": lambda row: f"{row.words:,}",
                "Mean tokens": lambda row: number(row.mean_tokens, 0),
                "Training": lambda row: _classes(row.train, row.train_positives),
                "Validation": lambda row: _classes(row.validation, row.validation_positives),
                "Test": lambda row: _classes(row.test, row.test_positives),
            },
        )
    steps = [
        {"task": task.name, "synthetic": task.synthetic, **step.model_dump()}
        for task in manifest.all_tasks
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
            "Removed": lambda row: f"{row.removed:,}",
            "Left": lambda row: f"{row.remaining:,} {row.unit}",
        },
    )


def _sizes(store: Store, task: TaskEntry) -> dict[str, Any]:
    tokens, splits = store.record("tokens", task.tokens_id), store.record("cohort", task.cohort_id)["splits"]
    row = {
        "task": task.name,
        "synthetic": task.synthetic,
        "words": tokens["words"],
        "mean_tokens": tokens["mean_tokens"],
    }
    for split in _SPLITS:
        row[split] = splits[split]["examples"]
        row[f"{split}_positives"] = splits[split]["positives"][0] if len(task.labels) == 1 else None
    return row


def _classes(examples: int, positives: float | None) -> str:
    return (
        f"{examples:,}"
        if positives is None or pd.isna(positives)
        else f"{examples - positives:,.0f} / {positives:,.0f}"
    )
