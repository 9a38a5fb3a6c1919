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
from raysweep.models.link import SIGMOID

_AVOIDED_PERCENT = 10


def is_unique(whole: np.ndarray, others: np.ndarray, epsilon: float) -> np.ndarray:
    """For each label, whether all log odds between the least and greatest of `others` are past ε from `whole`."""
    low, high = SIGMOID.slab(whole, epsilon)
    return (others - whole < low).all(axis=0) | (others - whole > high).all(axis=0)


def not_avoided(order: np.ndarray) -> np.ndarray:
    return order[top_count(len(order), _AVOIDED_PERCENT) :]


def _rows(encoded: Encoded, *, epsilon: float, seed: int) -> Iterator[Row]:
    link = encoded.model.link
    for document in encoded.documents:
        others = not_avoided(ranking(document.attention, document.generator(seed)))
        whole, span = link.log_odds(document.logits), link.span(document.unit_logits[others])
        row = {"unique": is_unique(whole, span, epsilon), "calibrated_unique": None}
        if calibration := document.calibration:
            row["calibrated_unique"] = is_unique(calibration.log_odds(whole), calibration.log_odds(span), epsilon)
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
