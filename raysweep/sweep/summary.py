"""What the sweep prints before it starts, instead of starting, and when it ends."""

import os
import shlex

import pandas as pd

from raysweep.errors import counted
from raysweep.store.manifest import ClassifierEntry, Manifest
from raysweep.store.notices import task_warnings
from raysweep.store.parts import Store
from raysweep.store.shards import missing_shards
from raysweep.store.tables import trial_row
from raysweep.sweep.plan import Plan
from raysweep.terminal import say, show_table, warn


def show_tasks(plan: Plan) -> None:
    for name, cohort in plan.cohorts.items():
        sizes = cohort.examples["split"].value_counts()
        dropped = "; ".join(f"{step.rule}: {step.removed:,} {step.unit}" for step in cohort.flow if step.removed)
        say(
            f"{name}{' (SYNTHETIC)' if cohort.synthetic else ''}: {sizes['train']:,} training, "
            f"{sizes['validation']:,} validation and {sizes['test']:,} test examples."
            + (f" Dropped. {dropped}." if dropped and plan.manifest.tasks[name].source == "table" else "")
        )
        for warning in plan.manifest.tasks[name].warnings:
            warn(f"{name}: {warning}")
    for name, reason in plan.manifest.skipped.items():
        warn(f"{name} is skipped. {reason}")
    if plan.cohorts and plan.space.notes.expect_vectors and plan.vectors is None:
        warn(
            "Embeddings will start at random, where paper A starts from pretrained vectors. "
            "Give a word2vec, GloVe or fastText file with --set notes.vectors=FILE."
        )


def show_dry_run(plan: Plan, store: Store | None) -> None:
    rows, seconds, disk, memory = [], 0.0, 0.0, 0.0
    for trial in plan.manifest.classifiers:
        cost, state = plan.costs[trial.trial_id], _state(store, trial)
        left = {"done": 0, "to audit": cost.audit_seconds}.get(state, cost.audit_seconds + cost.training_seconds)
        rows.append([trial.trial_id, trial.title, state, f"{left / 60:.1f}"])
        seconds += left
        if state != "done":
            disk, memory = disk + cost.disk, max(memory, cost.memory)
    show_table("Trials", ["Id", "Trial", "State", "CPU minutes"], rows)
    done = sum(row[2] == "done" for row in rows)
    say(
        f"{counted(len(rows), 'trial')}, {done} already done. A rough estimate for the rest: "
        f"{seconds / 3600:.2f} hours of one CPU core, {memory / 1e9:.1f} GB of memory a worker, "
        f"and {disk / 1e9:.2f} GB of disk. Nothing was run."
    )


def _state(store: Store | None, trial: ClassifierEntry) -> str:
    if store is None or not store.has("trial", trial.trial_id):
        return "to train"
    return "to audit" if missing_shards(store, trial) else "done"


def show_summary(manifest: Manifest, store: Store, out: str, *, trained: int, audited: int) -> bool:
    """Returns whether everything finished."""
    trials = pd.DataFrame(trial_row(store, manifest.tasks[trial.task], trial) for trial in manifest.classifiers)
    best = trials[trials["status"] == "done"].sort_values("validation_roc_auc", ascending=False, kind="stable")
    rows = [
        [row.task + " (SYNTHETIC)" * row.synthetic, row.encoder, row.attention, row.seed, f"{row.roc_auc:.3f}"]
        for row in best.drop_duplicates(["task", "encoder"]).sort_values(["task", "encoder"]).itertuples()
    ]
    header = ["Task", "Encoder", "Attention", "Seed", "Test ROC AUC"]
    show_table("Each encoder's best trial, chosen on validation", header, rows)
    for task in manifest.tasks.values():
        for warning in task_warnings(store, task):
            warn(f"{task.name}: {warning}")
    unfinished = [trial for trial in manifest.classifiers if _state(store, trial) != "done"]
    for trial in unfinished:
        warn(f"{trial.title}: {store.failure(trial.trial_id) or 'its audit is incomplete.'}")
    option = "" if out == os.environ.get("RAYSWEEP_OUT", "results") else f" --out {shlex.quote(out)}"
    say(
        f"Sweep {manifest.sweep_id}: {len(trials) - len(unfinished)} of {counted(len(trials), 'trial')} finished. "
        f"This run trained {trained} and audited {counted(audited, 'shard')}.\n"
        f"Next: python -m raysweep.report{option}"
    )
    return not unfinished
