"""Taking arrays as users hold them."""

from typing import Any

import numpy as np


def as_float64(values: Any) -> np.ndarray:
    """A NumPy array from an array, a list, or a torch tensor on any device."""
    if hasattr(values, "detach"):
        values = values.detach().cpu().double()
    return np.asarray(values, dtype=np.float64)
