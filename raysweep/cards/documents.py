"""A finished trial's rows in the tables that go document by document, under one sweep's analyses."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysweep.audit.drops import CHANCE, LIMIT
from raysweep.audit.methods import METHODS
from raysweep.store.entries import AnalysisEntry, TaskEntry
from raysweep.store.parts import UNREADABLE, Store, read_parquet, table_path
from raysweep.store.schemas import DROPS, EXPLANATIONS, EXTERNAL_INSTANCES, INSTANCES, LABEL_INSTANCES, RISKS
from raysweep.store.shards import read_analysis, read_records

_SOURCES = b"raysweep.analyses"


@dataclass(frozen=True)
class DocumentTables:
    store: Store
    task: TaskEntry
    trial_id: str
    identity: Mapping[str, Any]
    analyses: Mapping[str, AnalysisEntry]
    """Those that have finished."""
    units: tuple[str, str]
    """The kind and id of the part that holds the model's tokens."""
    risks: Callable[[], pa.Table]
    """Gives the columns of risks."""

    def instances(self) -> pa.Table:
        """The table's own file serves if it was made from the same analyses."""
        table, schema = ("external_instances", EXTERNAL_INSTANCES) if self.task.table else ("instances", INSTANCES)
        sources = json.dumps(sorted(analysis.analysis_id for analysis in self.analyses.values())).encode()
        with suppress(*UNREADABLE):
            stored = read_parquet(self.store.files.read(table_path(table, self.trial_id)))
            same = stored.schema.names == schema.names and stored.schema.metadata[_SOURCES] == sources
            if same and all(stored[key][0].as_py() == self.identity[key] for key in ("encoder", "config_id")):
                return stored
        audited = (read_analysis(self.store, *analysis) for analysis in self.analyses.items())
        return self._filled(schema.with_metadata({_SOURCES: sources}), self._documents() | _columns(audited))

    def label_instances(self) -> pa.Table:
        """For a trial with attention per label: each document's labels in turn."""
        documents, labels = pa.table(self._documents()), self.task.labels
        repeated = np.arange(len(documents)).repeat(len(labels))
        found = _columns([documents.select(["doc_id", "group_id", "tokens"]).take(repeated)])
        found["label"] = labels * len(documents)
        lists = {"truth": "labels", "prediction": "predictions"} | {name: name for name in RISKS.names}
        found |= {name: pc.list_flatten(documents[own]) for name, own in lists.items() if own in documents.column_names}
        named = (analysis for analysis in self.analyses.items() if analysis[0] != "explanations")
        return self._filled(
            LABEL_INSTANCES, found | _columns(read_analysis(self.store, *one, "labels") for one in named)
        )

    def explained(self) -> pa.Table | None:
        """The fields of EXPLAINED, and each row's place in the test set as `document`."""
        analysis = self.analyses.get("explanations")
        return read_records(self.store, "explanations", analysis, "rows") if analysis else None

    def dropped(self) -> pa.Table | None:
        """The same for DROP_FIELDS, with supplied explanations named. None for an audit by version 1.0."""
        analysis = self.analyses.get("erasure")
        if not (analysis and self.store.holds("erasure", next(iter(analysis.shards())), "drops")):
            return None
        found, names = read_records(self.store, "erasure", analysis, "drops"), supplied_names(self.task)
        methods = pa.array([names.get(method, method) for method in found["method"].to_pylist()], pa.string())
        return found.set_column(found.column_names.index("method"), "method", methods)

    def drops(self) -> pa.Table | None:
        if (dropped := self.dropped()) is None:
            return None
        found = _columns([self.store.table("cohort", self.task.cohort_id, "test").take(dropped["document"]), dropped])
        found["label"] = pa.array(self.task.labels).take(dropped["label"])
        return self._filled(DROPS, found | {"predicted": pc.if_else(dropped["positive"], "positive", "negative")})

    def explanations(self) -> pa.Table:
        if (explained := self.explained()) is None:
            return EXPLANATIONS.empty_table()
        found = _columns(
            [self.store.table("cohort", self.task.cohort_id, "test").take(explained["document"]), explained]
        )
        for name, names in (("label", self.task.labels), ("explanation", self.task.explanations)):
            found[name] = pa.array(names).take(explained[name])
        return self._filled(EXPLANATIONS, found)

    def _documents(self) -> dict[str, Any]:
        parts = (
            ("cohort", self.task.cohort_id, "test"),
            (*self.units, "lengths"),
            ("trial", self.trial_id, "predictions"),
        )
        return _columns([*(self.store.table(*part) for part in parts), self.risks()])

    def _filled(self, schema: pa.Schema, found: dict[str, Any]) -> pa.Table:
        size = len(found["doc_id"])
        found |= {name: [value] * size for name, value in self.identity.items()}
        return pa.table(
            {field.name: found.get(field.name, pa.nulls(size, field.type)) for field in schema}, schema=schema
        )


def supplied_names(task: TaskEntry) -> dict[str, str]:
    """Each supplied explanation's name on the leaderboard, by the number that parts hold."""
    taken = {*METHODS, CHANCE, LIMIT}
    return {str(n): f"{name} (supplied)" if name in taken else name for n, name in enumerate(task.explanations)}


def _columns(tables: Iterable[pa.Table]) -> dict[str, Any]:
    return {name: table[name] for table in tables for name in table.column_names}
