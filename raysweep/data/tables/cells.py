"""What a table's cells mean."""

import re
from collections.abc import Collection

import pandas as pd

from raysweep._util.spelling import plain_name
from raysweep.data.tables.table import Table, as_text

SYNTHETIC_COLUMN = "raysweep_synthetic"
"""Every generated table has this column, so the mark survives copying, renaming and converting."""

_UNKNOWN = ("", "na", "n/a", "nan", "null", "#n/a", "<na>", "nat")
_LABELS = dict.fromkeys(("1", "true", "t", "yes", "y"), 1.0) | dict.fromkeys(("0", "false", "f", "no", "n"), 0.0)
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "val", "valid", "dev", "development"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def is_unknown(cells: pd.Series) -> pd.Series:
    return as_text(cells).str.strip().str.lower().isin(_UNKNOWN) if cells.dtype.kind == "O" else cells.isna()


def binary(table: Table, column: str, unknown: Collection[str] = ()) -> pd.Series:
    """0.0 or 1.0, and NaN where the label is unknown."""
    cells = table.text(column)
    labels = cells.map({cell: _label(cell) for cell in cells.unique()}).astype(float)
    listed = cells.map(plain_name).isin([*map(plain_name, unknown)]) if unknown else False
    cause = (
        "a label must be 0 or 1, true or false, or yes or no; one that is empty, or among `unknown_labels`, is unknown"
    )
    table.refuse(labels.isna() & ~(is_unknown(cells) | listed), column, cause)
    return labels.mask(listed) if unknown else labels


def _label(cell: str) -> float | None:
    return _LABELS.get(re.sub(r"(?<=\d)([.,]0*)?(e[-+]?0+)?$", "", plain_name(cell)).removeprefix("+"))


def identifiers(table: Table, column: str) -> pd.Series:
    table.refuse(is_unknown(table.cells[column]), column, "this id is empty")
    ids = table.text(column).str.strip().str.normalize("NFC")
    rounded = "a spreadsheet has rounded this id to a number with an exponent; export the column again as text"
    table.refuse(ids.str.fullmatch(r"\d([.,]\d+)?[eE]\+\d\d"), column, rounded)
    # Whole numbers that have passed through floats.
    return ids.str[:-2] if ids.str.fullmatch(r"\d+[.,]0").all() else ids


def split_names(table: Table, column: str) -> pd.Series:
    splits = table.text(column).str.strip().str.lower().map(_SPLITS)
    table.refuse(splits.isna(), column, "a split must be train, validation (or val or dev) or test")
    return splits
