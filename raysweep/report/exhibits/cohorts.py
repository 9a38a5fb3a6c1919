"""Who is in each task (paper A's table 3), what each rule removed, and how much of the notes a model read."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from raysweep.literature import COHORT_SIZES
from raysweep.report.exhibits import cells
from raysweep.report.exhibits.base import JAIN, Table, table
from raysweep.results.stored import SweepResults
from raysweep.store.entries import TaskEntry
from raysweep.store.parts import Store

_SPLITS = {"train": "Training", "validation": "Validation", "test": "Test"}


def cohort_tables(results: SweepResults) -> Iterator[Table]:
    store, manifest = results.store, results.manifest
    if sizes := [_sizes(store, task) for task in manifest.tasks.values() if store.has("tokens", task.inputs_id)]:
        yield _size_table(pd.DataFrame(sizes), has_folds=results.has_folds)
    tasks = *manifest.all_tasks, *(task for task in manifest.derived.values() if task.table)
    steps = [
        {"task": task.name, "synthetic": task.synthetic, **step.model_dump()} for task in tasks for step in task.flow
    ]
    yield table(
        "cohort_flow",
        "Cohort flow",
        "The rules in the order in which they were applied.",
        pd.DataFrame(steps),
        {
            "Task": cells.task,
            "Rule": cells.text("rule"),
            "Removed": cells.count("removed"),
            "Left": lambda row: f"{cells.count('remaining')(row)} {row['unit']}",
        },
        counts=("removed", "remaining"),
    )


def _sizes(store: Store, task: TaskEntry) -> dict[str, Any]:
    tokens, splits = store.record("tokens", task.inputs_id), store.record("cohort", task.cohort_id)["splits"]
    row = {"task": task.name, "synthetic": task.synthetic, "published": task.published}
    row |= {"words": tokens["words"], "mean_tokens": tokens["mean_tokens"]}
    for split in _SPLITS:
        examples = splits[split]["examples"]
        positives = splits[split]["positives"][0] if len(task.labels) == 1 else np.nan
        row |= {split: examples, f"{split}_negatives": examples - positives, f"{split}_positives": positives}
    return row


def _size_table(frame: pd.DataFrame, *, has_folds: bool) -> Table:
    caption = "Examples are negative / positive, or all of them where there are several labels."
    if has_folds:
        caption += " Under cross-validation every example is tested once, and the vocabulary is that of them all."
    shown = {"Task": cells.task, "Vocabulary": cells.count("words"), "Mean tokens": cells.number("mean_tokens", 0)}
    shown |= {heading: _classes(split) for split, heading in _SPLITS.items()}
    if frame["published"].notna().any():
        shown["Jain et al.'s training; test"] = _published
    counts = [f"{split}{part}" for split in _SPLITS for part in ("", "_negatives", "_positives")]
    title = "The tasks and their sizes"
    return table("table3_cohorts", title, caption, frame, shown, counts=counts, after=f"Table 3 {JAIN}")


def _classes(split: str) -> cells.Column:
    whole, apart = (
        cells.count(split),
        cells.pair(cells.count(f"{split}_negatives"), "/", cells.count(f"{split}_positives")),
    )
    return lambda row: whole(row) if pd.isna(row[f"{split}_positives"]) else apart(row)


def _published(row: cells.Row) -> str:
    return "; ".join(COHORT_SIZES.get(row["published"], {}).values()) or cells.MISSING


def reading_tables(results: SweepResults) -> Iterator[Table]:
    rows = [
        model.who
        | {key: record[key] for key in ("cut_documents", "unseen_share")}
        | {"special_attention": model.column("special_attention").mean()}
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
            {
                **cells.identity(results),
                "Notes cut": cells.count("cut_documents"),
                "Words never seen": cells.formatted("unseen_share", ".1%"),
                "Attention not on the note": cells.formatted("special_attention", ".1%"),
                "Gap": cells.formatted("gap", ".2g"),
            },
            counts=("cut_documents",),
        )
