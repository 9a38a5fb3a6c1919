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
    link = encoded.model.link
    for document in encoded.documents:
        order, logits = ranking(document.attention, document.generator(seed)), (document.logits, document.unit_logits)
        row = {"unique": is_unique(order, *logits, epsilon, link), "calibrated_unique": None}
        if document.calibration:
            whole, by_unit = (document.calibration.log_odds(link.log_odds(values)) for values in logits)
            row["calibrated_unique"] = is_unique(order, whole, by_unit, epsilon)
        yield row


ANALYSIS = Analysis(
    run=_rows,
    needs=Capability.LINEAR_HEAD,
    columns=columns(pa.list_(FLAG), "unique calibrated_unique"),
    revision=2,
    uses=["calibration"],
    settings=[EPSILON, SEED],
    on_baselines=False,
)
