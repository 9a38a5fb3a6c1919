"""One sweep's stored results."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep.results.models import HeldOut, Model, as_array
from raysweep.results.notices import task_warnings
from raysweep.store.document_tables import instances, label_instances
from raysweep.store.entries import ClassifierEntry, TaskEntry, by_config
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.store.schemas import CHALLENGES, CONTROLS, INSTANCES, LABEL_INSTANCES, VERDICTS
from raysweep.store.searches import chosen, read_candidates
from raysweep.store.shards import is_complete
from raysweep.store.tables import challenge_row, temporal_row

MODEL = ["task", "encoder", "attention", "config_id"]
"""What rows must share to be averaged."""

_READERS = 8  # most of the time on S3 is spent waiting
_UNREAD = {"labels", "unique", "permutation_by_label", "evidence_precision"}
# No id of a patient or a document is ever loaded with these.
_KEPT = [field.name for field in INSTANCES if field.type != pa.string() and field.name not in _UNREAD]
_KEPT_BY_LABEL = [
    name
    for name in LABEL_INSTANCES.names
    if name.endswith(("prediction", "_jsd", "_delta", "_bound"))
    or name.startswith(("max_", "gradient_tau", "gradient_p"))
]


@dataclass(frozen=True)
class Results:
    store: Store
    manifest: Manifest
    models: list[Model]
    temporal: pd.DataFrame
    """The controls too."""
    challenges: pd.DataFrame
    verdicts: pd.DataFrame

    def of_task(self, task: str) -> list[Model]:
        return [model for model in self.models if model.task.name == task]

    def regression(self, task: str) -> Model | None:
        return next((model for model in self.of_task(task) if model.first.is_regression), None)

    def best(self, task: str) -> Model | None:
        """On validation, among the models with learned attention if there are any."""

        def merit(model: Model) -> tuple[bool, bool, float]:
            return model.first.is_judged, model.first.attention != "logodds", model.validation_roc_auc

        return max((model for model in self.of_task(task) if not model.first.is_regression), key=merit, default=None)

    def warnings(self) -> list[str]:
        found = [f"{name} was skipped. {reason}" for name, reason in self.manifest.skipped.items()]
        found += task_warnings(self.store, self.manifest)
        unfinished, trials = 0, self.manifest.trials
        with ThreadPoolExecutor(_READERS) as pool:
            for trial, complete in zip(trials, pool.map(partial(is_complete, self.store), trials), strict=True):
                if not complete and (error := self.store.failure(trial.trial_id)):
                    found.append(f"{trial.title} failed ({error}).")
                else:
                    unfinished += not complete
        if unfinished:
            found.append(
                f"Training or audits are unfinished for {unfinished} of the {len(trials)} trials. "
                "Run the same raysweep.tune command again to finish them."
            )
        elif not self.manifest.verdicts and any(model.first.is_judged for model in self.models):
            found.append("The sweep has given no verdicts. If it was stopped, run its raysweep.tune command again.")
        for search in self.manifest.searches:
            if not chosen(search, read_candidates(self.store, search)):
                found.append(f"{search.title} has chosen no model: it is unfinished, or every candidate diverged.")
        return found


def load_results(store: Store, manifest: Manifest) -> Results:
    folds = [temporal_row(store, manifest.series[trial.task], trial) for trial in manifest.autoencoders]
    challenges = [challenge_row(store, manifest.tasks[trial.task], trial) for trial in manifest.challenges]
    verdicts = [row for part in manifest.verdicts.values() for row in store.table("verdict", part, "rows").to_pylist()]
    return Results(
        store,
        manifest,
        models=[model for task in manifest.tasks.values() for model in _models(store, manifest, task)],
        temporal=pa.Table.from_pylist(folds, CONTROLS).to_pandas(),
        challenges=pa.Table.from_pylist(challenges, CHALLENGES).to_pandas(),
        verdicts=pa.Table.from_pylist(verdicts, VERDICTS).to_pandas(),
    )


def _models(store: Store, manifest: Manifest, task: TaskEntry) -> list[Model]:
    done = [trial for trial in manifest.classifiers if trial.task == task.name and store.has("trial", trial.trial_id)]
    if not done:
        return []
    test = store.table("cohort", task.cohort_id, "test")
    labels = as_array(test["labels"], len(task.labels)).astype(np.int8)
    patients = np.unique(test["group_id"].to_pylist(), return_inverse=True)[1]
    held_out = HeldOut(labels, patients, manifest.space["audit"]["seed"])

    def load(seeds: list[ClassifierEntry]) -> Model:
        records: list[dict[str, Any]] = [store.record("trial", trial.trial_id) for trial in seeds]
        tables = [instances(store, task, trial).select(_KEPT) for trial in seeds]
        by_label = [label_instances(store, task, trial).select(_KEPT_BY_LABEL) for trial in seeds if trial.per_label]
        return Model(task, held_out, seeds, records, tables, by_label)

    with ThreadPoolExecutor(_READERS) as pool:
        return list(pool.map(load, by_config(done)))
