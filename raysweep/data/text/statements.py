"""A generated text as statements: its sentences, the items of its lists, or the fields of a JSON object."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from raysweep.arrays.sentences import sentence_starts

# After a value, "[3-5]" is its normal range.
MARKER = re.compile(r"(?!(?<=\d )\[\d+[–-]\d+\])\[\^?(\d{1,3}(?:\s*[,;–-]\s*\d{1,3})*)\]")
"""A citation within the text, such as [3] or [2, 5-7]."""
DECORATION = re.compile(r"^(?:\s|[-*•#–—·▪◦●]+\s|[•▪◦●]|\(?\d{1,2}[.)]\s)*")
_REFERENCES = re.compile(r"(?im)^[\s#*]*(?:sources|references|citations)[\s:*]*^[ \t*-]*\[")
_JSON = re.compile(r"(?s)\A\s*([\[{].*[\]}])\s*\Z|```\w*\s*([\[{].*?[\]}])\s*```")
_JSON_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*")(\s*:)?|[\[\]{}]|[\w.+-]+')
_CITING_KEYS = {"sources", "references", "citations"}
# Models do not wrap their lines, but an export may have.
_LINE = re.compile(r"(?:[^\r\n]{45,}(?<![\]:.\s])[ \t]*\r?\n(?=[a-z]))*[^\r\n]+")
_TABLE_RULE = re.compile(r"\s*\|?(?: *:?-{3,}:? *\|)+")
# Any other line may make a claim, as "PENICILLIN" does.
_SECTION_WORDS = """
abdomen allergies and assessment cardiovascular cc chief complaint constitutional course current diagnoses diagnosis
discharge exam examination extremities family findings gastrointestinal general genitourinary heent history hospital hpi
illness impression instructions labs medical medications msk musculoskeletal neck neurologic neurological note objective
of past physical plan pmh present procedures psychiatric respiratory results review reviewed ros signs skin soap social
subjective summary surgical systems vital vitals
"""
_OF_A_HEADING = frozenset(_SECTION_WORDS.split())
_FRAGMENT = 2  # words, which say too little without their heading


class Statement(NamedTuple):
    start: int
    end: int
    text: str
    """As it is scored: without a list's mark or a citation's, and after its key or a heading that it needs."""


def statements_in(output: str) -> list[Statement]:
    statements, done, output = list[Statement](), 0, without_references(output)
    for block in filter(_is_json, _JSON.finditer(output)):
        statements += [
            *_sentences(output[done : block.start()], done),
            *_fields(output, *block.span(block.lastindex or 0)),
        ]
        done = block.end()
    return [*statements, *_sentences(output[done:], done)]


def without_references(output: str) -> str:
    """A list of sources at its end states nothing."""
    return _REFERENCES.split(output, maxsplit=1)[0]


def _is_json(block: re.Match[str]) -> bool:
    try:
        return bool(json.loads(block[1] or block[2], strict=False))
    except (ValueError, RecursionError):
        return False


def _sentences(output: str, offset: int) -> Iterator[Statement]:
    """A heading that may make a claim, as "Diabetes:" does, goes with the first statement under it."""
    heading, is_owed = "", False
    for line in _LINE.finditer(output):
        plain = MARKER.sub(lambda marker: " " * len(marker[0]), line[0])
        if _TABLE_RULE.match(output, line.end()) or plain.lstrip().startswith("```"):
            continue
        if _is_heading(line[0]):
            heading = _spelt(DECORATION.sub("", plain, count=1)).rstrip(":")
            is_owed = not _is_a_section(heading)
            continue
        marked = {mark.end() for mark in re.finditer(r"[.!?](?:\s*\[[\d^][^\]]*\])+\s+(?=\S)", line[0])}
        for start, end in pairwise(sorted({*sentence_starts(plain), *marked, len(plain)})):
            end = start + len(plain[start:end].rstrip())
            start = end - len(DECORATION.sub("", plain[start:end], count=1))
            if words := re.findall(r"\w+", text := _spelt(plain[start:end])):
                needs_it = heading and (is_owed or (len(words) <= _FRAGMENT and ":" not in text))
                place, is_owed = offset + line.start(), False
                yield Statement(place + start, place + end, f"{heading}: {text}" if needs_it else text)


def _spelt(text: str) -> str:
    return re.sub(r" (?=[.,;]$)", "", " ".join(text.replace("**", "").split()))


def _is_a_section(text: str) -> bool:
    return _OF_A_HEADING.issuperset(re.findall(r"\w+", text.lower()) or [""])


def _is_heading(line: str) -> bool:
    """In a list, such as a plan's, "Review" and "Discharge" are statements."""
    bare = DECORATION.sub("", line := line.strip(), count=1)
    if re.match(r"#+\s", line) or (bare.rstrip("* ").endswith(":") and len(sentence_starts(bare)) == 1):
        return True
    return _is_a_section(bare) and (bare.endswith("**") or (bare == line and not bare.endswith(".")))


def _fields(output: str, start: int, end: int) -> Iterator[Statement]:
    """A value of several sentences is as many statements."""
    keys = [""]  # for each open bracket, the latest within it
    for token in _JSON_TOKEN.finditer(output, start, end):
        if token[0] in "[{":
            keys.append("")
        elif token[0] in "]}":
            keys.pop()
        elif token[2]:
            keys[-1] = json.loads(token[1], strict=False).replace("_", " ")
        elif _CITING_KEYS.isdisjoint(map(str.lower, keys)):
            name = " ".join(filter(None, keys))
            for first, last, value in _values(token):
                yield Statement(first, last, f"{name}: {value}" if name else value)


def _values(token: re.Match[str]) -> Iterator[tuple[int, int, str]]:
    if not token[1]:
        yield *token.span(), token[0]
        return
    # Each escape gives way to two characters, so that places stay as they are.
    plain = re.sub(
        r"\\(.)", lambda escape: {"n": " \n", "r": "  ", "t": "  "}.get(escape[1], escape[0]), token[1][1:-1]
    )
    whole = [(token.start() + 1, token.end() - 1, plain)] if re.search(r"\w", plain) else []
    for start, end, text in list(_sentences(plain, token.start() + 1)) or whole:
        yield start, end, json.loads(f'"{text}"', strict=False).encode(errors="replace").decode()
