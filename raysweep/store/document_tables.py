"""A finished trial's rows in the tables that go document by document, under one sweep's analyses."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysweep.store.entries import ClassifierEntry, TaskEntry
from raysweep.store.parts import Store, read_parquet
from raysweep.store.schemas import EXPLANATIONS, INSTANCES, LABEL_INSTANCES
from raysweep.store.shards import finished_analyses, read_analysis

_SOURCES = b"raysweep.analyses"


def table_path(table: str, owner: str) -> str:
    return f"{table}/part-{owner}.parquet"


def identity(task: TaskEntry, trial: ClassifierEntry) -> dict[str, Any]:
    names = {"trial_id", "config_id", "task", "encoder", "attention", "seed"}
    return trial.model_dump(include=names) | {"synthetic": task.synthetic}


def instances(store: Store, task: TaskEntry, trial: ClassifierEntry) -> pa.Table:
    """The table's own file serves if it was made from the same analyses."""
    finished = finished_analyses(store, trial)
    sources = json.dumps(sorted(analysis.analysis_id for analysis in finished.values())).encode()
    if store.files.exists(path := table_path("instances", trial.trial_id)):
        stored = read_parquet(store.files.read(path))
        same = stored.schema.names == INSTANCES.names and stored.schema.metadata[_SOURCES] == sources
        if same and stored["encoder"][0].as_py() == trial.encoder:
            return stored
    pieces = [*_documents(store, task, trial), *(read_analysis(store, name, own) for name, own in finished.items())]
    return _filled(INSTANCES.with_metadata({_SOURCES: sources}), _columns(pieces), identity(task, trial))


def label_instances(store: Store, task: TaskEntry, trial: ClassifierEntry) -> pa.Table:
    """For a trial with attention per label: each document's labels in turn."""
    documents, labels = pa.table(_columns(_documents(store, task, trial))), len(task.labels)
    columns = _columns(
        [documents.select(["doc_id", "group_id", "tokens"]).take(np.arange(len(documents)).repeat(labels))]
    )
    columns["label"] = task.labels * len(documents)
    columns["truth"], columns["prediction"] = (pc.list_flatten(documents[name]) for name in ("labels", "predictions"))
    finished = {name: own for name, own in finished_analyses(store, trial).items() if name != "explanations"}
    columns |= _columns(read_analysis(store, name, own, "labels") for name, own in finished.items())
    return _filled(LABEL_INSTANCES, columns, identity(task, trial))


def explained_documents(store: Store, trial: ClassifierEntry) -> pa.Table | None:
    """The fields of EXPLAINED, and each row's place in the test set as `document`."""
    if "explanations" not in trial.analyses or not (analysis := finished_analyses(store, trial).get("explanations")):
        return None
    lists = read_analysis(store, "explanations", analysis)["explained"].combine_chunks()
    return pa.Table.from_struct_array(lists.flatten()).append_column("document", pc.list_parent_indices(lists))


def explanations(store: Store, task: TaskEntry, trial: ClassifierEntry) -> pa.Table:
    if (found := explained_documents(store, trial)) is None:
        return EXPLANATIONS.empty_table()
    columns = _columns([store.table("cohort", task.cohort_id, "test").take(found["document"]), found])
    for name, names in (("label", task.labels), ("explanation", task.explanations)):
        columns[name] = pa.array(names).take(found[name])
    return _filled(EXPLANATIONS, columns, identity(task, trial))


def _documents(store: Store, task: TaskEntry, trial: ClassifierEntry) -> list[pa.Table]:
    tokens = ("pieces", trial.imported.pieces_id) if trial.imported else ("tokens", task.tokens_id)
    return [
        store.table("cohort", task.cohort_id, "test"),
        store.table(*tokens, "lengths"),
        store.table("trial", trial.trial_id, "predictions"),
    ]


def _columns(tables: Iterable[pa.Table]) -> dict[str, Any]:
    return {name: table[name] for table in tables for name in table.column_names}


def _filled(schema: pa.Schema, columns: Mapping[str, Any], constants: Mapping[str, Any]) -> pa.Table:
    size = len(columns["doc_id"])
    columns = {**columns, **{name: [value] * size for name, value in constants.items()}}
    return pa.table(
        {field.name: columns.get(field.name, pa.nulls(size, field.type)) for field in schema}, schema=schema
    )
