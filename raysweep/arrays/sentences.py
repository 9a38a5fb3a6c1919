"""Clinical text as sentences, or as words. Each keeps the space that follows it, so together they are the text."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

REVISIONS = {"sentences": 2, "words": 1}
_LONGEST = 600
"""A longer sentence is divided at its line ends, or else wherever it can be."""
_SHORT_LINE = 45  # a line that ends before this was not wrapped
_UNSPACED_ENDS = "。！？"  # noqa: RUF001
_GAP = re.compile(rf"\s+|(?<=[{_UNSPACED_ENDS}])(?=\w)")
_STOP = re.compile(rf"[.!?…{_UNSPACED_ENDS}][\"'”’)\]]*$")  # noqa: RUF001
_BULLETS = r"\-*•#>–—·▪◦●■□►‣+−\uf0b7\uf0a7"
_MARKER = r"(?:[" + _BULLETS + r"]+|\(?(?:\d{1,2}|[a-zA-Z]|[ivx]{1,4})[.)]|#\d+[.)]?)"
ITEM = re.compile(rf"{_MARKER}\s|[{_BULLETS}]+[^\s{_BULLETS}]|\(?\d{{1,2}}(?:\)|\.(?=[A-Za-z]))")
HEADING = re.compile(r"[A-Z][\w/&'()-]*(?: [\w/&'()-]+){0,4}:(?:\s|$)")
_WORD = re.compile(r"[(\[\"']*(\S*?)\.?$")
_NEVER_LAST = re.compile(r"[Dd]r[as]?|DR|[Mm]rs?|Ms|Sra?|St|[Vv]s|(?i:prof|e\.g|i\.e|cf|approx|fig|s/p|h/o|r/o)")
_BEFORE_A_NUMBER = re.compile(r"nos?|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|ref|wt|ht|temp", re.IGNORECASE)
_SOMETIMES_LAST = re.compile(
    r"(?:[a-z]\.)*[a-z]|\d*(?:mg|mcg|ml|cc|cm|mm|kg|hrs?|min|wks?|yrs?)|pts?|tabs?|caps?|inj|etc|spp?|al|hx|dx|sx|tx|rt|lt",
    re.IGNORECASE,
)


def sentence_starts(text: str) -> list[int]:
    starts, first, last_gap, line = [0], len(text) - len(text.lstrip()), 0, 0
    for gap in _GAP.finditer(text.rstrip(), first):
        word, ends_line = text[max(last_gap, first) : gap.start()], "\n" in gap[0] or "\r" in gap[0]
        so_far = text[max(starts[-1], first, gap.start() - 60) : gap.start()]
        following = text[gap.end() : gap.end() + 60]
        if not re.fullmatch(_MARKER, so_far) and (
            _ends_sentence(word, so_far, following)
            or (ends_line and _ends_unit(gap, so_far, following, gap.start() - line))
        ):
            starts.append(gap.end())
        last_gap, line = gap.end(), gap.end() if ends_line else line
    return [start for begin, end in pairwise([*starts, len(text)]) for start in _shortened(text, begin, end)]


def _word_starts(text: str) -> list[int]:
    return [0, *(word.start() for word in list(re.finditer(r"\S+", text))[1:])]


UNITS: dict[str, Callable[[str], list[int]]] = {
    "notes": lambda _: [0],
    "sentences": sentence_starts,
    "words": _word_starts,
}


def joined(units: Iterable[str]) -> str:
    """A note's last unit may have no space after it, and gets one if erasure puts it before another."""
    *earlier, last = units
    return "".join(unit if unit[-1].isspace() or unit[-1] in _UNSPACED_ENDS else f"{unit} " for unit in earlier) + last


def _ends_sentence(word: str, so_far: str, following: str) -> bool:
    if not _STOP.search(word):
        return False
    if not word.endswith(".") or not (stem := _WORD.fullmatch(word[-30:])):
        return True
    if _NEVER_LAST.fullmatch(stem[1]) or (_BEFORE_A_NUMBER.fullmatch(stem[1]) and following[0].isdigit()):
        return False
    # An initial after a title, or a list's number after its heading.
    if re.search(r"(?:\b(?:Drs?|Mrs?|Ms|Prof)\.? (?:[A-Z]\. ?)+|: 1\.)$", so_far):
        return False
    return following[0].isupper() or bool(ITEM.match(following)) or not _SOMETIMES_LAST.fullmatch(stem[1])


def _ends_unit(gap: re.Match[str], so_far: str, following: str, line_length: int) -> bool:
    """At the end of a line, which may only have been wrapped."""
    if len((gap[0] + " ").splitlines()) > 2 or ITEM.match(following) or HEADING.match(following):
        return True
    goes_on = following[0].islower() or re.search(r"(?:,|\b(?:Drs?|Mrs?)\.)$", so_far)
    return line_length < _SHORT_LINE and not goes_on


def _shortened(text: str, begin: int, end: int) -> Iterator[int]:
    yield begin
    while end - begin > _LONGEST:
        for pattern in (r"[\r\n]\s*(?=\S)", r"[;,]\s+(?=\S)", r"\s(?=\S)"):
            if gaps := list(re.compile(pattern).finditer(text, begin + _LONGEST // 4, begin + _LONGEST)):
                yield (begin := gaps[-1].end())
                break
        else:
            if not (gap := re.compile(r"\s(?=\S)").search(text, begin + _LONGEST, end)):
                return
            yield (begin := gap.end())
