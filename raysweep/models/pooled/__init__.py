"""Paper A's classifiers, which pool an encoder's states by attention. Reading this table imports no torch."""

from dataclasses import dataclass

from raysweep.models.capabilities import Capability


@dataclass(frozen=True, kw_only=True)
class Architecture:
    encoder: str
    attention: str
    vocabulary_size: int
    labels: int
    exclusive: bool = False
    embedding_size: int = 300
    hidden_size: int = 256
    attention_size: int = 128


@dataclass(frozen=True)
class AttentionKind:
    class_name: str | None
    """In `attention.py`."""
    capabilities: Capability
    settings: tuple[str, ...] = ()
    needs_regression: bool = False
    is_baseline: bool = False
    """It prefers no word to another, so it gets no verdict."""


NO_SOFTMAX_PER_LABEL = "needs `labels`: under a softmax, each class's probability rests on every class's attention"

_PLAIN = Capability.SCORE | Capability.DIFFERENTIATE
_POOLING = _PLAIN | Capability.EXPOSE_ATTENTION | Capability.PERMUTE_ATTENTION | Capability.SUBSTITUTE_ATTENTION
_FIXED = _POOLING | Capability.LINEAR_HEAD
_LEARNED = _FIXED | Capability.LEARN_ATTENTION

ATTENTION = {
    "additive": AttentionKind("Additive", _LEARNED, ("attention_size",)),
    "labelwise": AttentionKind("Labelwise", _LEARNED | Capability.ATTEND_PER_LABEL, ("attention_size",)),
    "dot": AttentionKind("Dot", _LEARNED),
    "logodds": AttentionKind("LogOdds", _FIXED, needs_regression=True),
    "uniform": AttentionKind("Uniform", _FIXED, is_baseline=True),
    "none": AttentionKind(None, _PLAIN, is_baseline=True),
}


def pooled_capabilities(attention: str, reach: int | None) -> Capability:
    """`reach` is the encoder's."""
    capabilities = ATTENTION[attention].capabilities
    if reach is None or Capability.LINEAR_HEAD not in capabilities:
        return capabilities
    return capabilities | Capability.DELETE_CHEAPLY | (Capability(0) if reach else Capability.CONTEXT_FREE)


def custom_capabilities(*, per_label: bool, linear: bool) -> Capability:
    """Those of a user's model."""
    capabilities = _FIXED if linear else _POOLING
    return capabilities | Capability.ATTEND_PER_LABEL if per_label else capabilities
