"""A table's labels, or its one column of exclusive classes, as columns of 0 and 1."""

import re
from collections.abc import Collection, Sequence

import pandas as pd

from raysweep import limits
from raysweep._util.spelling import plain_name
from raysweep.data.tables import cells
from raysweep.data.tables.table import Table
from raysweep.errors import InputError, UnsupportedTask
from raysweep.findings import Finding
from raysweep.space.tasks import LabelledTable

_MOST_NAMED = 12


def read_outcomes(table: Table, task: LabelledTable, examples: pd.Series, warnings: list[Finding]) -> pd.DataFrame:
    """NaN where one is unknown."""
    if not ((names := task.class_names) or task.classes):
        found = {name: cells.binary(table, name, task.unknown_labels) for name in task.labels}
        return pd.DataFrame({name: table.one_value_each(values, examples, name) for name, values in found.items()})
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
    listed = ", ".join(names[:_MOST_NAMED]) + ", …" * (len(names) > _MOST_NAMED)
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
    spellings = table.text(column).str.strip().groupby(keys).agg(lambda own: own.mode().iloc[0])
    return order, spellings[order].tolist()
