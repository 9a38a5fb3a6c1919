"""Paper A's search for an adversary, which also stands in where a head allows no exact one."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np

from raysweep._util.columns import BY_LABEL, FLOAT, Row, columns
from raysweep.audit.analyses.adversary import checked, margin, sparse_columns
from raysweep.audit.analyses.base import Analysis
from raysweep.audit.documents import Encoded
from raysweep.audit.settings import EPSILON, SEED, Setting
from raysweep.models.capabilities import Capability
from raysweep.models.link import Sigmoid


def _rows(encoded: Encoded, *, epsilon: float, search_steps: int, seed: int) -> Iterator[Row]:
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


ANALYSIS = Analysis(
    run=_rows,
    needs=Capability.SUBSTITUTE_ATTENTION,
    columns=columns(FLOAT, "search_jsd search_delta") + columns(BY_LABEL, "search_predictions"),
    unit_columns=sparse_columns("search"),
    settings=[EPSILON, Setting("search_steps", 500, gt=0), SEED],
    switches=[Setting("adversary", "exact", Literal["exact", "search"])],
    asked=_asked,
    prefers_gpu=True,
)
