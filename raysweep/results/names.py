"""Models, labels and units in words."""

import re
from dataclasses import dataclass
from typing import Any

from raysweep.audit.methods import METHODS
from raysweep.cards.card import Card
from raysweep.models.hourly import SERIES_ENCODERS
from raysweep.models.pooled.encoders import ENCODERS
from raysweep.store.entries import CUSTOM_ATTENTION, REGRESSION, SUMMARY, TaskEntry
from raysweep.units import FORMS, UNITS

BEST = "★"

_ENCODERS = {REGRESSION: "Regression", SUMMARY: "Regression"}
_ENCODERS |= {name: kind.title for kinds in (ENCODERS, SERIES_ENCODERS) for name, kind in kinds.items()}
_VIEWS = [units.view for units in UNITS.values() if units.view]
_STAND_INS = {"qqq": "[number]", "<deid>": "[removed]"}
_SAYING_NOTHING = ("label", "labels", "target", "y")
_ATTENTION = {"logodds": "log-odds", "labelwise": "label-wise", CUSTOM_ATTENTION: "its own", "none": "no"}


def encoder_name(encoder: str) -> str:
    return _ENCODERS.get(encoder, encoder)


def attention_name(attention: str) -> str:
    return f"{_ATTENTION.get(attention, attention)} attention"


def model_name(encoder: str, attention: str) -> str:
    """From a table's columns, where a view's `attention` has its units too."""
    for view in _VIEWS:
        if attention.endswith(f" {view}"):
            return f"{model_name(encoder, attention.removesuffix(f' {view}'))}, {view}"
    alone = encoder in (REGRESSION, SUMMARY) or attention == CUSTOM_ATTENTION
    return encoder_name(encoder) if alone else f"{encoder_name(encoder)}, {attention_name(attention)}"


def card_name(card: Card) -> str:
    return model_name(card.encoder, card.attention_column)


def method_name(method: str) -> str:
    """Within a sentence. A supplied explanation has the name that its user gave it."""
    if method not in METHODS:
        return method
    title = METHODS[method].title
    return title.lower() if title[1:].islower() and "'" not in title else title


def spelt_out(word: str) -> str:
    """A word of a vocabulary, which may stand for others."""
    return _STAND_INS.get(word, word)


def label_name(label: str) -> str:
    return "the outcome" if label.lower() in _SAYING_NOTHING else label


@dataclass(frozen=True)
class Terms:
    """What a model reads, and the parts of it that can be highlighted."""

    case: str = "note"
    unit: str = "word"

    @classmethod
    def of(cls, task: TaskEntry, card: Card) -> "Terms":
        return cls(FORMS[task.form].case, card.units.noun)


def settings_in_words(values: dict[str, Any]) -> str:
    settings = (f"{key} = {value if isinstance(value, int) else format(value, '.3g')}" for key, value in values.items())
    return ", ".join(settings) or "the space's own settings"


def capitalised(words: str) -> str:
    return words[:1].upper() + words[1:]


def without_code_marks(message: str) -> str:
    """Messages set keys and commands in backticks, which only a terminal's reader expects."""
    return re.sub(r"`([^`]+)`", r"“\1”", message)
