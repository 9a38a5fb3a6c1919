"""A stored classifier's risks and flags. Audits, tables, the report and `predict` all take them from here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from scipy.special import logit

from raysweep.audit.calibration import Calibration, Lines, Scores, fitted_lines
from raysweep.models.link import link_for
from raysweep.store import migrate
from raysweep.store.entries import TaskEntry
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store

if TYPE_CHECKING:
    from raysweep.cards.card import Card

_LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class HeldOut:
    """Each is (documents, labels): the test set's, and after them any of validation's that were scored."""

    lines: Lines
    log_odds: np.ndarray

    @classmethod
    def joined(cls, folds: Sequence["HeldOut"]) -> "HeldOut":
        fields = zip(*(vars(fold.lines).values() for fold in folds), strict=True)
        return cls(Lines(*map(np.concatenate, fields)), np.concatenate([fold.log_odds for fold in folds]))

    @property
    def calibration(self) -> Calibration:
        return self.lines.calibration(self.log_odds)


def held_out(card: "Card", store: Store, tasks: Mapping[str, TaskEntry]) -> HeldOut:
    task = tasks[card.task]
    validation, test = _scores(card, store, task)
    patients = np.array(store.table("cohort", task.cohort_id, "test", ["group_id"])["group_id"].to_pylist())
    internal = _predicted(card.weights_id, store, tasks[task.models_of]) if task.models_of else None
    lines = fitted_lines(validation, test, patients, task.threshold, internal)
    # A fold's validation patients are in another's test set, and an external table's are not its own.
    more = validation[0][:0] if task.parent else validation[0]
    return HeldOut(lines[np.append(np.arange(len(patients)), np.zeros(len(more), int))], np.vstack([test[0], more]))


def members_of(card: "Card", manifest: Manifest) -> list["Card"]:
    """Its folds, or else itself."""
    return [fold for member in card.members for fold in manifest.jobs[member].cards] or [card]


def for_new_patients(card: "Card", store: Store, task: TaskEntry) -> Lines:
    """As for an external table."""
    validation, (log_odds, truth) = _scores(card, store, task)
    one = log_odds[:1], truth[:1]
    return fitted_lines(validation, one, np.zeros(1), task.threshold, _predicted(card.weights_id, store, task))[0]


def test_flags(card: "Card", store: Store, task: TaskEntry) -> np.ndarray:
    """(test documents, labels), as if they were new."""
    return for_new_patients(card, store, task).flags(_scores(card, store, task)[1][0])


def risk_columns(card: "Card", store: Store, manifest: Manifest) -> pa.Table:
    """Of `instances`. Under cross-validation, each document's are by its own fold's model."""
    tasks = manifest.tasks | manifest.derived
    scored = HeldOut.joined([held_out(member, store, tasks) for member in members_of(card, manifest)])
    return pa.table(scored.lines.columns(scored.log_odds))[: tasks[card.task].test_documents]


def _scores(card: "Card", store: Store, task: TaskEntry) -> tuple[Scores, Scores]:
    """On the validation rows and on the test rows."""
    if not store.has("logits", card.trial_id):  # those that were not stored with it wait for its next audit
        log_odds, truth = _predicted(card.trial_id, store, task)
        return (log_odds[:0], truth[:0]), (log_odds, truth)
    logits = migrate.logits(store, task, store.arrays("logits", card.trial_id, "logits"))
    link = link_for(exclusive=task.exclusive)
    validation = link.log_odds(logits["validation"]), logits["validation_labels"][: len(logits["validation"])]
    return validation, (link.log_odds(logits["test"]), test_labels(store, task))


def _predicted(trial_id: str, store: Store, task: TaskEntry) -> Scores:
    predictions = np.array(store.table("trial", trial_id, "predictions")["predictions"].to_pylist())
    return logit(predictions.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)), test_labels(store, task)


def test_labels(store: Store, task: TaskEntry) -> np.ndarray:
    return np.array(store.table("cohort", task.cohort_id, "test", ["labels"])["labels"].to_pylist())
