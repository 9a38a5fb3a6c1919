"""The layout of embeddings."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from raysweep.store.schemas import EMBEDDING_KEYS


def embeddings_table(
    patients: Sequence[str], lengths: np.ndarray, embeddings: np.ndarray, names: Sequence[str], synthetic: bool
) -> pa.Table:
    """One row for each patient and hour, and a column for each dimension."""
    keys = (
        np.repeat(patients, lengths),
        np.concatenate(list(map(np.arange, lengths))),
        np.full(len(embeddings), synthetic),
    )
    return pa.table([*keys, *embeddings.T], names=[*EMBEDDING_KEYS, *names])
