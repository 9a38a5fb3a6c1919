"""A source's units: in a dialogue, each question with its replies, and in a note its sentences.

A reply such as "No." means nothing without its question, so the two are removed together.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from raysweep.arrays.sentences import sentence_starts

_TIME = r"(?:[\[(]?\d{1,2}:\d\d[\d:.]*[\])]? *)?"
_TURN = re.compile(
    rf"(?m)(?:^|(?<=\r))[ \t]*{_TIME}(?:[\[<]([^\W\d][\w .]{{0,30}})[\]>]|([^\W\d][\w .]{{0,30}}) *{_TIME}:)"
)
_CLINICIAN = re.compile(r"doctor|dr\b|physician|clinician|provider|nurse")
_ROLES = re.compile(rf"{_CLINICIAN.pattern}|patient|speaker|guest")
_LONGEST, _LEAST = 600, 150  # characters of an exchange, and of a part of a longer one


class _Turn(NamedTuple):
    start: int
    speaker: str
    asks: bool


def unit_starts(text: str) -> list[int]:
    if not (turns := _turns(text)):
        return _sentences_with_replies(text)
    asked = Counter(turn.speaker for turn in turns if turn.asks)
    speakers = dict.fromkeys(turn.speaker for turn in turns)
    leader = max(speakers, key=lambda speaker: (bool(_CLINICIAN.match(speaker)), asked[speaker]))
    starts = [0]
    for before, turn in pairwise(turns):
        is_reply = before.asks and before.speaker != turn.speaker
        if turn.speaker == leader and (turn.asks or not is_reply):
            starts.append(turn.start)
    return [start for begin, end in pairwise([*starts, len(text)]) for start in _shortened(text, begin, end)]


def without_speakers(text: str) -> str:
    """All else keeps its place."""
    return _TURN.sub(lambda tag: " " * len(tag[0]), text) if _turns(text) else text


def _turns(text: str) -> list[_Turn]:
    """There are none in a note, whose headings look like speakers and do not come round again."""
    tags = list(_TURN.finditer(text))
    speakers = [(tag[1] or tag[2]).strip().casefold() for tag in tags]
    if len(set(speakers)) < 2 or (len(tags) < 2 * len(set(speakers)) and not all(map(_ROLES.match, speakers))):
        return []
    ends = [*(tag.start() for tag in tags[1:]), len(text)]
    return [
        _Turn(tag.start(), speaker, "?" in text[tag.end() : end])
        for tag, speaker, end in zip(tags, speakers, ends, strict=True)
    ]


def _sentences_with_replies(text: str) -> list[int]:
    starts = sentence_starts(text)
    return [0, *(start for before, start in pairwise(starts) if not text[before:start].rstrip().endswith("?"))]


def _shortened(text: str, begin: int, end: int) -> Iterator[int]:
    """Or all that a long speech says would have one source."""
    yield (last := begin)
    for start in _sentences_with_replies(text[begin:end]) if end - begin > _LONGEST else ():
        if begin + start - last >= _LEAST and end - begin - start >= _LEAST:
            yield (last := begin + start)
