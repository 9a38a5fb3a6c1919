"""The tables that have one row a classifier."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysweep._util.columns import COUNT, FLOAT, TEXT, columns
from raysweep.store.entries import TaskEntry
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.store.schemas import FOLD, IDENTITY, TABLE
from raysweep.units.corpus import UNKNOWN
from raysweep.verdict.bootstrap import Bootstrap, interval, macro

if TYPE_CHECKING:
    from raysweep.trials.classifier import ClassifierTrial

_SCORES = "roc_auc pr_auc brier"
TRIALS = pa.schema(
    [
        *IDENTITY,
        *columns(TEXT, "cohort_id status error"),
        *columns(FLOAT, f"{_SCORES} validation_roc_auc"),
        ("best_epoch", COUNT),
        ("seconds", FLOAT),
        *columns(TEXT, "device node settings"),
        FOLD,
    ]
)
EXTERNAL = pa.schema(
    [
        *IDENTITY,
        TABLE,
        *columns(FLOAT, f"{_SCORES} unknown_share"),
        *columns(COUNT, "examples shared_patients shared_texts"),
        *columns(TEXT, "cohort_id status error"),
    ]
)
FOLDS = pa.schema(
    [
        *IDENTITY,
        *columns(FLOAT, f"{_SCORES} low high validation_roc_auc"),
        ("folds", COUNT),
        ("fold_trial_ids", pa.list_(TEXT)),
    ]
)


def one_row(table: str, trial: "ClassifierTrial", store: Store, manifest: Manifest) -> pa.Table:
    task = manifest.task(trial.task)
    row = trial.outcome(store) | trial.who(task) | {"cohort_id": task.cohort_id}
    if table == "trials":
        row["settings"] = json.dumps(trial.settings)
    elif table == "external":
        row |= {f"shared_{kind}": count for kind, count in task.shared.items()} | {"examples": task.test_documents}
        row["unknown_share"] = unknown_share(store, task, trial) if row["status"] == "done" else None
    elif row["status"] == "done":
        row |= _with_interval(store, task, trial, manifest.space["audit"]["seed"]) | {"fold_trial_ids": trial.members}
    return pa.Table.from_pylist([row | {"folds": task.folds}], trial.tables[table])


def unknown_share(store: Store, task: TaskEntry, trial: "ClassifierTrial") -> float | None:
    """Of the test set's words, those outside the vocabulary; or of a series' variables, those never measured."""
    if task.hours:
        return float(np.isnan(store.arrays("grid", task.tokens_id, "test")["values"]).all(axis=(0, 1)).mean())
    if trial.imported:  # it has a vocabulary of its own
        return None
    ids = pc.list_flatten(store.table("tokens", task.tokens_id, "test", ["token_ids"])["token_ids"])
    return float((ids.to_numpy() == UNKNOWN).mean())


def _with_interval(store: Store, task: TaskEntry, trial: "ClassifierTrial", seed: int) -> dict[str, Any]:
    test = store.table("cohort", task.cohort_id, "test")
    bootstrap = Bootstrap(np.array(test["group_id"].to_pylist()), 1, np.random.default_rng(seed), task.folds)
    predictions = store.table("trial", trial.trial_id, "predictions")["predictions"]
    pooled = macro(bootstrap.roc_auc, np.array(test["labels"].to_pylist()), np.array([predictions.to_pylist()]))
    return dict(zip(("low", "high"), (interval(pooled, 0, 1) or ())[1:], strict=False))
