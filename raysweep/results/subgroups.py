"""The test documents' subgroups, with rare values pooled."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from raysweep.limits import LEAST_COUNT
from raysweep.store.entries import TaskEntry
from raysweep.store.parts import Store

MOST_SUBGROUPS = 40


def subgroups(store: Store, task: TaskEntry, patients: np.ndarray) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each column, one of its values, and a mask of the test documents that have it."""
    if "subgroups" not in store.record("annotations", task.annotations_id)["tables"]:
        return
    for column, values in store.table("annotations", task.annotations_id, "subgroups").to_pandas().items():
        named = pooled(values.fillna("").astype(str).replace("", "(unknown)"), patients)
        for value in sorted(named.unique(), key=lambda value: (value.startswith("("), value)):
            yield column, value, (named == value).to_numpy()


def pooled(values: pd.Series, patients: np.ndarray) -> pd.Series:
    """A rare value could be a name or an id. A pool of few is no safer, so it takes in the smallest of the others."""
    sizes = pd.Series(patients).groupby(values).nunique().nlargest(MOST_SUBGROUPS)
    named = list(sizes.index[sizes >= LEAST_COUNT])
    if named and 0 < len(np.unique(patients[~values.isin(named)])) < LEAST_COUNT:
        return values.where(values.isin(named[:-1]), f"({named[-1]} and the rest, pooled)")
    return values.where(values.isin(named), "(the rest, pooled)")
