"""Places in a text that were counted in another way than Python counts them."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np

Span = tuple[str, int, int]
"""A text, and a start and an end in it."""

# How many places each character takes. A tool that counts CRLF once has not counted its CR.
_COUNTINGS: dict[str, Callable[[str], Iterable[int]]] = {
    "with CRLF as one character": lambda text: (text[n : n + 2] != "\r\n" for n in range(len(text))),
    "in UTF-16, as JavaScript does": lambda text: (1 + (character > "\uffff") for character in text),
    "in bytes": lambda text: (len(character.encode(errors="replace")) for character in text),
}
_INSIDE_A_WORD = re.compile(r"[^\W\d_\u0e00-\uffff]{2}")  # scripts with no spaces come after these


def recounted(text: str, start: int, end: int) -> Iterator[tuple[str, int, int]]:
    """For each other way of counting, where a span that was counted so lies in Python's."""
    for way, ends in _ends(text).items():
        yield way, int(np.searchsorted(ends, start, "right")), int(np.searchsorted(ends, end, "left")) + 1


@lru_cache(maxsize=1)
def _ends(text: str) -> dict[str, np.ndarray]:
    if "\r\n" not in text and text.isascii():
        return {}
    return {way: np.fromiter(widths(text), int, len(text)).cumsum() for way, widths in _COUNTINGS.items()}


def cuts_a_word(text: str, start: int, end: int) -> bool:
    return any(place > 0 and _INSIDE_A_WORD.match(text, place - 1) for place in (start, end))


def miscounted(spans: Sequence[Span]) -> tuple[str, list[bool]] | None:
    """A way of counting under which fewer spans cut a word, if there is one, and the spans that it mends."""
    cut = np.array([cuts_a_word(*span) for span in spans], bool)
    if not cut.any():
        return None
    otherwise = {way: cut.copy() for way in _COUNTINGS}
    for number, (text, start, end) in enumerate(spans):
        for way, first, last in recounted(text, start, end):
            otherwise[way][number] = cuts_a_word(text, first, last)
    way = min(otherwise, key=lambda way: otherwise[way].sum())
    # Right spans that divide words, as pieces do, are mended by chance about as often as they are spoilt.
    mended, spoilt = cut & ~otherwise[way], ~cut & otherwise[way]
    return (way, mended.tolist()) if mended.sum() > 2 * spoilt.sum() else None
