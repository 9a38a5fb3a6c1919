"""Attention carried back through every layer and its residual connection (Abnar and Zuidema, 2020)."""

from raysweep.audit.methods.base import Method
from raysweep.models.capabilities import Capability

METHOD = Method(
    title="Attention rollout",
    scores=lambda sample: sample.self_attention.rollout(sample.units, sample.labels, sample.token_cap),
    needs=Capability.SELF_ATTENTION,
)
