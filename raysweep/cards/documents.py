"""A finished trial's rows in the tables that go document by document, under one sweep's analyses."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysweep.audit.analyses import ANALYSES
from raysweep.audit.analyses.drops import CHANCE, LIMIT, SIGNED_ATTENTION
from raysweep.audit.methods import METHODS
from raysweep.limits import LEAST_COUNT
from raysweep.store import migrate
from raysweep.store.entries import AnalysisEntry, TaskEntry
from raysweep.store.parts import UNREADABLE, Store, read_parquet, table_path
from raysweep.store.schemas import DROPS, EXPLANATIONS, EXTERNAL_INSTANCES, INSTANCES, LABEL_INSTANCES, RISKS
from raysweep.store.shards import read_analysis, read_records
from raysweep.verdict.terms import CLASSES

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
    format: int
    """Of the manifest."""

    def instances(self) -> pa.Table:
        """The table's own file serves if it was made from the same analyses."""
        table, schema = ("external_instances", EXTERNAL_INSTANCES) if self.task.table else ("instances", INSTANCES)
        sources = json.dumps(sorted(analysis.analysis_id for _, analysis in self._with_columns)).encode()
        with suppress(*UNREADABLE):
            stored = read_parquet(self.store.files.read(table_path(table, self.trial_id)))
            same = stored.schema.names == schema.names and stored.schema.metadata[_SOURCES] == sources
            if same and all(stored[key][0].as_py() == self.identity[key] for key in ("encoder", "config_id")):
                return stored
        audited = (read_analysis(self.store, *analysis) for analysis in self._with_columns)
        return self._filled(schema.with_metadata({_SOURCES: sources}), self._documents() | _columns(audited))

    def label_instances(self) -> pa.Table:
        """For a trial with attention per label: each document's labels in turn."""
        documents, labels = pa.table(self._documents()), self.task.labels
        repeated = np.arange(len(documents)).repeat(len(labels))
        found = _columns([documents.select(["doc_id", "group_id", "tokens"]).take(repeated)])
        found["label"] = labels * len(documents)
        lists = {"truth": "labels", "prediction": "predictions"} | {name: name for name in RISKS.names}
        found |= {name: pc.list_flatten(documents[own]) for name, own in lists.items() if own in documents.column_names}
        audited = (read_analysis(self.store, *analysis, "labels") for analysis in self._with_columns)
        return self._filled(LABEL_INSTANCES, found | _columns(audited))

    @property
    def _with_columns(self) -> list[tuple[str, AnalysisEntry]]:
        return [(name, analysis) for name, analysis in self.analyses.items() if ANALYSES[name].columns]

    def explained(self) -> pa.Table | None:
        """The fields of EXPLAINED, and each row's place in the test set as `document`."""
        analysis = self.analyses.get("explanations")
        return read_records(self.store, "explanations", analysis, "rows") if analysis else None

    def drops(self) -> pa.Table | None:
        if looks := self.analyses.get("drops"):
            rows = self.store.table("drops", looks.closing_part, "rows")
        elif (
            rows := migrate.drops(self.store, self.format, self.task, self.analyses, supplied_names(self.task))
        ) is None:
            return None
        labels, predicted = pa.array(self.task.labels).take(rows["label"]), pc.if_else(rows["positive"], *CLASSES[::-1])
        return self._filled(DROPS, _columns([rows]) | {"label": labels, "predicted": predicted})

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
    taken = {*METHODS, CHANCE, LIMIT, SIGNED_ATTENTION}
    return {str(n): f"{name} (supplied)" if name in taken else name for n, name in enumerate(task.explanations)}


def _columns(tables: Iterable[pa.Table]) -> dict[str, Any]:
    return {name: table[name] for table in tables for name in table.column_names}


MOST_SUBGROUPS = 40


def subgroups(store: Store, task: TaskEntry, patients: np.ndarray) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each column, one of its levels, and a mask of the test documents in it, or of the held-out ones.

    `patients` are those documents'.
    """
    if "subgroups" not in store.record("annotations", task.annotations_id)["tables"]:
        return
    kinds = ["annotations", "validation"] if len(patients) > task.test_documents else ["annotations"]
    cells = pd.concat([store.table(kind, task.annotations_id, "subgroups").to_pandas() for kind in kinds])
    for column, levels in levels_of(store, task, cells).items():
        for level in sorted(levels.dropna().unique(), key=lambda level: (level.startswith("("), level)):
            yield column, level, (levels == level).to_numpy()


def levels_of(store: Store, task: TaskEntry, cells: pd.DataFrame) -> pd.DataFrame:
    """For cells of its subgroups' columns. The test set decides which values are levels, and which are pooled."""

    def values(column: pd.Series) -> pd.Series:
        return column.fillna("").astype(str).replace("", "(unknown)")

    test = store.table("annotations", task.annotations_id, "subgroups").to_pandas().apply(values)
    patients = np.array(store.table("cohort", task.cohort_id, "test", ["group_id"])["group_id"].to_pylist())
    named = {name: dict(zip(test[name], _pooled(test[name], patients), strict=True)) for name in cells}
    return cells.apply(lambda column: values(column).map(named[column.name]))


def _pooled(values: pd.Series, patients: np.ndarray) -> pd.Series:
    """A rare value could be a name or an id. A pool of few is no safer, so it takes in the smallest of the others."""
    sizes = pd.Series(patients).groupby(values).nunique().nlargest(MOST_SUBGROUPS)
    named = list(sizes.index[sizes >= LEAST_COUNT])
    if named and 0 < len(np.unique(patients[~values.isin(named)])) < LEAST_COUNT:
        return values.where(values.isin(named[:-1]), f"({named[-1]} and the rest, pooled)")
    return values.where(values.isin(named), "(the rest, pooled)")
