"""Other attentions that leave the output within ε: the farthest, and those under further conditions."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from raysweep._util.columns import BY_LABEL, FLAG, FLOAT, Row, columns
from raysweep.audit.adversary import adversary_inside
from raysweep.audit.analyses.base import Analysis
from raysweep.audit.documents import Document, Encoded
from raysweep.audit.measures import jsd, ranking, top_count
from raysweep.audit.settings import EPSILON, SEED, Setting
from raysweep.models.capabilities import Capability
from raysweep.models.link import SIGMOID, Sigmoid

_NARROWER = (1 / 2, 1 / 4, 1 / 16, 1 / 256, 0)
_CAPPED_NAMES = "capped_jsd capped_bound capped_delta"
_TIGHT_NAMES = "tight_jsd tight_bound tight_delta"
_AVOIDED_PERCENT = 10


def _adversary_rows(encoded: Encoded, *, epsilon: float) -> Iterator[Row]:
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


ADVERSARY = Analysis(
    run=_adversary_rows,
    needs=Capability.LINEAR_HEAD,
    columns=columns(FLOAT, "epsilon adversary_jsd adversary_bound adversary_delta")
    + columns(BY_LABEL, "adversary_predictions"),
    unit_columns=sparse_columns("adversary"),
    settings=[EPSILON],
)
"""The farthest attention that leaves the output within ε, solved for, and checked by the model itself."""


def _capped_rows(encoded: Encoded, *, epsilon: float) -> Iterator[Row]:
    for document in encoded.documents:
        row = solved("capped", encoded, document, epsilon, cap=document.attention.max())
        yield {name: row[name] for name in _CAPPED_NAMES.split()}


CAPPED = Analysis(
    run=_capped_rows,
    needs=Capability.LINEAR_HEAD,
    columns=columns(FLOAT, _CAPPED_NAMES),
    settings=[EPSILON],
    on_baselines=False,
)
"""An adversary that is no more peaked than the model's own attention."""


def _tight_rows(encoded: Encoded, *, epsilon: float) -> Iterator[Row]:
    for document in encoded.documents:
        row = solved("tight", encoded, document, epsilon, tight=True)
        yield {name: row[name] for name in _TIGHT_NAMES.split()}


TIGHT = Analysis(
    run=_tight_rows,
    needs=Capability.LINEAR_HEAD,
    columns=columns(FLOAT, _TIGHT_NAMES),
    settings=[EPSILON],
    switches=[Setting("tight_bound", False)],
    asked=lambda audit, _, labels: audit["tight_bound"] and labels > 1,
    per_label=False,
)
"""The adversary for several labels, with longer spent on bringing it and its bound together."""


def is_unique(whole: np.ndarray, others: np.ndarray, epsilon: float) -> np.ndarray:
    """For each label, whether all log odds between the least and greatest of `others` are past ε from `whole`."""
    low, high = SIGMOID.slab(whole, epsilon)
    return (others - whole < low).all(axis=0) | (others - whole > high).all(axis=0)


def not_avoided(order: np.ndarray) -> np.ndarray:
    return order[top_count(len(order), _AVOIDED_PERCENT) :]


def _unique_rows(encoded: Encoded, *, epsilon: float, seed: int) -> Iterator[Row]:
    link = encoded.model.link
    for document in encoded.documents:
        others = not_avoided(ranking(document.attention, document.generator(seed)))
        whole, span = link.log_odds(document.logits), link.span(document.unit_logits[others])
        row = {"unique": is_unique(whole, span, epsilon), "calibrated_unique": None}
        if calibration := document.calibration:
            row["calibrated_unique"] = is_unique(calibration.log_odds(whole), calibration.log_odds(span), epsilon)
        yield row


UNIQUE = Analysis(
    run=_unique_rows,
    needs=Capability.LINEAR_HEAD,
    columns=columns(pa.list_(FLAG), "unique calibrated_unique"),
    revision=2,
    uses=["calibration"],
    settings=[EPSILON, SEED],
    on_baselines=False,
)
"""Whether any attention that avoids the top tenth of the units gives the same output."""


def _search_rows(encoded: Encoded, *, epsilon: float, search_steps: int, seed: int) -> Iterator[Row]:
    from raysweep.audit.adversary.search import search_adversaries, search_any_head

    documents = encoded.documents
    options: dict[str, Any] = {"epsilon": epsilon - margin(epsilon), "steps": search_steps, "link": encoded.model.link}
    if Capability.LINEAR_HEAD in encoded.model.capabilities and isinstance(encoded.model.link, Sigmoid):
        attentions, logits = [one.attention for one in documents], [one.unit_logits for one in documents]
        generators, device = [one.generator(seed) for one in documents], documents[0].head.tensor(np.zeros(0)).device
        found = search_adversaries(attentions, logits, generators, **options, device=device)
    else:
        found = [search_any_head(one.attention, one.head, one.generator(seed), **options) for one in documents]
    for document, attention in zip(documents, found, strict=True):
        yield checked("search", encoded, document, attention, epsilon)


def _asked(audit: Mapping[str, Any], capabilities: Capability, labels: int) -> bool:
    stands_in = "adversary" in audit["analyses"] and Capability.LINEAR_HEAD not in capabilities
    return audit["adversary"] == "search" or stands_in


SEARCH = Analysis(
    run=_search_rows,
    needs=Capability.SUBSTITUTE_ATTENTION,
    columns=columns(FLOAT, "search_jsd search_delta") + columns(BY_LABEL, "search_predictions"),
    unit_columns=sparse_columns("search"),
    settings=[EPSILON, Setting("search_steps", 500, gt=0), SEED],
    switches=[Setting("adversary", "exact", Literal["exact", "search"])],
    asked=_asked,
    prefers_gpu=True,
)
"""Paper A's search for an adversary, which also stands in where a head allows no exact one."""
