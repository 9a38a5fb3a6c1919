"""What the sweep prints before it starts, instead of starting, and when it ends."""

import os
import shlex

import pandas as pd

from raysweep.errors import counted
from raysweep.store.manifest import Entry, Manifest, dropped
from raysweep.store.notices import task_warnings
from raysweep.store.parts import Store
from raysweep.store.shards import missing_shards
from raysweep.store.tables import temporal_row, trial_row
from raysweep.sweep.plan import Plan
from raysweep.terminal import say, show_table, warn


def show_tasks(plan: Plan) -> None:
    for name, cohort in plan.cohorts.items():
        sizes = cohort.examples["split"].value_counts()
        say(
            f"{name}{' (SYNTHETIC)' if cohort.synthetic else ''}: {sizes['train']:,} training, "
            f"{sizes['validation']:,} validation and {sizes['test']:,} test examples."
            + ("" if plan.manifest.tasks[name].source == "mimic" else dropped(cohort.flow))
        )
    for name, series in plan.manifest.series.items():
        say(
            f"{name}{' (SYNTHETIC)' if series.synthetic else ''}: {series.patients:,} patients, "
            f"{series.hours:,} hours and {len(series.variables)} variables."
            + ("" if series.source == "mimic" else dropped(series.flow))
        )
    for task in plan.manifest.all_tasks:
        for warning in task.warnings:
            warn(f"{task.name}: {warning}")
    for name, reason in plan.manifest.skipped.items():
        warn(f"{name} is skipped. {reason}")
    if plan.cohorts and plan.space.notes.expect_vectors and plan.vectors is None:
        warn(
            "Embeddings will start at random, where paper A starts from pretrained vectors. "
            "Give a word2vec, GloVe or fastText file with --set notes.vectors=FILE."
        )


def show_dry_run(plan: Plan, store: Store | None) -> None:
    rows, seconds, disk, memory = [], 0.0, 0.0, 0.0
    for trial in plan.manifest.trials:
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


def _state(store: Store | None, trial: Entry) -> str:
    if store is None or not store.has("trial", trial.trial_id):
        return "to train"
    return "to audit" if missing_shards(store, trial) else "done"


def show_summary(manifest: Manifest, store: Store, out: str, *, trained: int, audited: int) -> bool:
    """Returns whether everything finished."""
    if manifest.classifiers:
        _show_classifiers(manifest, store)
    if manifest.autoencoders:
        _show_autoencoders(manifest, store)
    trials = manifest.trials
    for task in manifest.tasks.values():
        for warning in task_warnings(store, task):
            warn(f"{task.name}: {warning}")
    unfinished = [trial for trial in trials if _state(store, trial) != "done"]
    for trial in unfinished:
        warn(f"{trial.title}: {store.failure(trial.trial_id) or 'its audit is incomplete.'}")
    option = "" if out == os.environ.get("RAYSWEEP_OUT", "results") else f" --out {shlex.quote(out)}"
    say(
        f"Sweep {manifest.sweep_id}: {len(trials) - len(unfinished)} of {counted(len(trials), 'trial')} finished. "
        f"This run trained {trained} and audited {counted(audited, 'shard')}.\n"
        f"Next: python -m raysweep.report{option}"
    )
    return not unfinished


def _show_classifiers(manifest: Manifest, store: Store) -> None:
    trials = pd.DataFrame(trial_row(store, manifest.tasks[trial.task], trial) for trial in manifest.classifiers)
    best = trials[trials["status"] == "done"].sort_values("validation_roc_auc", ascending=False, kind="stable")
    rows = [
        [row.task + " (SYNTHETIC)" * row.synthetic, row.encoder, row.attention, row.seed, f"{row.roc_auc:.3f}"]
        for row in best.drop_duplicates(["task", "encoder"]).sort_values(["task", "encoder"]).itertuples()
    ]
    header = ["Task", "Encoder", "Attention", "Seed", "Test ROC AUC"]
    show_table("Each encoder's best trial, chosen on validation", header, rows)


def _show_autoencoders(manifest: Manifest, store: Store) -> None:
    trials = pd.DataFrame(temporal_row(store, manifest.series[trial.task], trial) for trial in manifest.autoencoders)
    scores = {"reconstruction_r2": "Reconstruction R²", "observer_r2": "Observer R²", "prior_mass": "Prior mass"}
    groups = trials.astype(dict.fromkeys(scores, float)).groupby(
        ["config_id", "task", "synthetic", "prior", "lambda"], sort=False
    )
    rows = [
        [task + " (SYNTHETIC)" * synthetic, prior, f"{strength:g}", *(f"{x:.3f}".replace("nan", "") for x in means)]
        for (_, task, synthetic, prior, strength), means in groups[list(scores)].mean().iterrows()
    ]
    show_table("Embeddings: means over held-out folds", ["Task", "Prior", "λ", *scores.values()], rows)
