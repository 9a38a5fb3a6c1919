"""Warnings that are known only once a task's parts are stored."""

from collections.abc import Iterator
from math import sqrt
from statistics import mean

import numpy as np

from raysweep._util.arrays import LEAST_AUC
from raysweep.cards.card import Card, by_config
from raysweep.errors import counted
from raysweep.families.cards import remarks
from raysweep.findings import Finding
from raysweep.results.names import card_name, label_name
from raysweep.store.entries import TaskEntry
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store

_MOST_NAMED = 3


def task_warnings(store: Store, manifest: Manifest) -> list[Finding]:
    """All of them, with those that were known before the sweep began."""
    by_task = {task.name: list(task.warnings) for task in manifest.all_tasks}
    for task in manifest.tasks.values():
        done = [card for card in manifest.cards if card.task == task.name and card.is_done(store) and not card.is_view]
        by_task[task.name] += [*_of_words(store, task), *_of_vectors(store, task), *_of_chance(store, task, done)]
        by_task[task.name] += _of_threshold(store, task, done)
        for card in () if task.trains else done:
            by_task[task.name] += [*remarks(card, card.record(store)), *_of_reading(store, manifest, card)]
    return [warning.about(name) for name, warnings in by_task.items() for warning in warnings]


def _of_words(store: Store, task: TaskEntry) -> Iterator[Finding]:
    if not store.has("tokens", task.inputs_id):
        return
    tokens = store.record("tokens", task.inputs_id)
    if tokens["cut_documents"]:
        cut = "{cut:document} kept only the last {most} tokens (notes.max_tokens)."
        yield Finding("notes_cut", cut, cut=tokens["cut_documents"], most=f"{tokens['max_tokens']:,}")
    if leaks := tokens.get("telltales"):
        label, _, auc = max(leaks, key=lambda leak: leak[2])
        # The word could be a name, so it is pointed to and not printed.
        yield Finding(
            "telltale",
            "One word alone predicts {label} with a ROC AUC of {auc:.2f}{others}. Check that the notes do not give the "
            "outcome away. To see the word, in Python: raysweep.open_results(OUT).telltales",
            label=label_name(task.labels[label]),
            auc=auc,
            others=f", and others do for {counted(len(leaks) - 1, 'more label')}" if len(leaks) > 1 else "",
        )


def _of_vectors(store: Store, task: TaskEntry) -> Iterator[Finding]:
    if not (task.vectors_id and store.has("vectors", task.vectors_id)):
        return
    vectors = store.record("vectors", task.vectors_id)
    if (share := vectors["found"] / (vectors["words"] or 1)) < 1:
        doubt = " Most are missing, so check the file's language before calling these models pretrained."
        yield Finding(
            "vectors_missing",
            "The vectors hold {share} of the {words} words; the rest start at random.{doubt}",
            share=f"{share:.1%}",
            words=f"{vectors['words']:,}",
            doubt=doubt if share < 0.5 else "",
        )


def _of_chance(store: Store, task: TaskEntry, done: list[Card]) -> Iterator[Finding]:
    if not done:
        return
    test = store.record("cohort", task.cohort_id)["splits"]["test"]
    size = test["examples"]
    # Mann and Whitney's variance of a ROC AUC under chance.
    variances = [(size + 1) / (12 * count * (size - count)) for count in test["positives"] if 0 < count < size]
    chance = max(LEAST_AUC, 0.5 + 1.96 * sqrt(sum(variances)) / len(variances))
    scores = [(seeds[0], mean(card.record(store)["roc_auc"] for card in seeds)) for seeds in by_config(done)]
    if names := [card_name(card) for card, auc in scores if auc <= chance]:
        yield Finding(
            "at_chance",
            "No better than chance on the test set, with a ROC AUC of at most {auc:.2f}: {models}. Do not interpret "
            "such a model's attention or other explanations.",
            auc=min(chance, 1.0),
            models=_some(names),
        )


def _of_reading(store: Store, manifest: Manifest, card: Card) -> Iterator[Finding]:
    if (read := store.record(*card.units_part(manifest.task(card.task)))).get("cut_documents"):
        yield Finding(
            "notes_cut",
            "{model} reads at most {window}. That cut {cut:test note}, so it never saw {unseen} of the words. {way}",
            model=card.encoder,
            window=f"{card.window:,} {card.window_unit}",
            cut=read["cut_documents"],
            unseen=f"{read['unseen_share']:.0%}",
            way=card.cut_advice,
        )
    if part := manifest.leaderboards.get(card.trial_id):
        rows = store.table("leaderboard", part, "rows").to_pylist()
        if count := sum(row["unexplained"] or 0 for row in rows if row["method"] == "cited"):
            yield Finding(
                "nothing_cited",
                "Asked which sentences it relied on, {model} named none that could be found in {notes:note}. Those "
                "count as no explanation, which is at chance.",
                model=card.encoder,
                notes=count,
            )


def _of_threshold(store: Store, task: TaskEntry, done: list[Card]) -> Iterator[Finding]:
    one_sided = []
    for card in done if task.threshold else ():
        predictions = np.array(store.table("trial", card.trial_id, "predictions")["predictions"].to_pylist())
        if np.isin((predictions >= task.threshold).mean(axis=0), (0, 1)).any():
            one_sided.append(card_name(card))
    if names := list(dict.fromkeys(one_sided)):
        yield Finding(
            "one_sided_threshold",
            "A `threshold` of {threshold} flags no test patient, or all of them{where}: {models}. Such a model is "
            "judged on one class alone. Change it, or leave it out to use calibrated classes.",
            threshold=f"{task.threshold:g}",
            where=", for some label" if len(task.labels) > 1 else "",
            models=_some(names),
        )


def _some(names: list[str]) -> str:
    return "; ".join(names[:_MOST_NAMED]) + (
        f"; and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    )
