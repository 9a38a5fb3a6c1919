"""Warnings that are known only once a task's parts are stored."""

from collections.abc import Iterator
from math import sqrt
from statistics import mean

import numpy as np

from raysweep._util.scores import LEAST_AUC
from raysweep.errors import counted
from raysweep.results.names import label_name, model_name
from raysweep.store.entries import TaskEntry
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.trials.classifier import ClassifierTrial, by_config
from raysweep.trials.own import OwnTrial

_MOST_NAMED = 3


def task_warnings(store: Store, manifest: Manifest) -> list[str]:
    """All of them, with those that were known before the sweep began."""
    found = {task.name: list(task.warnings) for task in manifest.all_tasks}
    for task in manifest.tasks.values():
        found[task.name] += [*_of_words(store, task), *_of_vectors(store, task), *_of_chance(store, manifest, task)]
        found[task.name] += _of_threshold(store, manifest, task)
    for trial in (trial for trial in manifest.of(OwnTrial) if trial.task in found and trial.is_done(store)):
        found[trial.task] += _of_own_model(store, manifest, trial)
    return [f"{name}: {warning}" for name, warnings in found.items() for warning in warnings]


def _of_words(store: Store, task: TaskEntry) -> Iterator[str]:
    if not store.has("tokens", task.tokens_id):
        return
    tokens = store.record("tokens", task.tokens_id)
    if tokens["cut_documents"]:
        cut = counted(tokens["cut_documents"], "document")
        yield f"{cut} kept only the last {tokens['max_tokens']:,} tokens (notes.max_tokens)."
    if leaks := tokens.get("telltales"):
        label, _, auc = max(leaks, key=lambda leak: leak[2])
        others = f", and others do for {counted(len(leaks) - 1, 'more label')}" * (len(leaks) > 1)
        # The word could be a name, so it is pointed to and not printed.
        yield (
            f"One word alone predicts {label_name(task.labels[label])} with a ROC AUC of {auc:.2f}{others}. Check "
            "that the notes do not give the outcome away. To see the word, in Python: "
            "raysweep.open_results(OUT).telltales"
        )


def _of_vectors(store: Store, task: TaskEntry) -> Iterator[str]:
    if task.vectors_id and store.has("vectors", task.vectors_id):
        vectors = store.record("vectors", task.vectors_id)
        if (share := vectors["found"] / (vectors["words"] or 1)) < 1:
            yield f"The vectors hold {share:.1%} of the {vectors['words']:,} words; the rest start at random." + (
                " Most are missing, so check the file's language before calling these models pretrained."
                * (share < 0.5)
            )


def _of_chance(store: Store, manifest: Manifest, task: TaskEntry) -> Iterator[str]:
    done = [
        trial
        for trial in manifest.of(ClassifierTrial)
        if trial.task == task.name and trial.is_done(store) and not trial.is_view
    ]
    if not done:
        return
    test = store.record("cohort", task.cohort_id)["splits"]["test"]
    size = test["examples"]
    # Mann and Whitney's variance of a ROC AUC under chance.
    variances = [(size + 1) / (12 * count * (size - count)) for count in test["positives"] if 0 < count < size]
    chance = max(LEAST_AUC, 0.5 + 1.96 * sqrt(sum(variances)) / len(variances))
    scores = [(seeds[0], mean(trial.record(store)["roc_auc"] for trial in seeds)) for seeds in by_config(done)]
    if names := [model_name(trial.encoder, trial.attention) for trial, auc in scores if auc <= chance]:
        yield (
            f"No better than chance on the test set, with a ROC AUC of at most {min(chance, 1):.2f}: "
            f"{_some(names)}. Do not interpret such a model's attention or other explanations."
        )


def _of_own_model(store: Store, manifest: Manifest, trial: OwnTrial) -> Iterator[str]:
    model = trial.imported
    yield from trial.remarks(trial.record(store))
    if (read := store.record("pieces", model.pieces_id)).get("cut_documents"):
        yield (
            f"{trial.encoder} reads at most {model.window:,} tokens. That cut "
            f"{counted(read['cut_documents'], 'test note')}, so it never saw {read['unseen_share']:.0%} of the words. "
            f"{trial.cut_advice()}"
        )
    if part := manifest.leaderboards.get(trial.trial_id):
        rows = store.table("leaderboard", part, "rows").to_pylist()
        if count := sum(row["unexplained"] or 0 for row in rows if row["method"] == "cited"):
            yield (
                f"Asked which sentences it relied on, {trial.encoder} named none that could be found in "
                f"{counted(count, 'note')}. Those count as no explanation, which is at chance."
            )


def _of_threshold(store: Store, manifest: Manifest, task: TaskEntry) -> Iterator[str]:
    trials = [trial for trial in manifest.of(ClassifierTrial) if trial.task == task.name and task.threshold]
    one_sided = []
    for trial in (trial for trial in trials if trial.is_done(store)):
        predictions = np.array(store.table("trial", trial.trial_id, "predictions")["predictions"].to_pylist())
        if np.isin((predictions >= task.threshold).mean(axis=0), (0, 1)).any():
            one_sided.append(model_name(trial.encoder, trial.attention))
    if names := list(dict.fromkeys(one_sided)):
        some_label = ", for some label" * (len(task.labels) > 1)
        yield (
            f"A `threshold` of {task.threshold:g} flags no test patient, or all of them{some_label}: {_some(names)}. "
            "Such a model is judged on one class alone. Change it, or leave it out to use calibrated classes."
        )


def _some(names: list[str]) -> str:
    return "; ".join(names[:_MOST_NAMED]) + f"; and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
