"""What a table's cells mean: labels, ids, splits, and numbers with a decimal point or a decimal comma."""

import re
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from itertools import product
from string import ascii_lowercase

import numpy as np
import pandas as pd

from raysweep._util.wording import plain_name
from raysweep.data.tables.table import Table, as_text, in_training, record_convention

SYNTHETIC_COLUMN = "raysweep_synthetic"
"""Every generated table has this column, so the mark survives copying, renaming and converting."""

# SAS and Stata write a point, with a letter for the reason; databases and Spark write \N.
_UNKNOWN = ["", "na", "n/a", "nan", "null", "#n/a", "<na>", "nat", "\\n", "."]
_UNKNOWN += [f".{reason}" for reason in f"_{ascii_lowercase}"]
_NO_TEXT = ("", "NA", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
_YES, _NO = ("true", "t", "yes", "y", "checked"), ("false", "f", "no", "n", "unchecked")
_LABELS = dict.fromkeys(("1", *_YES), 1.0) | dict.fromkeys(("0", *_NO), 0.0)
_EXACT_DIGITS = 15  # of a double
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "val", "valid", "dev", "development"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
COUNT = r"[-+]?(?:\d{1,7}(?:[.,]\d*)?|[.,]\d+)(?:[eE](?:-\d{1,3}|\+?0{0,2}\d))?"
"""A time that is a number of hours or the like, and no date."""
_NAMES, _SAY_WHICH = {".": "point", ",": "comma"}, "set the task's `decimal` to point or comma"


def is_unknown(cells: pd.Series) -> pd.Series:
    return as_text(cells).str.strip().str.lower().isin(_UNKNOWN) if cells.dtype.kind == "O" else cells.isna()


def has_no_text(table: Table, column: str) -> pd.Series:
    """Only what programs write for a missing value: a person may have typed "N/A" as a note."""
    return table.text(column).str.strip().isin(_NO_TEXT)


def is_yes_or_no(table: Table, column: str) -> bool:
    if table.cells[column].dtype.kind in "iufM":
        return False
    words = table.text(column)[~is_unknown(table.cells[column])].drop_duplicates().str.strip().str.lower()
    return len(words) > 0 and words.isin((*_YES, *_NO)).all()


def binary(table: Table, column: str, unknown: Collection[str] = ()) -> pd.Series:
    """0.0 or 1.0, and NaN where the label is unknown."""
    cells = table.text(column)
    labels = cells.map({cell: zero_or_one(cell) for cell in cells.unique()}).astype(float)
    listed = cells.map(plain_name).isin([*map(plain_name, unknown)]) if unknown else False
    cause = (
        "a label must be 0 or 1, true or false, or yes or no; one that is empty, or among `unknown_labels`, is unknown"
    )
    table.refuse(labels.isna() & ~(is_unknown(cells) | listed), column, cause)
    return labels.mask(listed) if unknown else labels


def zero_or_one(cell: str) -> float | None:
    return _LABELS.get(re.sub(r"(?<=\d)([.,]0*)?(e[-+]?0+)?$", "", plain_name(cell)).removeprefix("+"))


def identifiers(table: Table, column: str) -> pd.Series:
    table.refuse(is_unknown(table.cells[column]), column, "this id is empty")
    ids = table.text(column).str.strip().str.normalize("NFC")
    if table.cells[column].dtype.kind == "f":
        too_long = "this id is held as a float, and is too long to have kept its digits; export it as text"
        table.refuse(table.cells[column].abs() >= 2**53, column, too_long)
    if (short := ids.str.fullmatch(r"\d([.,]\d+)?[eE]\+\d\d")).any():
        longest = max(ids[ids.str.isdecimal()].str.len(), default=0)
        restored = ids[short].map(lambda cell: _in_full(cell, longest))
        rounded = "a spreadsheet has rounded this id, or may have, as it has an exponent; export the column as text"
        table.refuse(restored.isna(), column, rounded)
        ids = ids.mask(short, restored)
    # Whole numbers that have passed through floats.
    return ids.str[:-2] if ids.str.fullmatch(r"\d+[.,]0").all() else ids


def _in_full(cell: str, longest: int) -> str | None:
    """An id with an exponent, if it has lost no digit. `longest` is the length of the ids that have none."""
    number = Decimal(cell.replace(",", "."))
    digits = number.adjusted() + 1
    # R writes 1e+05 because that is shorter. A program that rounds would not write ids as long in full.
    shortened = "e" in cell and len(cell) < digits <= max(6, longest + 1)
    exact = digits <= _EXACT_DIGITS and number % 1 == 0 and (shortened or len(number.as_tuple().digits) >= digits)
    return str(int(number)) if exact else None


def split_names(table: Table, column: str) -> pd.Series:
    splits = table.text(column).str.strip().str.lower().map(_SPLITS)
    cause = "a split must be train, validation (or val or dev) or test; `split: none` ignores the column"
    table.refuse(splits.isna(), column, cause)
    return splits


def splits_by_patient(table: Table, column: str, patients: pd.Series) -> pd.Series:
    splits = split_names(table, column)
    table.require_agreement(splits, patients, column, "the same patient is in another split")
    return splits


def read_numbers(
    table: Table, columns: Sequence[str], decimal: str | None, advice: Mapping[str, str] = {}
) -> pd.DataFrame:
    """The columns as floats, NaN where empty. They are read together, as their text shares a decimal mark."""
    numbers, cells = {}, {}
    for name, column in table.cells[list(dict.fromkeys(columns))].items():
        if column.dtype.kind not in "iuf":
            typed = column.mask(column.map(type).eq(str)) if column.dtype == object else pd.Series(np.nan, column.index)
            text, column = as_text(column[typed.isna()]), typed
            cells[name] = text.str.strip().str.replace("−", "-").mask(is_unknown(text))
        numbers[name] = column.astype(float)
    decimal = decimal or _decimal_mark(table, cells, numbers)
    mark, grouping = (",", ".") if decimal == "comma" else (".", ",")
    for name, column in cells.items():
        grouped = column.str.fullmatch(rf"{_in_thousands(grouping)}(?:[{mark}]\d*)?")
        plain = column.mask(grouped, column.str.replace(grouping, ""))
        readable = plain.str.fullmatch(rf"[-+]?(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:[eE][-+]?\d+)?") | column.isna()
        numbers[name] = numbers[name].fillna(plain.where(readable, "inf").str.replace(mark, ".").astype(float))
    for name, column in numbers.items():  # what could not be read is infinite too
        expected = f"expected a number with a decimal {decimal}, or an empty cell"
        table.refuse(np.isinf(column), name, expected + advice.get(name, ""))
    return pd.DataFrame(numbers, index=table.cells.index)


def _decimal_mark(table: Table, cells: dict[str, pd.Series], typed: dict[str, pd.Series]) -> str:
    """For each mark, training recorded the `decimal` under which it read a cell such as 1.125, or would have."""
    is_plain = table.separator == "," and not any(column.str.contains(r",|\.\d+\.").any() for column in cells.values())
    if is_plain and in_training(".") != "comma":
        record_convention(".", "point")
        return "point"
    # Typed numbers count as they would in a CSV of the same table.
    written = [*cells.values(), *(as_text(column.dropna()) for column in typed.values())]
    used = [mark for mark, other in (".,", ",.") if any(_shows_decimal(column, mark, other) for column in written)]
    decimal = "comma" if used == [","] else "point" if used else None
    for (name, column), mark in product(cells.items(), ",."):
        unclear, learnt = column.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}"), in_training(mark)
        if not unclear.any():
            continue
        is_doubtful = mark == "," or table.separator == ";"
        is_doubtful |= table.separator != "," and column.str.fullmatch(r"[-+]?\d+").any()
        cause = f"this {_NAMES[mark]} could mark thousands or decimals"
        if decimal and learnt not in (None, decimal):
            table.refuse(unclear, name, f"{cause}, as the model's own table had a decimal {learnt}; {_SAY_WHICH}")
        elif not decimal and is_doubtful and (not learnt or (mark, learnt) == (".", "point")):
            table.refuse(unclear, name, f"{cause}; {_SAY_WHICH}")
        decimal = decimal or learnt
        record_convention(mark, decimal or "point")
    for mark in used:
        record_convention(mark, decimal or "point")
    return decimal or "point"


def _shows_decimal(cells: pd.Series, mark: str, grouping: str) -> bool:
    """Whether some cell can be read only with `mark` as the decimal mark."""
    ends_so = cells.str.fullmatch(rf"[-+]?[\d.,]*[{mark}]\d+(?:[eE][-+]?\d+)?")
    in_millions = cells.str.fullmatch(rf"{_in_thousands(grouping)}[{grouping}]\d{{3}}")
    return bool((ends_so & ~cells.str.fullmatch(_in_thousands(mark)) | in_millions).any())


def _in_thousands(mark: str) -> str:
    return rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+"
