"""The tables, derived from the parts: one file a trial, so that each folder opens at any moment."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from raysweep.store.document_tables import explanations, identity, instances, label_instances, table_path
from raysweep.store.entries import (
    AutoencoderEntry,
    ChallengeEntry,
    ClassifierEntry,
    Entry,
    SearchEntry,
    SeriesEntry,
    TaskEntry,
)
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store, parquet_bytes
from raysweep.store.schemas import CHALLENGES, CONTROLS, TABLES, TRIALS
from raysweep.store.searches import Candidate, search_rows


def declare_tables(store: Store) -> None:
    """pandas takes a folder's columns from its first file, so an empty one of the current schema sorts first."""
    for name, schema in TABLES.items():
        store.files.write(f"{name}/00-schema.parquet", parquet_bytes(schema.empty_table()))


def status(store: Store, trial_id: str) -> dict[str, Any]:
    """A trial's `status` and `error`, with its record if it is done."""
    if store.has("trial", trial_id):
        return store.record("trial", trial_id) | {"status": "done", "error": None}
    error = store.failure(trial_id)
    return {"status": "failed" if error else "unfinished", "error": error}


def trial_row(store: Store, task: TaskEntry, trial: ClassifierEntry) -> dict[str, Any]:
    row = (
        status(store, trial.trial_id)
        | identity(task, trial)
        | {"cohort_id": task.cohort_id, "settings": json.dumps(trial.settings)}
    )
    return {name: row.get(name) for name in TRIALS.names}


def temporal_row(store: Store, series: SeriesEntry, trial: AutoencoderEntry) -> dict[str, Any]:
    own = {"lambda": trial.strength, "synthetic": series.synthetic, "settings": json.dumps(trial.settings)}
    row = status(store, trial.trial_id) | trial.model_dump() | own | {"series_id": series.series_id}
    return {name: row.get(name) for name in CONTROLS.names}


def challenge_row(store: Store, task: TaskEntry, trial: ChallengeEntry) -> dict[str, Any]:
    own = trial.model_dump() | {"target_id": trial.target.trial_id, "lambda": trial.strength}
    row = status(store, trial.trial_id) | identity(task, trial.target) | own
    return {name: row.get(name) for name in CHALLENGES.names}


def publish(store: Store, manifest: Manifest, trial: Entry) -> None:
    """Bring a trial's rows in the tables up to date with its parts."""
    done = store.has("trial", trial.trial_id)
    if isinstance(trial, ClassifierEntry):
        task = manifest.tasks[trial.task]
        if done:
            _publish_documents(store, task, trial)
        publish_rows(store, "trials", trial.trial_id, [trial_row(store, task, trial)])
        return
    if isinstance(trial, ChallengeEntry):
        publish_rows(store, "challenges", trial.trial_id, [challenge_row(store, manifest.tasks[trial.task], trial)])
        return
    if done and not trial.is_control:
        embeddings = store.table("trial", trial.trial_id, "embeddings")
        store.files.write(f"embeddings/{trial.config_id}/fold-{trial.fold}.parquet", parquet_bytes(embeddings))
    row = temporal_row(store, manifest.series[trial.task], trial)
    publish_rows(store, "controls" if trial.is_control else "temporal", trial.trial_id, [row])


def _publish_documents(store: Store, task: TaskEntry, trial: ClassifierEntry) -> None:
    tables = {"instances": instances} | ({"label_instances": label_instances} if trial.per_label else {})
    if "explanations" in trial.analyses:
        tables["explanations"] = explanations
    else:
        store.files.remove(table_path("explanations", trial.trial_id))
    for name, rows_of in tables.items():
        store.files.write(table_path(name, trial.trial_id), parquet_bytes(rows_of(store, task, trial)))


def publish_search(store: Store, manifest: Manifest, search: SearchEntry, candidates: list[Candidate]) -> None:
    rows = search_rows(search, candidates, manifest.is_synthetic(search.default.task))
    publish_rows(store, "searches", search.search_id, rows)


def publish_rows(store: Store, table: str, owner: str, rows: Sequence[Mapping[str, Any]]) -> None:
    store.files.write(table_path(table, owner), parquet_bytes(pa.Table.from_pylist(rows, TABLES[table])))
