"""Models in words."""

import re

from raysweep.models.hourly import SERIES_ENCODERS
from raysweep.models.pooled.encoders import ENCODERS
from raysweep.store.entries import BY_VARIABLE, CUSTOM_ATTENTION, REGRESSION, SUMMARY, TaskEntry

_ENCODERS = {REGRESSION: "LR + BoW", SUMMARY: "LR + summaries"}
_ENCODERS |= {name: kind.title for kinds in (ENCODERS, SERIES_ENCODERS) for name, kind in kinds.items()}
_OF_SERIES = {
    "notes predicted": "patients predicted",
    "words": "hours",
    "this note": "this patient",
    "THIS NOTE": "THIS PATIENT",
    "notes.seeds": "series.seeds",
}
_ATTENTION = {"logodds": "log-odds", "labelwise": "label-wise", CUSTOM_ATTENTION: "its own", "none": "no"}


def encoder_name(encoder: str) -> str:
    return _ENCODERS.get(encoder, encoder)


def attention_name(attention: str) -> str:
    return f"{_ATTENTION.get(attention, attention)} attention"


def model_name(encoder: str, attention: str) -> str:
    if attention.endswith(BY_VARIABLE):
        return f"{model_name(encoder, attention.removesuffix(BY_VARIABLE))},{BY_VARIABLE}"
    alone = encoder in (REGRESSION, SUMMARY) or attention == CUSTOM_ATTENTION
    return encoder_name(encoder) if alone else f"{encoder_name(encoder)}, {attention_name(attention)}"


def in_the_terms_of(task: TaskEntry, sentences: str) -> str:
    """They are written for notes."""
    pattern = rf"\b({'|'.join(_OF_SERIES)})\b"
    return re.sub(pattern, lambda found: _OF_SERIES[found[0]], sentences) if task.hours else sentences
