"""A user's function from texts to probabilities, or an object with `predict_proba`."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any

import numpy as np
from scipy.special import logit

from raysweep._util.arrays import as_float64
from raysweep.models.custom.protocol import ModelError, described
from raysweep.models.on_text.base import Answers, TextModel

_TEXTS_AT_ONCE = 64
_TOLERANCE, _LEAST = 1e-4, 1e-12


class BlackBox(TextModel):
    def __init__(self, function: Any, outputs: np.ndarray, *, exclusive: bool, is_softmax: bool) -> None:
        super().__init__(outputs, exclusive=exclusive)
        self._function, self._is_softmax = function, is_softmax

    def score(self, texts: Sequence[str], token_cap: int) -> Iterator[Answers]:
        for first in range(0, len(texts), _TEXTS_AT_ONCE):
            found = probabilities(self._function, texts[first : first + _TEXTS_AT_ONCE], len(self.outputs))
            if self._is_softmax:
                require_sums_of_one(found)
            found = found.clip(_LEAST, 1 - _LEAST)
            yield dict(enumerate(np.log(found) if self._is_softmax else logit(found), start=first))


def is_black_box(model: Any) -> bool:
    return hasattr(model, "predict_proba") or callable(model)


def probabilities(function: Any, texts: Sequence[str], columns: int | None = None) -> np.ndarray:
    """(texts, columns), checked. The function has seen notes, so no message quotes it."""
    try:
        given = getattr(function, "predict_proba", function)(list(texts))
    except Exception as error:
        raise ModelError(f"given a list of texts, it raised {described(error, quote=False)}") from None
    wanted = f"({len(texts)},) or ({len(texts)}, classes)" if columns is None else f"({len(texts)}, {columns})"
    try:
        found = as_float64(given)
    except (TypeError, ValueError):
        raise ModelError(
            f"it must give numbers shaped {wanted}, and gave a {type(given).__name__} of something else"
        ) from None
    shaped = found[:, None] if found.ndim == 1 else found
    if shaped.ndim != 2 or len(shaped) != len(texts) or not shaped.size or columns not in (None, shaped.shape[1]):
        raise ModelError(f"for {len(texts)} texts it must give probabilities shaped {wanted}, and gave {found.shape}")
    if np.isnan(found).any():
        raise ModelError("it gave NaN or None in place of a probability")
    if found.min() < 0 or found.max() > 1:
        raise ModelError(
            f"it must give probabilities, from 0 to 1, and gave {found.min():.3g} to {found.max():.3g}; put logits "
            "through a sigmoid or a softmax"
        )
    return shaped


def require_sums_of_one(found: np.ndarray) -> None:
    if np.abs(found.sum(axis=1) - 1).max() > 0.01:
        raise ModelError(
            f"its {found.shape[1]} columns are taken as exclusive classes, and do not sum to 1; if each is a label of "
            "its own, name a column of the table for each"
        )


def steady_probabilities(function: Any, texts: Sequence[str], columns: int) -> np.ndarray:
    """Each text is scored twice, in another place and beside other texts."""
    found, half = probabilities(function, texts, columns), len(texts) // 2
    again = [probabilities(function, part[::-1], columns)[::-1] for part in (texts[:half], texts[half:]) if part]
    if (gap := np.abs(np.concatenate(again) - found).max()) > _TOLERANCE:
        raise ModelError(
            f"it gave one text different scores, up to {gap:.2g} apart. It must give the same each time, in the order "
            "of its texts, whatever is beside them: turn off dropout and sampling"
        )
    return found


def code_digest(function: Any) -> str:
    """Of its code and the constants that it reaches. What it may count or collect as it runs is left out."""
    seen: set[int] = set()

    def parts(value: Any, depth: int) -> Iterator[Any]:
        if isinstance(value, str | float | re.Pattern):
            yield getattr(value, "pattern", value)
        elif isinstance(value, tuple | frozenset):
            yield from sorted(repr([*parts(item, depth)]) for item in value)
        elif isinstance(value, CodeType):
            yield from (value.co_code, value.co_names, [one for one in value.co_consts if isinstance(one, int)])
            yield from (part for one in value.co_consts for part in parts(one, depth))
        elif isinstance(code := getattr(value, "__code__", None), CodeType) and depth and id(code) not in seen:
            seen.add(id(code))
            reached = [value.__globals__.get(name) for name in _names(code)]
            reached += [cell.cell_contents for cell in value.__closure__ or ()]
            yield from (part for one in (code, value.__defaults__, *reached) for part in parts(one, depth - 1))

    method = getattr(function, "predict_proba", function)
    method = method if hasattr(method, "__code__") else type(method).__call__
    return hashlib.sha256(repr([type(function).__qualname__, *parts(method, 3)]).encode()).hexdigest()


def _names(code: CodeType) -> list[str]:
    return [
        *code.co_names,
        *(name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner)),
    ]
