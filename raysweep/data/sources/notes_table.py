"""The `table` source of a text task: one row an example, or one row a note."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from raysweep import limits
from raysweep.data.flow import Flow
from raysweep.data.sources.note_times import has_whole_times, note_times
from raysweep.data.sources.outcomes import read_outcomes
from raysweep.data.sources.patients import names_patients
from raysweep.data.splits import contents_of, split_by_patient
from raysweep.data.tables import cells
from raysweep.data.tables.reader import read_table
from raysweep.data.tables.table import Table
from raysweep.data.text.cohort import Cohort, content_key, note_key
from raysweep.data.text.evidence import evidence_in_examples, read_spans
from raysweep.data.text.markup import without_markup
from raysweep.errors import InputError, counted
from raysweep.space.tasks import NotesTable

_EXCEL_CELL = 32_767


def table_cohort(name: str, task: NotesTable, path: Path | pd.DataFrame) -> Cohort:
    table = _read(task, path)
    warnings: list[str] = []
    flow = Flow("Rows in the table", len(table.cells), "rows")
    table = _without_strays(table, task, flow, warnings)
    table = _as_plain_text(table, task)
    ids = _example_ids(table, task)
    labels = read_outcomes(table, task, ids, warnings) if task.outcome_columns else table.cells[[]]
    rules = {
        "No text": cells.has_no_text(table, task.text),
        "No label": labels.isna().any(axis=1),
    }
    times, whole_times = None, has_whole_times(table, task)
    if task.time:
        times, time_rules = note_times(table, task, task.time, ids, warnings)
        rules |= time_rules
    kept = pd.Series(True, table.cells.index)
    for rule, breaks in rules.items():
        flow.remove(rule, (kept & breaks).sum())
        kept &= ~breaks
    if not kept.any():
        counts = "; ".join(f"{step.rule}: {step.removed:,}" for step in flow.steps if step.removed)
        purpose = "to learn from" if task.outcome_columns else "to score"
        raise InputError(f"{table.origin}: no row is left {purpose}. {counts or 'It has only a header'}.")
    if task.example:
        flow.restart("Examples", ids.nunique())
        flow.remove("No label", unlabelled := ids[rules["No label"]].nunique())
        flow.remove("No notes left", ids.nunique() - unlabelled - ids[kept].nunique())

    table, ids, labels = table.only(kept), ids[kept], labels[kept].astype(np.int8)
    patients = _patients(table, task, ids, warnings)
    subgroups = pd.DataFrame({column: table.text(column).str.strip() for column in task.subgroups}, ids.index)
    texts = table.text(task.text)
    keys = texts.map(note_key)
    notes = pd.DataFrame({"example": pd.factorize(ids)[0], "key": keys, "characters": texts.str.len()})
    too_long = notes.groupby("example")["characters"].transform("sum") > limits.DOCUMENT_CHARACTERS
    table.refuse(too_long, task.text, f"an example's notes may have {limits.DOCUMENT_CHARACTERS:,} characters in all")
    if cut := (notes["characters"] == _EXCEL_CELL).sum():
        warnings.append(f"Excel may have cut {counted(cut, 'note')} short, at its limit of {_EXCEL_CELL:,} characters.")
    if times is not None:
        notes = notes.loc[times[kept].sort_values(kind="stable").index]
    notes, evidence = notes.sort_values("example", kind="stable"), None
    contents = ids.map(contents_of(ids[notes.index], texts[notes.index].map(content_key), notes["characters"]))
    examples = pd.DataFrame({"doc_id": ids, "group_id": patients, "content": contents})
    examples["split"] = _splits(table, task, examples, labels, warnings)
    if task.evidence:
        own = labels.idxmax(axis=1) if task.classes else None
        spans = read_spans(table, task.evidence, task.text, list(labels), own)
        evidence = evidence_in_examples(notes, spans, list(labels))

    def read_texts(wanted: Collection[str]) -> Iterator[tuple[str, str]]:
        chosen = keys.isin(wanted) & ~keys.duplicated()
        return zip(keys[chosen], texts[chosen], strict=True)

    first = ~ids.duplicated()
    cohort = Cohort(
        task=name,
        origin=table.origin,
        synthetic=cells.SYNTHETIC_COLUMN in table.cells,
        examples=examples[first].reset_index(drop=True),
        places=[f"{table.unit} {place}" for place in ids.index[first]],
        labels=labels[first].reset_index(drop=True),
        exclusive=bool(task.classes),
        subgroups=subgroups[first].reset_index(drop=True),
        notes=notes.reset_index(drop=True),
        read_texts=read_texts,
        evidence=evidence,
        flow=flow.steps,
        warnings=warnings,
        whole_times=whole_times,
    )
    return cohort if task.folds else cohort.without_copies()


def _read(task: NotesTable, path: Path | pd.DataFrame) -> Table:
    named = [task.text, *task.outcome_columns, task.group_column, task.id, task.split_column, task.example]
    required = list(dict.fromkeys(filter(None, [*named, task.time, task.cutoff, task.evidence, *task.subgroups])))
    needs_patients = task.group is None and bool(task.outcome_columns)
    optional = [cells.SYNTHETIC_COLUMN, *task.implied_split]
    table = read_table(path, required, optional, others=needs_patients and names_patients, **task.reading)
    candidates = (name for name in table.cells if name not in (task.text, *task.outcome_columns, *task.subgroups))
    if needs_patients and (column := next(filter(names_patients, candidates), None)):
        table.object_to(
            f"{table.origin}: the column '{column}' looks like a patient's id, and no `group` is named. Name it "
            f"(group: {column}, or --group {column}), so that no patient counts twice or is in two splits. If no "
            "column says who a patient is, set `group` to none.",
            column,
        )
    return table


def _as_plain_text(table: Table, task: NotesTable) -> Table:
    if not task.strips_markup:
        return table
    plain = without_markup(table, task.text)
    if task.strip_markup is None and (task.evidence or task.explanations):
        is_marked = ~cells.is_unknown(table.cells[task.evidence]) if task.evidence and not task.explanations else True
        cause = (
            "this note is in RTF or HTML, and stripping that would move the places in `evidence` or `explanations`. "
            "Count them in text that is plain already, or set `strip_markup: false`"
        )
        table.refuse((plain != table.text(task.text)) & is_marked, task.text, cause)
    return replace(table, cells=table.cells.assign(**{task.text: plain}))


def _without_strays(table: Table, task: NotesTable, flow: Flow, warnings: list[str]) -> Table:
    """Drop what an export adds: a footer, and copies of a row that its id or time shows to be the same note."""
    if key := task.id or task.example:
        footer = table.cells[[key, task.text, *task.outcome_columns]].apply(cells.is_unknown).all(axis=1)
        flow.remove("No id, text or label", footer.sum())
        table = table.only(~footer)
    mixed = {name: table.text(name) for name in table.cells if table.cells[name].dtype == object}  # 7 is also "7"
    copies = pd.DataFrame(dict(table.cells) | mixed).duplicated() & ~cells.has_no_text(table, task.text)
    if task.id or (task.example and task.time):
        flow.remove("A copy of an earlier row", copies.sum())
        return table.only(~copies)
    if copies.any():
        warnings.append(
            f"In every column that is read, {counted(copies.sum(), 'row')} may repeat an earlier one, first at "
            f"{table.unit} {copies.idxmax()}. They are kept: name `id`, or `example` and `time`, to drop true copies."
        )
    return table


def _example_ids(table: Table, task: NotesTable) -> pd.Series:
    if task.example:
        return cells.identifiers(table, task.example)
    if task.id is None:
        return pd.Series(np.arange(1, len(table.cells) + 1), table.cells.index).astype("str")
    ids = cells.identifiers(table, task.id)
    table.refuse(ids.duplicated(), task.id, "an earlier row has this id too; for one row a note, name it as `example`")
    return ids


def _patients(table: Table, task: NotesTable, ids: pd.Series, warnings: list[str]) -> pd.Series:
    if task.group_column:
        return table.one_value_each(cells.identifiers(table, task.group_column), ids, task.group_column)
    if task.group is None and task.outcome_columns:
        warnings.append(
            "No `group` is named, and no column looks like a patient's id, so each example counts as a patient and the "
            "report shows no words. If a patient can have several, add a column that says whose each is."
        )
    return ids


def _splits(
    table: Table, task: NotesTable, examples: pd.DataFrame, labels: pd.DataFrame, warnings: list[str]
) -> pd.Series:
    def split(rows: pd.Series, *held_out: str) -> pd.Series:
        patients, contents, outcomes = examples["group_id"][rows], examples["content"][rows], labels[rows].to_numpy()
        return split_by_patient(
            patients, outcomes, task.split_seed, held_out, exclusive=bool(task.classes), contents=contents
        )

    if not (column := task.split_among(table.cells)):
        splits = pd.Series("test", examples.index)
        return splits if task.models or not task.outcome_columns else split(splits.notna(), "test", "validation")
    splits = cells.split_names(table, column)
    table.require_agreement(splits, examples["group_id"], column, "the same patient is in another split")
    if not (splits.eq("validation").any() or task.models):
        splits[splits == "train"] = split(splits == "train", "validation")
        warnings.append(f"'{column}' has no validation split, so 15% of the training patients serve as one.")
    return splits
