"""Declaring columns, and their names in a table that has a row for each label."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

TEXT, COUNT, FLOAT, FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
BY_LABEL = pa.list_(FLOAT)
Row = dict[str, Any]
"""Keyed by stored column names."""


def columns(kind: pa.DataType, names: str) -> list[pa.Field]:
    return [pa.field(name, kind) for name in names.split()]


def label_column(name: str) -> str:
    return "permutation_delta" if name == "permutation_by_label" else name.replace("predictions", "prediction")


def of_one_label(row: Mapping[str, Any]) -> Row:
    """Its lists hold one value each."""
    return {label_column(name): value[0] if np.ndim(value) else value for name, value in row.items()}
