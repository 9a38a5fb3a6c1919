"""A user's function from texts to probabilities, or an object with `predict_proba`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import logit

from raysweep._util.arrays import as_float64
from raysweep.models.custom.protocol import ModelError, described
from raysweep.models.on_text.base import Answers, TextModel, key_of

_TEXTS_AT_ONCE = 64
_TOLERANCE, _LEAST = 1e-4, 1e-12

Known = dict[bytes, np.ndarray]
"""Some texts' probabilities, by a hash of each."""


class BlackBox(TextModel):
    def __init__(self, function: Any, outputs: np.ndarray, *, exclusive: bool, is_softmax: bool, known: Known) -> None:
        super().__init__(outputs, exclusive=exclusive)
        self._function, self._is_softmax, self._known = function, is_softmax, known

    def score(self, texts: Sequence[str], token_cap: int) -> Iterator[Answers]:
        known = {n: self._known.get(key_of("whole", text)) for n, text in enumerate(texts)}
        yield {n: self._logits(found) for n, found in known.items() if found is not None}
        for some in _batches([n for n, found in known.items() if found is None]):
            found = probabilities(self._function, [texts[n] for n in some], len(self.outputs))
            if self._is_softmax:
                require_sums_of_one(found)
            yield dict(zip(some, self._logits(found), strict=True))

    def _logits(self, found: np.ndarray) -> np.ndarray:
        found = found.clip(_LEAST, 1 - _LEAST)
        return np.log(found) if self._is_softmax else logit(found)


def whole_scores(function: Any, texts: Sequence[str], columns: int) -> Known:
    """Each distinct text is asked once."""
    batches = _batches(list(dict.fromkeys(texts)))
    pairs = (pair for some in batches for pair in zip(some, probabilities(function, some, columns), strict=True))
    return {key_of("whole", text): found for text, found in pairs}


def _batches(items: list[Any]) -> Iterator[list[Any]]:
    return (items[first : first + _TEXTS_AT_ONCE] for first in range(0, len(items), _TEXTS_AT_ONCE))


def is_black_box(model: Any) -> bool:
    return hasattr(model, "predict_proba") or callable(model)


def output_names(function: Any, text: str) -> tuple[int, list[str]]:
    """How many probabilities it gives a text, and their names if it has any."""
    found = _as_numbers(given := _called(function, [text]), [text], None)
    classes = getattr(getattr(function, "__self__", function), "classes_", ())
    names = [str(name) for name in getattr(given, "columns", classes) if not np.ndim(name)]
    return found.shape[1], names if len(names) == found.shape[1] > 1 else []


def probabilities(function: Any, texts: Sequence[str], columns: int) -> np.ndarray:
    """(texts, columns), checked."""
    return _as_numbers(_called(function, texts), texts, columns)


def _called(function: Any, texts: Sequence[str]) -> Any:
    """The function has seen notes, so no message quotes it."""
    try:
        return getattr(function, "predict_proba", function)(list(texts))
    except Exception as error:
        raise ModelError(f"given a list of texts, it raised {described(error, quote=False)}") from None


def _as_numbers(given: Any, texts: Sequence[str], columns: int | None) -> np.ndarray:
    wanted = f"({len(texts)},) or ({len(texts)}, classes)" if columns is None else f"({len(texts)}, {columns})"
    try:
        found = np.array([*map(as_float64, given)]) if isinstance(given, list) else as_float64(given)
    except (TypeError, ValueError):
        raise ModelError(
            f"it must give numbers shaped {wanted}, and gave a {type(given).__name__} of something else"
        ) from None
    if isinstance(given, list) and found.shape[1:] == (len(texts), 2):  # scikit-learn's, for several labels
        found = found[..., 1].T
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
