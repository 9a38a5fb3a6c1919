"""The farthest attention that leaves the output within ε, solved for, and checked by the model itself."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from raysweep._util.columns import BY_LABEL, FLOAT, Row, columns
from raysweep.audit.adversary import adversary_inside
from raysweep.audit.analyses.base import Analysis
from raysweep.audit.documents import Document, Encoded
from raysweep.audit.measures import jsd
from raysweep.audit.settings import EPSILON
from raysweep.models.capabilities import Capability

_NARROWER = (1 / 2, 1 / 4, 1 / 16, 1 / 256, 0)


def _rows(encoded: Encoded, *, epsilon: float) -> Iterator[Row]:
    for document in encoded.documents:
        yield solved("adversary", encoded, document, epsilon) | {"epsilon": epsilon}


def solved(name: str, encoded: Encoded, document: Document, epsilon: float, cap: float = 1, tight: bool = False) -> Row:
    # The model computes in float32, so aim inside ε, and further inside if its own check says so. It often does
    # under a softmax, where classes that each keep to their slab can together move the likeliest one past ε.
    bound = np.inf
    for inside in (margin(epsilon), 10 * margin(epsilon), *(epsilon * (1 - share) for share in _NARROWER)):
        found = adversary_inside(
            document.attention, document.unit_logits, epsilon, inside, cap, tight=tight, link=encoded.model.link
        )
        bound = min(bound, found.bound)
        if largest_change(encoded, document, found.attention) <= epsilon:
            break
    row = checked(name, encoded, document, found.attention, epsilon)
    return row | {f"{name}_bound": max(bound, row[f"{name}_jsd"])}


def margin(epsilon: float) -> float:
    return min(1e-5, epsilon / 10)


def largest_change(encoded: Encoded, document: Document, attention: np.ndarray) -> float:
    """The largest Δŷ over labels under `attention`, by the model's head rather than its units' logits."""
    return float(encoded.change(*document.head.logits_under(np.stack([attention, document.attention]))).max())


def checked(name: str, encoded: Encoded, document: Document, attention: np.ndarray | None, epsilon: float) -> Row:
    """An adversary's columns. One that the model itself puts past ε is replaced by the model's own attention."""
    if attention is None or (delta := largest_change(encoded, document, attention)) > epsilon:
        attention, delta = document.attention, 0.0
    positions = np.flatnonzero(attention)
    return {
        f"{name}_jsd": jsd(attention, document.attention),
        f"{name}_delta": delta,
        f"{name}_predictions": encoded.model.link(document.logits_under(attention)),
        f"{name}_positions": positions.astype(np.int32),
        f"{name}_weights": attention[positions].astype(np.float32),
    }


def sparse_columns(name: str) -> list[pa.Field]:
    return columns(pa.list_(pa.int32()), f"{name}_positions") + columns(pa.list_(pa.float32()), f"{name}_weights")


ANALYSIS = Analysis(
    run=_rows,
    needs=Capability.LINEAR_HEAD,
    columns=columns(FLOAT, "epsilon adversary_jsd adversary_bound adversary_delta")
    + columns(BY_LABEL, "adversary_predictions"),
    unit_columns=sparse_columns("adversary"),
    settings=[EPSILON],
)
