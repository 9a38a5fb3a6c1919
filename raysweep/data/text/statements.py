"""A generated text as statements: its sentences, the items of its lists, or the fields of a JSON object."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from raysweep.arrays.sentences import sentence_starts

MARKER = re.compile(r"\[\^?(\d{1,4}(?:\s*[,;–-]\s*\d{1,4})*)\]")
"""A citation within the text, such as [3] or [2, 5-7]."""
_DECORATION = re.compile(r"^(?:\s|[-*•#>–—·▪◦●+]+\s|[•▪◦●]|\(?\d{1,2}[.)]\s)*")
_FENCED = re.compile(r"(?s)\s*(?:```\w*\s*)?([\[{].*[\]}])\s*(?:```\s*)?")
_JSON_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*")(\s*:)?|[\[\]{}]|[\w.+-]+')
# Any other line may make a claim, as "Diabetes:" or "PENICILLIN" does.
_SECTION_WORDS = """
allergies and assessment cc chief complaint course current diagnoses diagnosis discharge exam examination family
findings history hospital hpi illness impression instructions labs medical medications note objective of past physical
plan pmh present procedures results review ros signs social subjective summary surgical systems vital vitals
"""
_OF_A_HEADING = frozenset(_SECTION_WORDS.split())


class Statement(NamedTuple):
    start: int
    end: int
    text: str
    """As it is scored: without a list's mark or a citation's, and after its key if it is a field."""


def statements_in(output: str) -> list[Statement]:
    return list(_fields(output, *whole.span(1)) if (whole := _as_json(output)) else _sentences(output))


def _as_json(output: str) -> re.Match[str] | None:
    whole = _FENCED.fullmatch(output)
    try:
        return whole if whole and json.loads(whole[1], strict=False) else None
    except (ValueError, RecursionError):
        return None


def _sentences(output: str) -> Iterator[Statement]:
    plain = MARKER.sub(lambda marker: " " * len(marker[0]), output)
    headings = [line.span() for line in re.finditer(r"[^\r\n]+", plain) if _is_heading(line[0])]
    for start, end in headings:
        plain = plain[:start] + "\n" * (end - start) + plain[end:]
    for start, end in pairwise([*sentence_starts(plain), len(plain)]):
        end = start + len(plain[start:end].rstrip())
        start = end - len(_DECORATION.sub("", plain[start:end], count=1))
        if re.search(r"\w", text := plain[start:end]):
            yield Statement(start, end, re.sub(r" (?=[.,;]$)", "", " ".join(text.replace("**", "").split())))


def _is_heading(line: str) -> bool:
    """In a list, such as a plan's, "Review" and "Discharge" are statements."""
    bare = _DECORATION.sub("", line := line.strip(), count=1)
    words, is_item = re.findall(r"\w+", bare.lower()), bare != line and line[0] != "#"
    ends_as_one = bare.endswith((":", "**")) if is_item else not bare.endswith(".")
    return bool(words) and _OF_A_HEADING.issuperset(words) and ends_as_one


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
        else:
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
    for start, end, text in _sentences(plain):
        value = json.loads(f'"{text}"', strict=False).encode(errors="replace").decode()
        yield token.start() + 1 + start, token.start() + 1 + end, value
