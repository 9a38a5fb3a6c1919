"""What the sweep prints before it starts, and when it ends."""

import os
import shlex

import pandas as pd

from raysweep._cli.terminal import command_as_typed, say, show_table, warn
from raysweep.errors import counted
from raysweep.results.notices import task_warnings
from raysweep.store.entries import ImportedEntry, SearchEntry, dropped
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.store.searches import chosen, in_words, is_finished, read_candidates
from raysweep.store.shards import is_complete
from raysweep.store.tables import temporal_row, trial_row
from raysweep.sweep.plan import Plan
from raysweep.units.corpus import SPLITS


def show_tasks(plan: Plan) -> None:
    for name, cohort in plan.cohorts.items():
        train, validation, test = (len(cohort.rows(split)) for split in SPLITS)
        in_test = cohort.labels.iloc[cohort.rows("test")].sum()
        positives = f", with {counted(in_test.iloc[0], 'test positive')}" if len(in_test) == 1 else ""
        trained = f"{train:,} training, {validation:,} validation and " if plan.manifest.tasks[name].trains else ""
        say(
            f"{name}{' (SYNTHETIC)' if cohort.synthetic else ''}: {trained}{test:,} test examples{positives}."
            + ("" if plan.manifest.tasks[name].source == "mimic" else dropped(cohort.flow))
        )
        for encoder, model in plan.manifest.tasks[name].imported.items():
            say(f"{name}: {encoder} {_about(model)}.")
        for number, own in () if cohort.explanations is None else cohort.explanations.groupby("explanation"):
            covered = counted(own["document"].nunique(), "test example")
            say(f"{name}: {plan.manifest.tasks[name].explanations[number]} will be scored on {covered}.")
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
    if plan.cohorts and len(seeds := plan.space.notes.seeds) == 1 and seeds[0] > 1:
        warn(f"notes.seeds is one seed, numbered {seeds[0]}. For several, list them, as in [0, 1, 2].")
    if plan.cohorts and plan.space.notes.expect_vectors and plan.vectors is None:
        warn(
            "Embeddings will start at random, where paper A starts from pretrained vectors. "
            "Give a word2vec, GloVe or fastText file with --set notes.vectors=FILE."
        )


def _about(model: ImportedEntry) -> str:
    if not model.own:
        return f"is pinned to {model.revision}"
    head = (
        "is linear in it, so the adversary is exact"
        if model.linear
        else "is not taken as linear, so it gets the search"
    )
    return f"has {'an attention for each label' if model.per_label else 'one attention'}; its head {head}"


def show_summary(manifest: Manifest, store: Store, out: str, *, trained: int, audited: int) -> bool:
    """Returns whether everything finished."""
    if manifest.classifiers:
        _show_classifiers(manifest, store)
    if manifest.autoencoders:
        _show_autoencoders(manifest, store)
    searched = [_show_search(search, store) for search in manifest.searches]
    trials = manifest.trials
    for warning in task_warnings(store, manifest):
        warn(warning)
    unfinished = [trial for trial in trials if not is_complete(store, trial)]
    for trial in unfinished:
        warn(f"{trial.title}: {store.failure(trial.trial_id) or 'its audit is incomplete.'}")
    option = "" if out == os.environ.get("RAYSWEEP_OUT", "results") else f" --out {shlex.quote(out)}"
    say(
        f"Sweep {manifest.sweep_id}: {len(trials) - len(unfinished)} of {counted(len(trials), 'trial')} finished. "
        f"This run trained {trained} and audited {counted(audited, 'shard')}.\n"
        f"Next: {command_as_typed('report')}{option}"
    )
    return all(searched) and not unfinished


def _show_search(search: SearchEntry, store: Store) -> bool:
    """Returns whether it came to a result."""
    candidates = read_candidates(store, search)
    if not (best := chosen(search, candidates)):
        cause = "every candidate diverged" if is_finished(search, candidates) else "some candidates failed"
        warn(f"{search.title}: {cause}, so none is chosen.")
        return False
    if search.of_classifiers:
        result = f"chose {in_words(best[0].values)}, with a validation ROC AUC of {best[0].best_so_far[-1]:.3f}"
    else:
        result = f"found a front of {counted(len(best), 'model')}"
    epochs = sum(len(candidate.history) for candidate in candidates)
    say(f"{search.title}: {result}, in {epochs:,} of {search.trials * search.epochs:,} epochs.")
    return True


def _show_classifiers(manifest: Manifest, store: Store) -> None:
    trials = pd.DataFrame(trial_row(store, manifest.tasks[trial.task], trial) for trial in manifest.classifiers)
    best = trials[trials["status"] == "done"].sort_values("validation_roc_auc", ascending=False, kind="stable")
    rows = [
        [row.task + " (SYNTHETIC)" * row.synthetic, row.encoder, row.attention, row.seed, f"{row.roc_auc:.3f}"]
        for row in best.drop_duplicates(["task", "encoder"]).sort_values(["task", "encoder"]).itertuples()
    ]
    header = ["Task", "Encoder", "Attention", "Seed", "Test ROC AUC"]
    chose = any(task.trains for task in manifest.tasks.values())
    show_table("Each encoder's best trial, chosen on validation" if chose else "The models", header, rows)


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
