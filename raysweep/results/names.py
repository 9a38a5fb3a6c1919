"""Models, methods, labels and values in words."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from raysweep.cards.card import Card
from raysweep.jobs.search import Search
from raysweep.models.hourly import SERIES_ENCODERS
from raysweep.models.pooled.encoders import ENCODERS
from raysweep.store.entries import CUSTOM_ATTENTION, REGRESSION, SUMMARY, TaskEntry
from raysweep.store.manifest import Manifest
from raysweep.units import FORMS

BEST, PASSAGE = "★", "passage"
BEST_MEANS = (
    f"{BEST} marks the model that the first page speaks of. Of those that learn their attention, if any do, it has the "
    "best ROC AUC on validation patients; one that does not may score higher."
)

_ENCODERS = {REGRESSION: "Regression", SUMMARY: "Regression"}
_ENCODERS |= {name: kind.title for kinds in (ENCODERS, SERIES_ENCODERS) for name, kind in kinds.items()}
_STAND_INS = {"qqq": "[number]", "<deid>": "[removed]"}
_SAYING_NOTHING = ("label", "labels", "target", "y")
_ATTENTION = {"logodds": "log-odds", "labelwise": "label-wise", CUSTOM_ATTENTION: "its own", "none": "no"}


def encoder_name(encoder: str) -> str:
    return _ENCODERS.get(encoder, encoder)


def attention_name(attention: str) -> str:
    """What comes before the word "attention"."""
    return _ATTENTION.get(attention, attention)


def card_name(card: Card) -> str:
    parts = [encoder_name(card.encoder) if card.trains else card.encoder]
    if card.is_seeded:
        parts.append(f"{attention_name(card.attention)} attention")
    if card.is_view:
        parts.append(card.units.view)
    return ", ".join(parts)


def model_names(manifest: Manifest) -> dict[tuple[str, str], str]:
    """By the `encoder` and `attention` of a table's row."""
    searched = [card for search in manifest.of(Search) for card in search.default.cards]
    names = {(encoder, CUSTOM_ATTENTION): encoder for task in manifest.generated.values() for encoder in task.imported}
    return names | {(card.encoder, card.attention_column): card_name(card) for card in (*searched, *manifest.cards)}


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


def in_a_cell(value: float | str) -> str:
    """A patient's value, in a grid."""
    if isinstance(value, str):
        return value
    if np.isnan(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 else np.format_float_positional(value, 3, fractional=False, trim="-")


def capitalised(words: str) -> str:
    return words[:1].upper() + words[1:]


def without_code_marks(message: str) -> str:
    """Messages set keys and commands in backticks, which only a terminal's reader expects."""
    return re.sub(r"`([^`]+)`", r"“\1”", message)
