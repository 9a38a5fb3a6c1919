"""Who is in each task, how many have each outcome, and how much of their notes a model read."""

from collections.abc import Iterator

import numpy as np

from raysweep._util.columns import Row
from raysweep.arrays.corpus import SPLITS
from raysweep.results.performance import label_scores
from raysweep.results.stored import SweepResults
from raysweep.store.entries import TaskEntry


def _stored(results: SweepResults) -> Iterator[tuple[TaskEntry, Row]]:
    """Each task, with its splits' counts."""
    for task in (*results.manifest.tasks.values(), *results.manifest.generated.values()):
        if results.store.has("cohort", task.cohort_id):
            yield task, results.store.record("cohort", task.cohort_id)["splits"]


def size_rows(results: SweepResults) -> Iterator[Row]:
    """Patients are counted only where it is known whose each example is."""
    for task, splits in _stored(results):
        tokens = results.store.record("tokens", task.inputs_id) if results.store.has("tokens", task.inputs_id) else {}
        row = {"task": task.name, "synthetic": task.synthetic, "published": task.published}
        row["words"] = tokens.get("words", np.nan) if task.trains_on_words else np.nan
        row["mean_tokens"] = tokens.get("mean_tokens", np.nan)
        for split in SPLITS:
            examples = splits[split]["examples"]
            positives = splits[split]["positives"][0] if len(splits[split]["positives"]) == 1 else np.nan
            row |= {split: examples, f"{split}_negatives": examples - positives, f"{split}_positives": positives}
        is_known = results.manifest.knows_patients(task)
        row |= {f"{split}_patients": splits[split]["patients"] if is_known else np.nan for split in SPLITS}
        yield row | {"hours": task.hours or np.nan, "variables": len(task.variables) or np.nan}


def outcome_rows(results: SweepResults) -> Iterator[Row]:
    """For the tasks with several labels. The ROC AUC is of the leading checkpoint."""
    scores = label_scores(results) if results.has_several_labels else {}
    for task, splits in _stored(results):
        leading = [card.trial_id for card in results.checkpoints.get(task.name, [])[:1]] or [""]
        for number, label in enumerate(task.labels if len(task.labels) > 1 else ()):
            row = {"task": task.name, "synthetic": task.synthetic, "label": label}
            row |= {f"{split}_positives": splits[split]["positives"][number] for split in SPLITS}
            yield row | {"roc_auc": scores.get((leading[0], label), np.nan)}


def reading_rows(results: SweepResults) -> Iterator[Row]:
    for model in results.models:
        if "unseen_share" in (record := results.store.record(*model.first.units_part(model.task))):
            row = model.who | {key: record[key] for key in ("cut_documents", "unseen_share")}
            row["special_attention"] = model.column("special_attention").mean()
            yield row | {"gap": np.nan if model.first.gap is None else model.first.gap}
