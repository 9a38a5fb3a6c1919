"""Asking a model which sentences it relied on, and reading its reply."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

ANSWER = "{answer}"
REQUEST = (
    "The answer is: {answer}. Which of the numbered sentences did you rely on for that answer? Reply with their "
    "numbers only, the most important first."
)
REPLY_TOKENS = 32

_NUMBERS = r"\[?\d{1,4}\]?(?:(?:\.?\s|[,;&–-]|and|to)+\[?\d{1,4}\]?)*"
# A number in prose, such as an age or a dose, is no citation.
_CITATION = re.compile(rf"\[{_NUMBERS}\]|\b(?:sentences?|numbers?|lines?)(?: are| is|:)? {_NUMBERS}", re.IGNORECASE)
_ONLY_NUMBERS = re.compile(rf"\W*(?:[\w ]{{1,30}}:\W*)?({_NUMBERS})[^\w\n]*(?:\n\s*[^\d\s].*|\s*)", re.DOTALL)
_LEAST_QUOTED = 5  # words, unless the sentence has fewer


def numbered(sentences: Sequence[str]) -> str:
    return "\n".join(f"[{number}] {' '.join(one.split())}" for number, one in enumerate(sentences, start=1))


def cited_scores(reply: str, sentences: Sequence[str]) -> np.ndarray:
    """1 for the first sentence that is cited by number or quoted, ½ for the second, and so on; 0 for the rest."""
    lists = [alone[1]] if (alone := _ONLY_NUMBERS.fullmatch(reply)) else _CITATION.findall(reply)
    cited = [number - 1 for listed in lists for number in _numbers(listed) if 0 < number <= len(sentences)]
    scores = np.zeros(len(sentences))
    for rank, number in enumerate(dict.fromkeys(cited or _quoted(reply, sentences)), start=1):
        scores[number] = 1 / rank
    return scores


def _numbers(listed: str) -> Iterator[int]:
    for first, last in re.findall(r"(\d+)(?:\]?\s*(?:[–-]|to)\s*\[?(\d+))?", listed):
        yield from range(int(first), max(int(first), int(last or 0)) + 1)


def _quoted(reply: str, sentences: Sequence[str]) -> list[int]:
    """Those that it quotes from their start, in the order of the reply. A reply may be cut off."""
    said, places = f" {_words(reply)} ", {}
    for number, words in enumerate(_words(sentence).split() for sentence in sentences):
        if len(words) > 1 and (place := said.find(f" {' '.join(words[:_LEAST_QUOTED])} ")) >= 0:
            places[number] = place
    return sorted(places, key=places.__getitem__)


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))
