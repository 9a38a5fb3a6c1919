"""What tables of notes and of features share: whose each row is, and which split it is in."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from raysweep.data.flow import Flow
from raysweep.data.splits import split_by_patient
from raysweep.data.tables import cells
from raysweep.data.tables.reader import read_table
from raysweep.data.tables.table import Table
from raysweep.errors import InputError
from raysweep.findings import Finding
from raysweep.space.tasks import LabelledTable

_NO_GROUP = Finding(
    "no_group",
    "No `group` is named, and no column looks like a patient's id, so each example counts as a patient and the "
    "report shows no words. If a patient can have several, add a column that says whose each is.",
)
_WHO = "patient|subject|person|participant|member|individual|beneficiary|enrollee|client|resident"
_SHORT = "pat|pt|subj|bene|pers"
_WHICH = "id|ids|identifier|key|num|number|nbr|no|nr|code|hash|name|uid|uuid|guid|ref|sk"
_HOW = "x|y|anon[a-z]*|mask[a-z]*|hash[a-z]*|deid[a-z]*|enc[a-z]*|pseudo[a-z]*|orig[a-z]*|new|old|str|int"
_PATIENT = re.compile(
    rf"^(?:{_WHO})$|(?:{_WHO})[a-z ]*(?:{_WHICH}|source value)(?: ?(?:{_HOW}))?$"
    rf"|\b(?:{_SHORT}) ?(?:{_WHICH})\b|\b(?:{_WHICH}) ?(?:{_WHO})\b"
    r"|\b(?:mrn[a-z]*(?<!mrna)|empi|mpi|pid|ssn|usubjid|uniquepid|eid)\b"
    r"|\b(?:nhs|chi|hospital|medical record|chart) ?(?:number|num|no)\b"
    r"|^(?:record|study|anon|deid|pseudo|research) ?id$"
)


def read_rows(task: LabelledTable, path: Path | pd.DataFrame, more: Sequence[str | None] = ()) -> Table:
    named = [*task.input_columns, *task.outcome_columns, task.group_column, task.id, task.split_column]
    required = list(dict.fromkeys(filter(None, [*named, *more, *task.subgroups])))
    needs_patients = task.group is None and bool(task.outcome_columns)
    optional = [cells.SYNTHETIC_COLUMN, *task.implied_split]
    table = read_table(path, required, optional, others=needs_patients and names_patients, **task.reading)
    candidates = (
        name for name in table.cells if name not in (*task.input_columns, *task.outcome_columns, *task.subgroups)
    )
    if needs_patients and (column := next(filter(names_patients, candidates), None)):
        table.object_to(
            f"{table.origin}: the column '{column}' looks like a patient's id, and no `group` is named. Name it "
            f"(group: {column}, or --group {column}), so that no patient counts twice or is in two splits. If no "
            "column says who a patient is, set `group` to none.",
            column,
        )
    return table


def row_ids(table: Table, task: LabelledTable, way: str = "") -> pd.Series:
    if task.id is None:
        return pd.Series(np.arange(1, len(table.cells) + 1), table.cells.index).astype("str")
    ids = cells.identifiers(table, task.id)
    table.refuse(ids.duplicated(), task.id, f"an earlier row has this id too{way}")
    return ids


def patients_of(table: Table, task: LabelledTable, ids: pd.Series, warnings: list[Finding]) -> pd.Series:
    if task.group_column:
        return table.one_value_each(cells.identifiers(table, task.group_column), ids, task.group_column)
    if task.group is None and task.outcome_columns:
        warnings.append(_NO_GROUP)
    return ids


def splits_of(
    table: Table, task: LabelledTable, examples: pd.DataFrame, labels: pd.DataFrame, warnings: list[Finding]
) -> pd.Series:
    def split(rows: pd.Series, *held_out: str) -> pd.Series:
        patients, contents, outcomes = examples["group_id"][rows], examples["content"][rows], labels[rows].to_numpy()
        return split_by_patient(
            patients, outcomes, task.split_seed, held_out, exclusive=bool(task.classes), contents=contents
        )

    if not (column := task.split_among(table.cells)):
        splits = pd.Series("test", examples.index)
        return splits if task.own_models or not task.outcome_columns else split(splits.notna(), "test", "validation")
    splits = cells.split_names(table, column)
    table.require_agreement(splits, examples["group_id"], column, "the same patient is in another split")
    if not (splits.eq("validation").any() or task.own_models):
        splits[splits == "train"] = split(splits == "train", "validation")
        instead = "'{column}' has no validation split, so 15% of the training patients serve as one."
        warnings.append(Finding("no_validation_split", instead, column=column))
    return splits


def kept_rows(table: Table, task: LabelledTable, rules: dict[str, pd.Series], flow: Flow) -> pd.Series:
    """Those that break no rule."""
    kept = pd.Series(True, table.cells.index)
    for rule, breaks in rules.items():
        flow.remove(rule, (kept & breaks).sum())
        kept &= ~breaks
    if not kept.any():
        counts = "; ".join(f"{step.rule}: {step.removed:,}" for step in flow.steps if step.removed)
        purpose = "to learn from" if task.outcome_columns else "to score"
        raise InputError(f"{table.origin}: no row is left {purpose}. {counts or 'It has only a header'}.")
    return kept


def names_patients(column: str) -> bool:
    """Such as patient_id, PatientDurableKey, SUBJID or MRN."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", column).lower())
    return bool(_PATIENT.search(" ".join(words)))
