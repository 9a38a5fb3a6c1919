"""Models in words."""

from raysweep.models.pooled.encoders import ENCODERS
from raysweep.store.entries import CUSTOM_ATTENTION, REGRESSION

_ENCODERS = {REGRESSION: "LR + BoW"} | {name: kind.title for name, kind in ENCODERS.items()}
_ATTENTION = {"logodds": "log-odds", "labelwise": "label-wise", CUSTOM_ATTENTION: "its own", "none": "no"}


def encoder_name(encoder: str) -> str:
    return _ENCODERS.get(encoder, encoder)


def attention_name(attention: str) -> str:
    return f"{_ATTENTION.get(attention, attention)} attention"


def model_name(encoder: str, attention: str) -> str:
    alone = encoder == REGRESSION or attention == CUSTOM_ATTENTION
    return encoder_name(encoder) if alone else f"{encoder_name(encoder)}, {attention_name(attention)}"
