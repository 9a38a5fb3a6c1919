"""What a table's cells mean."""

import re
from collections.abc import Collection
from decimal import Decimal
from string import ascii_lowercase

import pandas as pd

from raysweep._util.spelling import plain_name
from raysweep.data.tables.table import Table, as_text

SYNTHETIC_COLUMN = "raysweep_synthetic"
"""Every generated table has this column, so the mark survives copying, renaming and converting."""

# SAS and Stata write a point, with a letter for the reason; databases and Spark write \N.
_UNKNOWN = (
    "",
    "na",
    "n/a",
    "nan",
    "null",
    "#n/a",
    "<na>",
    "nat",
    "\\n",
    ".",
    *(f".{c}" for c in f"_{ascii_lowercase}"),
)
_NO_TEXT = ("", "NA", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
_YES, _NO = ("true", "t", "yes", "y", "checked"), ("false", "f", "no", "n", "unchecked")
_LABELS = dict.fromkeys(("1", *_YES), 1.0) | dict.fromkeys(("0", *_NO), 0.0)
_EXACT_DIGITS = 15  # of a double
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "val", "valid", "dev", "development"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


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
    table.refuse(
        splits.isna(),
        column,
        "a split must be train, validation (or val or dev) or test; `split: none` ignores the column",
    )
    return splits
