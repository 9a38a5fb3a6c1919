"""Whether any attention that avoids the top tenth of the units gives the same output."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from raysweep._util.columns import FLAG, Row, columns
from raysweep.audit.analyses.base import Analysis
from raysweep.audit.documents import Encoded
from raysweep.audit.rankings import ranking, top_count
from raysweep.audit.settings import EPSILON, SEED
from raysweep.models.capabilities import Capability
from raysweep.models.link import SIGMOID, Link

_AVOIDED_PERCENT = 10


def is_unique(
    order: np.ndarray, logits: np.ndarray, unit_logits: np.ndarray, epsilon: float, link: Link = SIGMOID
) -> np.ndarray:
    """For each label, whether every attention that avoids the first tenth of `order` moves the output past ε."""
    others = unit_logits[order[top_count(len(order), _AVOIDED_PERCENT) :]] - logits
    low, high = link.slab(logits, epsilon)
    return (others < low).all(axis=0) | (others > high).all(axis=0)


def _rows(encoded: Encoded, *, epsilon: float, seed: int) -> Iterator[Row]:
    for document in encoded.documents:
        order = ranking(document.attention, document.generator(seed))
        yield {"unique": is_unique(order, document.logits, document.unit_logits, epsilon, encoded.model.link)}


ANALYSIS = Analysis(
    run=_rows,
    needs=Capability.LINEAR_HEAD,
    columns=columns(pa.list_(FLAG), "unique"),
    settings=[EPSILON, SEED],
    on_baselines=False,
)
