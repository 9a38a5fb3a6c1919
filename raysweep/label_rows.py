"""An audit's row for a model of one label, as a row of a table with a row for each label."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def label_column(name: str) -> str:
    return "permutation_delta" if name == "permutation_by_label" else name.replace("predictions", "prediction")


def of_one_label(row: Mapping[str, Any]) -> dict[str, Any]:
    """Its lists hold one value each."""
    return {label_column(name): value[0] if np.ndim(value) else value for name, value in row.items()}
