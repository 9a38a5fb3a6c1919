"""The `table` source of a text task."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from raysweep.data import cells
from raysweep.data.cohort import Cohort, Flow, note_key
from raysweep.data.splits import split_by_patient
from raysweep.data.table_file import Table, read_table
from raysweep.errors import InputError
from raysweep.space.tasks import NotesTable


def table_cohort(name: str, task: NotesTable, path: Path) -> Cohort:
    named = [task.text, *task.labels, task.group, task.id, task.split, *task.subgroups]
    required = list(dict.fromkeys(filter(None, named)))
    table = read_table(path, required, [cells.SYNTHETIC_COLUMN], encoding=task.encoding, sheet=task.sheet)
    numbers = pd.Series(np.arange(1, len(table.cells) + 1), table.cells.index).astype("str")
    labels = pd.DataFrame({label: cells.binary(table, label) for label in task.labels})

    flow = Flow("Rows in the table", len(table.cells), "rows")
    has_text = table.cells[task.text].map(lambda text: bool(text.strip())).astype(bool)
    has_labels = labels.notna().all(axis=1)
    flow.remove("No text", (~has_text).sum())
    flow.remove("No label", (has_text & ~has_labels).sum())
    table = table.only(has_text & has_labels)
    if table.cells.empty:
        raise InputError(f"{path}: no row has both a text in '{task.text}' and its labels.")

    labels = labels.loc[table.cells.index].astype(np.int8)
    examples, warnings = _examples(table, task, numbers[table.cells.index], labels)
    texts = table.cells[task.text]
    keys = texts.map(note_key)

    def read_texts(wanted: Collection[str]) -> Iterator[tuple[str, str]]:
        first = keys.isin(wanted) & ~keys.duplicated()
        return zip(keys[first], texts[first], strict=True)

    notes = pd.DataFrame({"example": np.arange(len(keys)), "key": keys, "characters": texts.str.len()})
    subgroups = pd.DataFrame({column: table.cells[column].str.strip() for column in task.subgroups}, table.cells.index)
    return Cohort(
        task=name,
        origin=str(path),
        synthetic=cells.SYNTHETIC_COLUMN in table.cells,
        examples=examples.reset_index(drop=True),
        labels=labels.reset_index(drop=True),
        subgroups=subgroups.reset_index(drop=True),
        notes=notes.reset_index(drop=True),
        read_texts=read_texts,
        flow=flow.steps,
        warnings=warnings,
    )


def _examples(table: Table, task: NotesTable, ids: pd.Series, labels: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    warnings = []
    if task.id:
        ids = cells.identifiers(table, task.id)
        table.refuse(ids.duplicated(), task.id, "an earlier row has this id too")
    if task.group:
        patients = cells.identifiers(table, task.group)
    else:
        patients = ids
        warnings.append("No `group` is named, so each example counts as a patient: one patient may be in two splits.")
    if task.split is None:
        splits = split_by_patient(patients, labels.to_numpy(), task.split_seed)
    else:
        splits = cells.split_names(table, task.split)
        require_agreement(table, splits, patients, task.split, "the same patient is in another split")
        if not splits.eq("validation").any():
            training = splits == "train"
            splits[training] = split_by_patient(
                patients[training], labels[training].to_numpy(), task.split_seed, ("validation",)
            )
            warnings.append(f"'{task.split}' has no validation split, so 15% of the training patients serve as one.")
    return pd.DataFrame({"doc_id": ids, "group_id": patients, "split": splits}), warnings


def require_agreement(table: Table, values: pd.Series, owners: pd.Series, column: str, cause: str) -> None:
    """Refuse the first row whose value differs from that of its owner's first row."""
    first = values.index.to_series().groupby(owners).transform("first")
    differs = values != values[first].to_numpy()
    if differs.any():
        table.refuse(differs, column, f"{cause} at {table.unit} {first[differs].iloc[0]}")
