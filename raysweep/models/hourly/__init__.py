"""Classifiers of hourly series. Reading these tables imports no torch."""

from dataclasses import dataclass

from raysweep.literature import Reference
from raysweep.models.capabilities import Capability
from raysweep.models.pooled import ATTENTION


@dataclass(frozen=True)
class SeriesEncoderKind:
    class_name: str
    """In `encoders.py`."""
    title: str
    own_attention: str | None = None
    """It takes the place of every learned attention type."""
    decomposes: bool = False
    """Its states are linear in each hour's inputs, given weights that it works out."""
    reference: Reference | None = None


_RETAIN = Reference(
    "choi2016",
    "Choi, Edward and Bahadori, Mohammad Taha and Sun, Jimeng and others",
    2016,
    "RETAIN: An Interpretable Predictive Model for Healthcare using Reverse Time Attention Mechanism",
    "Advances in Neural Information Processing Systems",
)


SERIES_ENCODERS = {
    "gru": SeriesEncoderKind("Gru", "GRU"),
    "retain": SeriesEncoderKind("Retain", "RETAIN", own_attention="dot", decomposes=True, reference=_RETAIN),
    "transformer": SeriesEncoderKind("SmallTransformer", "Transformer"),
}
SERIES_ATTENTION = ("additive", "dot", "uniform", "none")


def series_capabilities(encoder: str, attention: str, by: str) -> Capability:
    if by == "hours":
        return ATTENTION[attention].capabilities
    if not SERIES_ENCODERS[encoder].decomposes:
        return ATTENTION["none"].capabilities
    attends = Capability.EXPOSE_ATTENTION | Capability.LEARN_ATTENTION if by == "variables" else Capability(0)
    return ATTENTION["none"].capabilities | Capability.CONTRIBUTE | attends
