"""A note as passages that can be read alone. None is parted from its negation, as far as English words tell."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from raysweep.arrays.sentences import HEADING, ITEM, sentence_starts

GRAINS = {"sentence": 6, "clause": 3, "phrase": 9, "word": 0}
"""A note is divided by the first that gives it so many passages."""

_BEFORE = (
    r"no|not|cannot|never|neither|nor|without|w/o|den(?:y|ies|ied|ying)|r/o|rules? out|\w*n['\u2019 ]t|hardly|barely"
)
_BEFORE += r"|(?:neg(?:ative)?|-ve) for|(?:free|absence|lacks?|clear) of|nothing"
_AFTER = r"none|nil|neg(?:atives?)?|-ve|absent|ruled out|excluded|unlikely|free|uninvolved|resolved"
_LEADING = re.compile(rf"(?i)(?<!\w)(?:{_BEFORE})(?!\w)")
_NEGATION = re.compile(rf"(?i)(?<!\w)(?:{_BEFORE}|{_AFTER})(?!\w)")
_DANGLING = re.compile(r"(?i)\b(?:of|for|without|or|nor|denies)\W*$")
_BARE_ANSWER = re.compile(
    rf"(?i)\W*(?:{_BEFORE}|{_AFTER})(?: (?:identified|seen|present|found|noted|detected|reported))?[^\w:]*"
)
_OF_WHAT_CAME_BEFORE = re.compile(r"(?i)\W*(?:not|never|none|absent|neg(?:ative)?(?! for))\b[^:]*$")
_INITIAL = re.compile(r"\b[A-Za-z]\.\s*$")
_STOP, _BLANK_LINE = re.compile(r"[.!?][\"'”\u2019)\]]*\s*$"), re.compile(r"\n\s*\n\s*$")
_SHORT_ANSWER = 5  # words
_CONTRAST = r"but|however|although|though|whereas"
_TURN = re.compile(rf"(?i)\s+(?=(?:{_CONTRAST})\s)")
_CLAUSE = re.compile(r"(?i)(?<=[;,])\s+(?=\S)|\s+(?=(?:which|because|while|yet)\s)")
_JOINING = re.compile(
    r"(?i)a|an|the|and|or|of|in|on|at|to|for|with|by|from|as|that|than|about|into|is|are|was|were|has|have|had|its"
    rf"|this|it|which|because|{_CONTRAST}"
)


@dataclass(frozen=True)
class Passages:
    text: str
    grain: str
    starts: list[int]
    ends: list[int]
    """Without the space between them."""

    @classmethod
    def of(cls, text: str, grain: str | None = None) -> "Passages":
        starts = _whole_statements(text)
        for tried, finer in zip(GRAINS, (_clauses, _phrases, _words, None), strict=True):
            if finer is None or tried == grain or (grain is None and len(starts) >= GRAINS[tried]):
                break
            starts = [start + n for start, end in pairwise([*starts, len(text)]) for n in finer(text[start:end])]
        ends = [start + len(text[start:end].rstrip()) for start, end in pairwise([*starts, len(text)])]
        return cls(text, tried, [len(text) - len(text.lstrip()), *starts[1:]], ends)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def texts(self) -> list[str]:
        return [self.text[start:end] for start, end in zip(self.starts, self.ends, strict=True)]

    @property
    def gaps(self) -> list[str]:
        """Before each passage, and after the last."""
        return [self.text[end:start] for end, start in zip([0, *self.ends], [*self.starts, None], strict=True)]

    def spans(self, chosen: list[int]) -> list[tuple[int, int]]:
        """Merged where they touch."""
        firsts, lasts = (sorted(set(chosen) - {number + step for number in chosen}) for step in (1, -1))
        return [(self.starts[first], self.ends[last]) for first, last in zip(firsts, lasts, strict=True)]


def negates(word: str) -> bool:
    """Alone, or as the first of a pair."""
    return any(_NEGATION.match(f"{word} {second}") for second in ("of", "out"))


def _whole_statements(text: str) -> list[int]:
    sentences, starts, in_negated_list = sentence_starts(text), [0], False
    for previous, start, end in zip(sentences, sentences[1:], [*sentences[2:], len(text)], strict=False):
        before, after = text[previous:start], text[start:end]
        is_item = ITEM.match(after) or (len(after.split()) <= _SHORT_ANSWER and not HEADING.match(after))
        if _BLANK_LINE.search(before) or not is_item:
            in_negated_list = False
        heads_a_list = re.search(r":\s*(?:$|\n)", before) or (ITEM.match(after) and not ITEM.match(before.lstrip()))
        in_negated_list |= bool(is_item and heads_a_list and _NEGATION.search(before.rpartition(":")[0] or before))
        has_words = re.search(r"\w", text[starts[-1] : start]) and re.search(r"\w", after)
        if has_words and not (in_negated_list or _belong_together(before, after)):
            starts.append(start)
    return starts


def _belong_together(before: str, after: str) -> bool:
    last = before.rstrip()[-1:]
    if last == ":" or _BARE_ANSWER.fullmatch(after) or _OF_WHAT_CAME_BEFORE.match(after):
        return True
    if _LEADING.search(before) and (_DANGLING.search(before) or _INITIAL.search(before)):
        return True
    if last == "?":
        return bool(_NEGATION.search(after))
    if _STOP.search(before) or _BLANK_LINE.search(before) or HEADING.match(after):
        return False
    # A line has ended, and its sentence may not have.
    is_answer = last == "," or len(after.split()) <= _SHORT_ANSWER
    return bool((is_answer and _NEGATION.search(after)) or (_LEADING.search(before) and not ITEM.match(after)))


def _clauses(sentence: str) -> Iterator[int]:
    """A negation reaches to the next "but", and one that comes just after that speaks of what came before."""
    turns = [0, *(turn.end() for turn in _TURN.finditer(sentence, len(sentence) - len(sentence.lstrip())))]
    for start, end in pairwise([*turns, len(sentence)]):
        if not _NEGATION.search(sentence[start:end]):
            yield from (start, *(gap.end() for gap in _CLAUSE.finditer(sentence[:end].rstrip(), start + 1)))
        elif not start:
            yield start


def _phrases(clause: str) -> Iterator[int]:
    yield 0
    if not _NEGATION.search(clause):
        for before, word in pairwise(re.finditer(r"\S+", clause)):
            if _JOINING.fullmatch(word[0]) and not _JOINING.fullmatch(before[0]):
                yield word.start()


def _words(phrase: str) -> Iterator[int]:
    yield 0
    if not _NEGATION.search(phrase):
        yield from [word.start() for word in re.finditer(r"\S+", phrase)][1:]
