"""What tables of notes and of features share: whose each row is, its labels or class, and its split."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from raysweep import limits
from raysweep._util.wording import first_few, plain_name, words_in
from raysweep.data.examples import Examples, Flow, at, splits_for
from raysweep.data.tables import cells
from raysweep.data.tables.reader import read_table
from raysweep.data.tables.table import Table
from raysweep.errors import InputError, UnsupportedTask
from raysweep.findings import Finding
from raysweep.space.tasks import LabelledTable

_MOST_NAMED = 12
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
    needs_patients = task.group is None and task.is_audited
    optional = [cells.SYNTHETIC_COLUMN, *task.implied_split]
    table = read_table(path, required, optional, others=needs_patients and _names_patients, **task.reading)
    candidates = [
        name for name in table.cells if name not in (*task.input_columns, *task.outcome_columns, *task.subgroups)
    ]
    if needs_patients and (column := next(filter(_names_patients, candidates), None)):
        table.object_to(
            f"{table.origin}: the column '{column}' looks like a patient's id, and no `group` is named. Name it "
            f"(group: {column}, or --group {column}), so that no patient counts twice or is in two splits. If no "
            "column says who a patient is, set `group` to none.",
            column,
        )
    return table


def _names_patients(column: str) -> bool:
    """Such as patient_id, PatientDurableKey, SUBJID or MRN."""
    return bool(_PATIENT.search(" ".join(words_in(column))))


def row_ids(table: Table, task: LabelledTable, way: str = "") -> pd.Series:
    if task.id is None:
        return pd.Series(np.arange(1, len(table.cells) + 1), table.cells.index).astype("str")
    ids = cells.identifiers(table, task.id)
    table.refuse(ids.duplicated(), task.id, f"an earlier row has this id too{way}")
    return ids


def kept_rows(table: Table, task: LabelledTable, rules: dict[str, pd.Series], flow: Flow) -> pd.Series:
    """Those that break no rule."""
    kept = flow.keep(table.cells.index, rules)
    if not kept.any():
        purpose = "to learn from" if task.outcome_columns else "to score"
        raise InputError(f"{table.origin}: no row is left {purpose}. {flow.why_none_is_left()}.")
    return kept


def examples_in(
    name: str,
    task: LabelledTable,
    table: Table,
    rows: pd.DataFrame,
    labels: pd.DataFrame,
    flow: Flow,
    warnings: list[Finding],
) -> Examples:
    """One for each `doc_id` in `rows`, from its first row, with its patient, split and subgroups."""
    ids, labels = rows["doc_id"], labels.astype(np.int8)
    rows = rows.assign(group_id=ids)
    if task.group_column:
        rows["group_id"] = table.one_value_each(cells.identifiers(table, task.group_column), ids, task.group_column)
    elif task.group is None and task.is_audited:
        warnings.append(_NO_GROUP)
    if column := task.split_among(table.cells):
        rows["split"] = cells.splits_by_patient(table, column, rows["group_id"])
    rows["split"] = splits_for(task, rows, labels, warnings, exclusive=bool(task.classes))
    subgroups = pd.DataFrame({column: table.text(column).str.strip() for column in task.subgroups}, ids.index)
    first = np.flatnonzero(~ids.duplicated())
    return Examples(
        task=name,
        origin=table.origin,
        synthetic=cells.SYNTHETIC_COLUMN in table.cells,
        examples=at(rows, first),
        labels=at(labels, first),
        exclusive=bool(task.classes),
        subgroups=at(subgroups, first),
        flow=flow.steps,
        warnings=warnings,
    )


def read_outcomes(table: Table, task: LabelledTable, examples: pd.Series, warnings: list[Finding]) -> pd.DataFrame:
    """NaN where one is unknown."""
    names = task.class_names
    if not (task.classes or (names and task.labels)):
        by_row = {name: cells.binary(table, name, task.unknown_labels) for name in task.labels}
        labels = {name: table.one_value_each(values, examples, name) for name, values in by_row.items()}
        return pd.DataFrame(labels, table.cells.index)
    (column,) = task.outcome_columns
    keys = _keys(table, column, task.unknown_labels, names)
    numbers = _by_the_model(table, column, keys, names, warnings) if names else None
    if numbers is None:
        order, names = _own_classes(table, column, keys)
        numbers = keys.map({key: number for number, key in enumerate(order)})
    numbers = table.one_value_each(numbers.astype(float), examples, column)
    if not task.classes:
        return pd.DataFrame({column: numbers})
    return pd.DataFrame({name: numbers.eq(n).astype(float).mask(numbers.isna()) for n, name in enumerate(names)})


def sorted_classes(table: Table, column: str, unknown: Collection[str]) -> list[str]:
    """As Python and scikit-learn sort them. There are none in a column of 0 and 1, however those are spelt."""
    keys = _keys(table, column, unknown, ())
    if all(cells.zero_or_one(key) is not None for key in keys.dropna().unique()):
        return []
    order, names = _own_classes(table, column, keys)
    return names if names is order else sorted(names)


def _key(cell: str) -> str:
    """Without letter case, or the decimals of a whole number that has passed through floats."""
    return re.sub(r"^\+?(-?\d+)[.,]0*$", r"\1", plain_name(cell))


def _keys(table: Table, column: str, unknown: Collection[str], names: Sequence[str]) -> pd.Series:
    text = table.text(column)
    keys = text.map({cell: _key(cell) for cell in text.unique()})
    is_missing = cells.is_unknown(table.cells[column]) & ~keys.isin([*map(_key, names)])
    return keys.mask(is_missing | keys.isin([*map(_key, unknown)]))


def _by_the_model(
    table: Table, column: str, keys: pd.Series, names: Sequence[str], warnings: list[Finding]
) -> pd.Series:
    by_name = keys.map({_key(name): number for number, name in enumerate(names)})
    indices: dict[str, float | None] = {str(number): number for number in range(len(names))}
    if len(names) == 2:
        # True is yes, wherever the model keeps that.
        flipped = [*map(cells.zero_or_one, names)] == [1, 0]
        meanings = {key: cells.zero_or_one(key) for key in keys.dropna().unique() if key not in indices}
        indices |= {key: value if value is None or not flipped else 1 - value for key, value in meanings.items()}
    by_index = keys.map(indices).astype(float)
    if by_index.count() == by_name.count() == keys.count() and (by_name != by_index)[keys.notna()].any():
        doubt = "'{column}' could hold the model's names for its classes or its indices, and is read as names."
        warnings.append(Finding("names_or_indices", doubt, column=column))
    numbers = by_name if by_name.count() >= by_index.count() else by_index
    listed = first_few(names, _MOST_NAMED)
    cause = (
        f"labels must all be the classes' names, as in the model's id2label ({listed}), or all be their indices (0 to "
        f"{len(names) - 1}). Recode the column, give its own names in the model's order as `class_names`, or list "
        "what should be left out as `unknown_labels`"
    )
    table.refuse(numbers.isna() & keys.notna(), column, cause)
    return numbers


def _own_classes(table: Table, column: str, keys: pd.Series) -> tuple[list[str], list[str]]:
    """The keys in order, and each one's commonest spelling."""
    order, place = sorted(keys.dropna().unique()), f"{table.origin}, column '{column}'"
    # Names of classes are printed, so a column of ids or of free text must not be taken for one.
    if len(order) > min(limits.CLASSES, max(keys.count() // 2, 2)):
        raise InputError(
            f"{place}: it has {len(order):,} different values in {keys.count():,} rows, so it cannot hold classes. "
            f"There may be at most {limits.CLASSES}, with two rows each on average."
        )
    too_long = f"a class's name may have at most {limits.CLASS_NAME_CHARACTERS} characters"
    table.refuse(keys.str.len() > limits.CLASS_NAME_CHARACTERS, column, too_long)
    if len(order) < 2:
        raise UnsupportedTask(f"{place}: it has {'only one class' if order else 'no class'}, and needs at least two.")
    alone = "no other row has this class. Mend it or, to leave it out, list it as `unknown_labels`"
    table.refuse(keys.notna() & ~keys.duplicated(keep=False), column, alone)
    if all(re.fullmatch(r"-?\d+", key) for key in order):
        return (order := sorted(order, key=int)), order
    spellings = table.text(column).str.strip().groupby(keys).agg(lambda spelt: spelt.mode().iloc[0])
    return order, spellings[order].tolist()
