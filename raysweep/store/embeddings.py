"""The layout of embeddings."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from raysweep.store.schemas import EMBEDDING_KEYS


def embeddings_table(
    patients: pa.Table, lengths: np.ndarray, embeddings: np.ndarray, names: Sequence[str], synthetic: bool
) -> pa.Table:
    """One row for each of the `patients` and each hour, on the source's own clock, and a column for each dimension."""
    owners, elapsed = (
        patients.take(np.repeat(np.arange(len(lengths)), lengths)),
        np.concatenate([*map(np.arange, lengths)]),
    )
    hours, times = owners["first_hour"].to_numpy() + elapsed, owners["first_time"].to_numpy() + elapsed.astype("m8[h]")
    keys = owners["patient_id"], hours, times, np.full(len(embeddings), synthetic)
    return pa.table([*keys, *embeddings.T], names=[*EMBEDDING_KEYS, *names])
