"""A product's own citations, as it gives them, and the statement and the units that each one names."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from raysweep.arrays.exchanges import without_speakers
from raysweep.data.text.statements import DECORATION, MARKER, Statement, without_references

Span = tuple[int, int]
_FORMS = "a citation must be a number, [start, end] in characters, or a quotation"


class Citation(NamedTuple):
    statement: int
    start: int
    end: int
    """Both are −1 for one that names nothing in the source."""
    units: list[int]


class BadCitations(ValueError):
    """Its message quotes nothing."""


@dataclass(frozen=True)
class Citing:
    source: str
    starts: Sequence[int]
    """Of the source's units."""
    output: str
    statements: Sequence[Statement]
    by: str | None = None
    """What is numbered. Until that is said, a number out of range is taken for a misunderstanding."""
    first: int = 1

    def within_the_output(self) -> list[Citation]:
        """A marker such as [3] is of the statement that it is in or follows; or precedes, if one begins its line."""
        return [
            self._citation(statement, number)
            for statement, marker in self._markers()
            for low, high in re.findall(r"(\d+)(?:\s*[–-]\s*(\d+))?", marker)
            for number in range(int(low), int(high or low) + 1)
        ]

    def _markers(self) -> Iterator[tuple[int, str]]:
        starts, ends = [one.start for one in self.statements], [one.end for one in self.statements]
        for line in re.finditer(r"[^\r\n]+", without_references(self.output)) if starts else ():
            leads = MARKER.match(DECORATION.sub("", line[0], count=1))
            for marker in MARKER.finditer(self.output, *line.span()):
                before, after = bisect_right(starts, marker.start()) - 1, bisect_right(ends, marker.start())
                following = starts[after] if after < len(starts) else len(self.output)
                if not marker.start() < following < marker.end():  # or it is a JSON field's list of numbers
                    yield after if leads and following < line.end() else max(before, 0), marker[1]

    def given(self, cell: Any) -> list[Citation]:
        """A list with an entry for each statement; or by the statements' words or offsets, for only some."""
        try:
            entries = json.loads(cell) if isinstance(cell, str) else cell
        except (ValueError, RecursionError):
            raise BadCitations("expected JSON, such as [[1, 2], [], [4]] for three statements") from None
        return [
            self._citation(number, cited)
            for number, its in self._by_statement(entries)
            for cited in (its if isinstance(its, list | tuple) else [] if its is None else [its])
        ]

    def _by_statement(self, entries: Any) -> Iterator[tuple[int, Any]]:
        if isinstance(entries, dict):
            entries = [{"statement": words, "sources": cited} for words, cited in entries.items()]
        if not isinstance(entries, list | tuple):
            raise BadCitations("expected a list, with an entry for each statement")
        if not all(isinstance(entry, dict) and {"statement", "sources"} <= entry.keys() for entry in entries):
            if len(entries) != len(self.statements):
                raise BadCitations(
                    f"it has {len(entries):,} entries, and the output {len(self.statements):,} statements. If the "
                    'product divides it otherwise, give each as {"statement": its words, "sources": […]}'
                )
            yield from enumerate(entries)
            return
        for entry in entries:
            yield from ((number, entry["sources"]) for number in self._named(entry["statement"]))

    def _named(self, statement: Any) -> list[int]:
        """Words that are a whole statement do not name a longer one that holds them."""
        spans = _spans(self.output, statement)
        met = [n for n, one in enumerate(self.statements) if any(_meet(one[:2], span) for span in spans)]
        whole = [n for n in met if _words(self.output[slice(*self.statements[n][:2])]) == _words(str(statement))]
        if not met or (len(spans) > 1 and not whole):
            raise BadCitations(
                f"a `statement` that it names is {'in several places of' if met else 'not in'} the output"
            )
        return whole or met

    def _citation(self, statement: int, cited: Any) -> Citation:
        if isinstance(cited, str) and re.fullmatch(r"\s*\d{1,9}\s*", cited):
            cited = int(cited)
        if _is_whole(cited):
            spans = self._numbered(int(cited))
        else:
            spans = _spans(self.source, cited) or _spans(without_speakers(self.source), cited)
        units = [(start, start + len(self.source[start:end].rstrip())) for start, end in self._units]
        touched = [number for number, unit in enumerate(units) if any(_meet(unit, span) for span in spans)]
        return Citation(statement, *(spans[0] if spans else (-1, -1)), touched)

    @property
    def _units(self) -> list[Span]:
        return list(pairwise([*self.starts, len(self.source)]))

    def _numbered(self, number: int) -> list[Span]:
        lines = [line.span() for line in re.finditer(r"\S[^\r\n]*", self.source)]
        spans = lines if self.by == "lines" else self._units
        if 0 <= number - self.first < len(spans):
            return [spans[number - self.first]]
        if self.by is None or number < self.first:
            raise BadCitations(
                f"it cites number {number:,}, and the source has {len(spans):,} {self.by or 'units'}, counted from "
                f"{self.first}. Say what the product numbers with `cited_by` (units or lines), and from where with "
                "`cited_from` (0 or 1)"
            )
        return []


def _is_whole(value: Any) -> bool:
    return type(value) is int or (type(value) is float and value.is_integer())


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _meet(first: Span, second: Span) -> bool:
    return max(first[0], second[0]) < min(first[1], second[1])


def _spans(text: str, named: Any) -> list[Span]:
    """A quotation is found whatever its letter case, spaces and punctuation, and wherever it occurs."""
    if isinstance(named, dict):
        named = [named.get("start"), named.get("end")]
    if isinstance(named, str):
        words = r"\W+".join(_words(named))
        return [found.span() for found in re.finditer(rf"(?i)\b{words}\b", text)] if words else []
    if not (isinstance(named, list | tuple) and len(named) == 2 and all(map(_is_whole, named))):
        raise BadCitations(_FORMS)
    if not 0 <= named[0] < named[1] <= len(text):
        raise BadCitations(f"the offsets {named[0]:,} to {named[1]:,} are not within {len(text):,} characters")
    return [(int(named[0]), int(named[1]))]
