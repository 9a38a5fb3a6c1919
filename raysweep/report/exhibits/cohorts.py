"""Who is in each task (Jain et al.'s table 3), what each rule removed, and how much of the notes a model read."""

from collections.abc import Iterator

import pandas as pd

from raysweep.literature import COHORT_SIZES
from raysweep.report.exhibits import cells
from raysweep.report.exhibits.base import JAIN, Table, table
from raysweep.results.cohorts import outcome_rows, reading_rows, size_rows
from raysweep.results.stored import SweepResults

_SPLITS = {"train": "Training", "validation": "Validation", "test": "Test"}


def cohort_tables(results: SweepResults) -> Iterator[Table]:
    if len(sizes := pd.DataFrame(size_rows(results))):
        yield _size_table(sizes, has_folds=results.has_folds)
    if len(outcomes := pd.DataFrame(outcome_rows(results))):
        counts = {f"{heading} positives": f"{split}_positives" for split, heading in _SPLITS.items()}
        shown = {heading: cells.count(column) for heading, column in counts.items()}
        yield table(
            "outcomes",
            "Each label",
            "How many examples have it, and the test ROC AUC of the checkpoint that the first page speaks of.",
            outcomes,
            {"Task": cells.task, "Label": cells.label, **shown, "ROC AUC": cells.number("roc_auc")},
            counts=list(counts.values()),
        )
    tasks = *results.manifest.all_tasks, *(task for task in results.manifest.derived.values() if task.table)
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


def _size_table(frame: pd.DataFrame, *, has_folds: bool) -> Table:
    caption = "Examples are negative / positive, or all of them unless there is just one label."
    if has_folds:
        caption += " Under cross-validation every example is tested once, and any vocabulary is that of them all."
    inputs = {"Vocabulary": "words", "Mean tokens": "mean_tokens", "Hours": "hours", "Variables": "variables"}
    shown: dict[str, cells.Column] = {"Task": cells.task}
    shown |= {heading: cells.count(name) for heading, name in inputs.items() if frame[name].notna().any()}
    shown |= {heading: _classes(split) for split, heading in _SPLITS.items()}
    if frame["test_patients"].notna().any():
        shown["Patients in each"] = lambda row: "; ".join(cells.count(f"{split}_patients")(row) for split in _SPLITS)
    if frame["published"].notna().any():
        shown["Jain et al.'s training; test"] = _published
    counts = [f"{split}{part}" for split in _SPLITS for part in ("", "_negatives", "_positives", "_patients")]
    title = "The tasks and their sizes"
    return table("table3_cohorts", title, caption, frame, shown, counts=counts, after=f"Table 3 {JAIN}")


def _classes(split: str) -> cells.Column:
    apart = cells.pair(cells.count(f"{split}_negatives"), "/", cells.count(f"{split}_positives"))
    return lambda row: cells.count(split)(row) if pd.isna(row[f"{split}_positives"]) else apart(row)


def _published(row: cells.Row) -> str:
    return "; ".join(COHORT_SIZES.get(row["published"], {}).values()) or cells.MISSING


def reading_tables(results: SweepResults) -> Iterator[Table]:
    if len(frame := pd.DataFrame(reading_rows(results))):
        yield table(
            "reading",
            "What each model read",
            "A model explains only the text that it was given. Special tokens, such as [CLS] and [SEP], and a prompt's "
            "own words are never removed or shown: highlights divide the attention that is left. Their share is a mean "
            "over test notes. The gap is the largest difference in probability between the model as it was audited and "
            "as it runs by itself, on the shortest, a typical and the longest note, whole and with words deleted.",
            frame,
            {
                **cells.identity(results),
                "Notes cut": cells.count("cut_documents"),
                "Words never seen": cells.formatted("unseen_share", ".1%"),
                "Attention not on the note": cells.formatted("special_attention", ".1%"),
                "Gap": cells.formatted("gap", ".2g"),
            },
            counts=("cut_documents",),
        )
