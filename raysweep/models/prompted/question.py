"""A note and a question as token ids, each answer's spellings, and asking which sentences a model relied on."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import pairwise, permutations
from typing import Any, NamedTuple

import numpy as np

from raysweep.models.pretrained.tokenisers import special_ids

PLACE = "{text}"
ANSWER = "{answer}"
REQUEST = (
    "The answer is: {answer}. Which of the numbered sentences did you rely on for that answer? Reply with their "
    "numbers only, the most important first."
)
REPLY_TOKENS = 32

_MARK = "\U0010ffff"  # a noncharacter, which no template holds
_TODAY = datetime(2025, 1, 1)  # for a template that writes the date, or a score would change each day

_NUMBER = r"[\[(#]?\d{1,4}[\])]?"
_LIST = rf"{_NUMBER}(?:(?:[ ,;&–-]|and|to)+{_NUMBER})*"
# A number in prose, such as an age or a dose, is no citation.
_MARKED = re.compile(rf"\[{_LIST}\]|\b(?:sentences?|numbers?|lines?)(?: are| is|:)? {_LIST}", re.IGNORECASE)
_BARE = re.compile(rf"(?:[\w ]{{1,30}}[:.] ?|I relied (?:most )?on )?({_LIST})\W*(?:\(\D*\)\W*)?", re.IGNORECASE)
_ITEM_MARK = re.compile(r"^(?:[-•]|\d{1,2}[.)]) +(?=\S)")
_LEAST_QUOTED = 5  # words, unless the sentence has fewer


Spelt = tuple[int, ...]


class Prompt(NamedTuple):
    ids: np.ndarray
    places: np.ndarray
    """For each token, the place in the note of its last character, or −1 for the question's and the template's."""
    kept: int
    """How many of the note's characters there was room for."""


@dataclass(frozen=True)
class Question:
    tokeniser: Any
    before: str
    after: str
    opening: Spelt
    closing: Spelt
    room: int
    """For all of a prompt's tokens."""
    trims: tuple[bool, bool] = False, False
    """Whether a chat template takes the spaces from the note's start, and from its end."""

    @classmethod
    def of(cls, tokeniser: Any, prompt: str, *, chat: bool, room: int) -> "Question":
        if not chat:
            before, after = prompt.split(PLACE)
            return cls(tokeniser, before, after, *special_ids(tokeniser), room)
        whole, spaced = (in_template(tokeniser, prompt.replace(PLACE, note)) for note in (_MARK, f"\t{_MARK}\t"))
        before, after = whole.split(_MARK)
        trims = f"\t{_MARK}" not in spaced, f"{_MARK}\t" not in spaced
        return cls(tokeniser, before, after, (), (), room, trims)  # the template writes its own special tokens

    @cached_property
    def _commands(self) -> re.Pattern[str]:
        added = (token for token in self.tokeniser.get_added_vocab() if len(token.strip()) > 1 and not token.isalnum())
        return re.compile("|".join(map(re.escape, sorted(added, key=len, reverse=True))) or "(?!)")

    def as_read(self, note: str) -> str:
        """As much as there is room for, without the special tokens that it spells, which `about` keeps as text."""
        note = self._commands.sub("", note)
        return note[: self.about(note).kept]

    def about(self, note: str) -> Prompt:
        """A note that is too long loses its end."""
        while True:
            ids, places = self._tokens(note)
            if (excess := len(ids) - self.room) <= 0 or not note:
                return Prompt(ids, places, len(note))
            in_note = places[places >= 0]
            note = note[: min(in_note[-excess - 1] + 1, len(note) - 1) if excess < len(in_note) else 0]

    def _tokens(self, note: str) -> tuple[np.ndarray, np.ndarray]:
        """Where the note spells a special token it is tokenised in two, so that it stays text."""
        note = note.rstrip() if self.trims[1] else note
        skipped = len(note) - len(note := note.lstrip() if self.trims[0] else note)
        whole, start = self.before + note + self.after, len(self.before)
        cuts = [0, *(start + match.start() + 1 for match in self._commands.finditer(note)), len(whole)]
        options = {"add_special_tokens": False, "return_offsets_mapping": True, "truncation": False, "verbose": False}
        parts = self.tokeniser([whole[first:last] for first, last in pairwise(cuts)], **options)
        ids = [*self.opening, *(token for part in parts["input_ids"] for token in part), *self.closing]
        ends = [cut + end for cut, spans in zip(cuts, parts["offset_mapping"], strict=False) for _, end in spans]
        places = np.pad(np.array(ends, int) - 1 - start, (len(self.opening), len(self.closing)), constant_values=-1)
        return np.array(ids), np.where((places >= 0) & (places < len(note)), places + skipped, -1)


def in_template(tokeniser: Any, prompt: str) -> str:
    options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
    return tokeniser.apply_chat_template([{"role": "user", "content": prompt}], strftime_now=_TODAY.strftime, **options)


def spellings(tokeniser: Any, answers: Sequence[str]) -> list[list[Spelt]]:
    """Each answer as given, in lower case and with a capital, with and without a space before it.

    Raises ValueError if the tokeniser cannot tell two answers apart.
    """
    by_answer = []
    for answer in map(str.strip, answers):
        cases = (answer, answer.lower(), answer[:1].upper() + answer[1:])
        spelt = {
            tuple(tokeniser(lead + case, add_special_tokens=False)["input_ids"]) for case in cases for lead in ("", " ")
        }
        if not (known := {ids for ids in spelt if ids and tokeniser.unk_token_id not in ids}):
            raise ValueError(f"its tokeniser cannot spell the answer '{answer}'")
        # What another spelling begins is counted in that one already.
        by_answer.append(sorted(ids for ids in known if not any(_begins(ids, other) for other in known - {ids})))
    for (first, its), (second, others) in permutations(zip(answers, by_answer, strict=True), 2):
        if any(_begins(other, ids) for ids in its for other in others):
            raise ValueError(
                f"its tokeniser cannot tell the answers '{first}' and '{second}' apart, as one is spelt as the other "
                "is, or as it begins"
            )
    return by_answer


def _begins(ids: Spelt, start: Spelt) -> bool:
    return ids[: len(start)] == start


def numbered(sentences: Sequence[str]) -> str:
    return "\n".join(f"[{number}] {' '.join(text.split())}" for number, text in enumerate(sentences, start=1))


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
