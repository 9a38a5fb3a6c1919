"""A table's columns, each of which is a unit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep._util.wording import plain_name
from raysweep.arrays.corpus import SPLITS, Corpus
from raysweep.data.examples import store_annotations, store_examples, stored_spans
from raysweep.data.features import FeatureCohort
from raysweep.data.tables import cells
from raysweep.data.tables.cells import read_numbers
from raysweep.data.tables.reader import read_table
from raysweep.errors import InputError
from raysweep.findings import Finding
from raysweep.store.entries import ImportedEntry, TaskEntry
from raysweep.store.parts import Store
from raysweep.units.base import Divided, Form, Imported, Request, Statements, Units

STAND_INS = 32


@dataclass(frozen=True)
class Columns(Corpus):
    frame: pd.DataFrame
    """The examples, and after them the stand-ins: other patients, whose values fill a column that is removed."""
    patients: np.ndarray  # (rows of the frame,)

    @classmethod
    def of(cls, frame: pd.DataFrame, patients: np.ndarray, labels: np.ndarray, splits: np.ndarray) -> Self:
        bounds = np.arange(len(labels) + 1) * frame.shape[1]
        return cls(np.arange(bounds[-1]), bounds, labels, splits, np.empty(0, bool), frame, patients)

    def sources(self, units: np.ndarray) -> np.ndarray:
        """(variants, columns): the row that gives each value. With any removed, each stand-in makes a variant."""
        rows, columns = np.divmod(units, self.frame.shape[1])
        if len(units) == self.frame.shape[1]:
            return rows[None]
        stand_ins = np.arange(len(self.labels), len(self.frame))
        sources = stand_ins[self.patients[stand_ins] != self.patients[rows[0]], None].repeat(
            self.frame.shape[1], axis=1
        )
        sources[:, columns] = rows
        return sources

    def inserted(self, units: np.ndarray, others: np.ndarray) -> np.ndarray:
        units = units.copy()
        units[others % self.frame.shape[1]] = others
        return units

    def filled(self, sources: np.ndarray) -> pd.DataFrame:
        """Each column keeps its type."""
        taken = (
            column.take(rows).reset_index(drop=True)
            for (_, column), rows in zip(self.frame.items(), sources.T, strict=True)
        )
        return pd.concat(taken, axis=1)


class ColumnsForm(Form):
    case, section, own_units = "patient", "", "columns"
    without = "With other patients' values in"
    removal = (
        f"To remove a column was to give it the values of up to {STAND_INS} other patients in turn, and to average the "
        "probabilities."
    )

    def with_explanations(self, cohort: FeatureCohort, request: Request, warnings: list[Finding]) -> FeatureCohort:
        spans = []
        for number, (name, path) in enumerate(request.keys.explanations.items()):
            given = request.paths.scores.get(name)
            scores = (
                _read_scores(request.paths.locate_config(path), cohort, request.keys)
                if given is None
                else _given_scores(name, given, cohort, request)
            )
            documents, starts, labels = np.nonzero(~np.isnan(scores))
            places = {"document": documents, "label": labels, "start": starts, "end": starts + 1}
            spans.append(pd.DataFrame(places | {"explanation": number, "score": scores[documents, starts, labels]}))
        return replace(cohort, explanations=pd.concat(spans, ignore_index=True))

    def entry_fields(self, cohort: FeatureCohort, request: Request, models: Mapping[str, Imported]) -> dict[str, Any]:
        ids = {"inputs_id": cohort.id, "annotations_id": cohort.annotations_id}
        return ids | {"variables": list(cohort.features), "codebook": cohort.codebook}

    def lengths(self, cohort: FeatureCohort, request: Request) -> np.ndarray:
        return np.full(len(cohort.features), cohort.features.shape[1])

    def store(self, store: Store, task: TaskEntry, cohort: FeatureCohort) -> None:
        if not store.has("cohort", task.cohort_id):
            store_examples(store, task.cohort_id, cohort)
        store_annotations(store, task, cohort)
        if not store.has("columns", task.inputs_id):
            corpus = columns_of(cohort)
            arrays = {name: getattr(corpus, name) for name in ("patients", "labels", "splits")}
            # Parquet would not keep a category's number, by which a model may know it.
            arrays["frame"] = np.frombuffer(pa.ipc.serialize_pandas(corpus.frame, preserve_index=False), np.uint8)
            lengths = pa.table({"tokens": corpus.lengths[corpus.rows("test")]})
            store.put("columns", task.inputs_id, {}, columns=arrays, lengths=lengths)

    def reader(self, store: Store, task: TaskEntry, tokens: str) -> Callable[[FeatureCohort], Divided]:
        """With the stored stand-ins, so that a patient's explanation depends on nobody who is scored beside them."""
        stored, width = COLUMNS.load(store, task.inputs_id), len(task.variables)
        stand_ins, owners = stored.frame.iloc[len(stored.labels) :], stored.patients[len(stored.labels) :]
        places = {"starts": [*range(width)], "ends": [*range(1, width + 1)], "variables": task.variables}

        def read(cohort: FeatureCohort) -> Divided:
            frame, count = pd.concat([cohort.typed_as(stand_ins), stand_ins], ignore_index=True), len(cohort.features)
            patients = np.append(np.full(count, -1), owners)
            corpus = Columns.of(frame, patients, cohort.labels.to_numpy(np.int8), _splits(cohort))
            return Divided(corpus, pa.table({name: pa.repeat(pa.scalar(each), count) for name, each in places.items()}))

        return read

    def test_set(self, store: Store, task: TaskEntry) -> FeatureCohort:
        corpus, test = COLUMNS.load(store, task.inputs_id), store.table("cohort", task.cohort_id, "test")
        rows = corpus.rows("test")
        return FeatureCohort(
            task=task.name,
            origin="the stored test patients",
            synthetic=task.synthetic,
            examples=test.select(["doc_id", "group_id"]).to_pandas().assign(split="test", row=rows),
            labels=pd.DataFrame(corpus.labels[rows], columns=task.labels),
            exclusive=task.exclusive,
            flow=[],
            features=corpus.frame.iloc[rows].reset_index(drop=True),
        )

    def values(self, cohort: FeatureCohort) -> np.ndarray:
        """Of one hour. Whatever is no number is text."""
        columns = cohort.features.items()
        shown = {name: column.astype(float if column.dtype.kind in "iuf" else "str") for name, column in columns}
        return pd.DataFrame(shown).to_numpy(object)[:, None]

    def statements(self, store: Store, task: TaskEntry) -> Statements:
        yield "inputs", f"The inputs of {task.name} were {len(task.variables)} columns of a table."


class ColumnUnits(Units):
    noun = "column"

    def part(self, task: TaskEntry, model: ImportedEntry | None) -> tuple[str, str]:
        return "columns", task.inputs_id

    def load(self, store: Store, part_id: str) -> Columns:
        arrays = store.arrays("columns", part_id, "columns")
        return Columns.of(pa.ipc.deserialize_pandas(arrays.pop("frame").tobytes()), **arrays)

    def spans(self, store: Store, task: TaskEntry, model: ImportedEntry | None) -> dict[str, np.ndarray]:
        return {name: spans.to_pandas().to_numpy() for name, spans in stored_spans(store, task).items()}

    def index(self, task: TaskEntry) -> pd.Index:
        return pd.Index(task.variables, name="variable")


COLUMNS = ColumnUnits()


def columns_of(cohort: FeatureCohort) -> Columns:
    """The stand-ins are each a different patient's, drawn without regard to any label or prediction."""
    patients = np.unique(cohort.examples["group_id"].to_numpy(str), return_inverse=True)[1]
    shuffled = np.random.default_rng(0).permutation(np.argsort(cohort.examples["doc_id"].to_numpy(str), kind="stable"))
    rows = np.append(np.arange(len(patients)), shuffled[~pd.Series(patients[shuffled]).duplicated()][:STAND_INS])
    frame = cohort.features.iloc[rows].reset_index(drop=True)
    return Columns.of(frame, patients[rows], cohort.labels.to_numpy(np.int8), _splits(cohort))


def _splits(cohort: FeatureCohort) -> np.ndarray:
    return cohort.examples["split"].map(SPLITS.index).to_numpy(np.int8)


def _given_scores(name: str, given: Any, cohort: FeatureCohort, request: Request) -> np.ndarray:
    """(test examples, columns, labels), from an array or SHAP's own object with a row for each of the table's."""
    features, labels, rows = list(cohort.features), cohort.labels.shape[1], cohort.examples["row"].to_numpy()
    names = list(map(str, getattr(given, "columns", getattr(given, "feature_names", None) or features)))
    try:
        scores = np.asarray(getattr(given, "values", given), float)
    except (TypeError, ValueError):
        raise InputError(f"explanations, {name}: expected numbers, such as SHAP's values.") from None
    scores = scores[..., None] if scores.ndim == 2 else scores
    scores = scores[..., 1:] if scores.shape[2:] == (2,) and labels == 1 else scores  # one for each of the two classes
    total = rows.max() + 1 if request.paths.frame is None else len(request.paths.frame)
    if scores.shape != (total, len(features), labels) or np.isinf(scores).any():
        wanted = f"({total:,} rows, {len(features)} features" + (f", {labels} labels)" if labels > 1 else ")")
        raise InputError(f"explanations, {name}: expected finite scores shaped {wanted}, and got {np.shape(given)}.")
    order = [*map(names.index, features)] if sorted(names) == sorted(features) else slice(None)
    return scores[rows[cohort.rows("test")]][:, order]


def _read_scores(path: Path, cohort: FeatureCohort, keys: Any) -> np.ndarray:
    """The same from a table with each example's id, its `label` if there are several, and a column for each feature."""
    features, labels, key = list(cohort.features), list(cohort.labels), keys.id or "doc_id"
    table = read_table(path, [key, *features, *(["label"] if len(labels) > 1 else [])], encoding=keys.encoding)
    test = pd.Index(cohort.examples["doc_id"].iloc[cohort.rows("test")])
    documents, numbers = test.get_indexer(cells.identifiers(table, key)), np.zeros(len(table.cells), int)
    if len(labels) > 1:
        numbers = pd.Index([*map(plain_name, labels)]).get_indexer(table.text("label").map(plain_name))
        table.refuse(numbers < 0, "label", "expected one of the task's `labels`")
    if not (is_tested := documents >= 0).any():
        raise InputError(f"{path}: it scores {len(documents):,} examples, and none is in the test set.")
    repeated = pd.DataFrame({"document": documents, "label": numbers}).duplicated().to_numpy() & is_tested
    table.refuse(repeated, key, "an earlier row scores the same example")
    scores = np.full((len(test), len(features), len(labels)), np.nan)
    scores[documents[is_tested], :, numbers[is_tested]] = read_numbers(table, features, keys.decimal)[features][
        is_tested
    ]
    return scores
