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

_NUMBER = r"[\[(#]?\d{1,4}[\])]?"
_LIST = rf"{_NUMBER}(?:(?:[ ,;&–-]|and|to)+{_NUMBER})*"
# A number in prose, such as an age or a dose, is no citation.
_MARKED = re.compile(rf"\[{_LIST}\]|\b(?:sentences?|numbers?|lines?)(?: are| is|:)? {_LIST}", re.IGNORECASE)
_BARE = re.compile(rf"(?:[\w ]{{1,30}}[:.] ?|I relied (?:most )?on )?({_LIST})\W*(?:\(\D*\)\W*)?", re.IGNORECASE)
_ITEM_MARK = re.compile(r"^(?:[-•]|\d{1,2}[.)]) +(?=\S)")
_LEAST_QUOTED = 5  # words, unless the sentence has fewer


def numbered(sentences: Sequence[str]) -> str:
    return "\n".join(f"[{number}] {' '.join(one.split())}" for number, one in enumerate(sentences, start=1))


def cited_scores(reply: str, sentences: Sequence[str]) -> np.ndarray:
    """1 for the first sentence that is cited by number or quoted, ½ for the second, and so on; 0 for the rest."""
    cited = [number - 1 for listed in _lists(reply) for number in _numbers(listed, len(sentences))]
    scores = np.zeros(len(sentences))
    for rank, number in enumerate(dict.fromkeys(cited or _quoted(reply, sentences)), start=1):
        scores[number] = 1 / rank
    return scores


def _lists(reply: str) -> Iterator[str]:
    """A line's own number in a ranked list is no citation."""
    for line in (_ITEM_MARK.sub("", re.sub(r"[*_`]", "", line).strip()) for line in reply.splitlines()):
        yield from [bare[1]] if (bare := _BARE.fullmatch(line)) else _MARKED.findall(line)


def _numbers(listed: str, most: int) -> Iterator[int]:
    for first, last in re.findall(r"(\d+)(?:\]? *(?:[–-]|to) *\[?(\d+))?", listed):
        stop = int(last) if last and int(first) < int(last) <= most else int(first)
        yield from (number for number in range(int(first), stop + 1) if 0 < number <= most)


def _quoted(reply: str, sentences: Sequence[str]) -> list[int]:
    """Those that it quotes from their start, in the order of the reply. A reply may be cut off."""
    said, places = f" {_words(reply)} ", {}
    for number, words in enumerate(_words(sentence).split() for sentence in sentences):
        if len(words) > 1 and (place := said.find(f" {' '.join(words[:_LEAST_QUOTED])} ")) >= 0:
            places[number] = place
    return sorted(places, key=places.__getitem__)


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))
