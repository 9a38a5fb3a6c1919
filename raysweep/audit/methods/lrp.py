"""Attention-aware layer-wise relevance propagation of the label's log odds (Achtibat et al., 2024)."""

from raysweep.audit.methods.base import Method
from raysweep.models.capabilities import Capability

METHOD = Method(
    title="AttnLRP",
    scores=lambda sample: sample.self_attention.relevance(sample.units, sample.labels, sample.token_cap),
    needs=Capability.PROPAGATE_RELEVANCE,
    signed=True,
    passes=lambda *_: 2,
)
