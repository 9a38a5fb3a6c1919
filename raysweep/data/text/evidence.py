"""Character spans that mark the true evidence for a label, however their places were counted."""

import ast
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep._util.wording import plain_name
from raysweep.data.tables.cells import is_unknown
from raysweep.data.tables.table import Table
from raysweep.data.text.cohort import note_offsets

Span = tuple[str, int, int]
"""A text, and a start and an end in it."""

# How many places each character takes. A tool that counts CRLF once has not counted its CR.
_COUNTINGS: dict[str, Callable[[str], Iterable[int]]] = {
    "with CRLF as one character": lambda text: (text[n : n + 2] != "\r\n" for n in range(len(text))),
    "in UTF-16, as JavaScript does": lambda text: (1 + (character > "\uffff") for character in text),
    "in bytes": lambda text: (len(character.encode(errors="replace")) for character in text),
}
_INSIDE_A_WORD = re.compile(r"[^\W\d_\u0e00-\uffff]{2}")  # scripts with no spaces come after these
Spans = dict[str, list[list[int]]]
"""[start, end) pairs, by the label that they are evidence for."""

_SPAN = r"(\d{1,9})\s*[-–:]\s*(\d{1,9})"
_EXPECTED = "spans must read like 10-24; 31-40, or [[10, 24], [31, 40]], or as Label Studio exports them"


def read_spans(
    table: Table, column: str, text: str, labels: Sequence[str], classes: pd.Series | None = None
) -> pd.Series:
    """The spans of each row that has any, checked against that row's text. `classes` has each row's, if exclusive."""
    cells, texts, spans, faults, verified = table.text(column), table.text(text), {}, {}, set()
    for place, cell in cells[~is_unknown(cells)].items():
        try:
            given = _parsed(cell.strip())
            if isinstance(given, list) and given and all(isinstance(region, dict) for region in given):
                given = _from_label_studio(given, texts[place], labels, None if classes is None else classes[place])
                verified.add(place)
            given = given if classes is None or isinstance(given, dict) else {classes[place]: given}
            spans[place] = _checked(given, labels, len(texts[place]))
        except ValueError as fault:
            faults[place] = str(fault)
    for cause in faults.values():
        table.refuse(cells.index.map(faults.get) == cause, column, cause)
    marked = [
        (place, *pair) for place in spans if place not in verified for pairs in spans[place].values() for pair in pairs
    ]
    _require_whole_words(table, column, [place for place, *_ in marked], [(texts[at], *pair) for at, *pair in marked])
    return pd.Series(spans, dtype=object)


def evidence_in_examples(notes: pd.DataFrame, spans: pd.Series, labels: Sequence[str]) -> pd.DataFrame:
    """Move the spans of each note, indexed as `notes` is, to their places in its example's text."""
    offsets, examples = note_offsets(notes).to_dict(), notes["example"].to_dict()
    rows = [
        (examples[note], number, offsets[note] + start, offsets[note] + end)
        for note, by_label in spans.items()
        for number, label in enumerate(labels)
        for start, end in by_label.get(label, ())
    ]
    return pd.DataFrame(rows, columns=["example", "label", "start", "end"], dtype=int)


def spans_in_tokens(spans: pa.Table, tokens: pa.Table) -> np.ndarray:
    """The columns of `spans`, with `start` and `end` as the first token that it touches and one past the last."""
    moved = spans.to_pandas()
    for document, marked in moved.groupby("document"):
        starts, ends = (tokens[name][document].values.to_numpy() for name in ("starts", "ends"))
        first = np.searchsorted(ends, marked["start"], "right")
        stop = np.searchsorted(np.maximum.accumulate(starts), marked["end"], "left")
        moved.loc[marked.index, ["start", "end"]] = np.column_stack(
            [first, np.where(marked["start"] < marked["end"], stop, first)]
        )
    return moved.to_numpy()


def _parsed(cell: str) -> Any:
    if re.fullmatch(rf"{_SPAN}([\s,;]+{_SPAN})*[,;]?", cell):
        return [[int(start), int(end)] for start, end in re.findall(_SPAN, cell)]
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    try:
        return ast.literal_eval(cell)  # as pandas saves it
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise ValueError(_EXPECTED) from None


def _checked(given: Any, labels: Sequence[str], characters: int) -> Spans:
    if isinstance(given, list | tuple) and given and len(labels) > 1:
        raise ValueError('with several labels, spans must be given by label, as in {"LABEL": [[10, 24]]}')
    known, spans = {plain_name(label): label for label in labels}, Spans()
    for name, written in (given if isinstance(given, dict) else {labels[0]: given}).items():
        if (label := known.get(plain_name(str(name)))) is None:
            raise ValueError("spans are given for a name that is not among the task's `labels`")
        pairs = _pairs([] if written is None else written)
        if any(start >= end for start, end in pairs):
            raise ValueError("a span must start before it ends")
        if any(start < 0 or end > characters for start, end in pairs):
            raise ValueError("a span lies outside its text (characters count from 0, and a span stops before its end)")
        spans[label] = spans.get(label, []) + pairs
    return spans


def _pairs(written: Any) -> list[list[int]]:
    """A table's readers may have turned the numbers into text."""
    if isinstance(written, list | tuple) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 and all(re.fullmatch(r"-?\d{1,9}", str(n)) for n in pair)
        for pair in written
    ):
        return [[int(start), int(end)] for start, end in written]
    raise ValueError(_EXPECTED)


def _from_label_studio(regions: list[dict[str, Any]], text: str, labels: Sequence[str], its_class: str | None) -> Spans:
    """Its own names for what is marked matter only where the task has several labels."""
    spans: Spans = {}
    known = {*map(plain_name, labels)}
    for region in (region.get("value", region) for region in regions):
        if not (isinstance(region, dict) and isinstance(region.get("text"), str)):
            raise ValueError("each of Label Studio's spans needs its start, end and text")
        ((start, end),) = _pairs([[region.get("start"), region.get("end")]])
        readings = [(start, end), *(places for _, *places in _recounted(text, start, end))]
        wanted = region["text"].split(), region["text"].replace("\\n", "\n").split()  # it may escape line breaks
        if not (place := next(([a, b] for a, b in readings if text[a:b].split() in wanted), None)):
            raise ValueError("a span's `text` is not what lies from its start to its end, so the note may have changed")
        names = [str(name) for name in np.ravel(region.get("labels") or [])]
        only = its_class or (labels[0] if len(labels) == 1 else None)
        for name in [name for name in names if plain_name(name) in known] or [only or ""]:
            spans.setdefault(name, []).append(place)
    return spans


def _require_whole_words(table: Table, column: str, places: list[Any], spans: list[Any]) -> None:
    """Spans that were counted in another way would mark the wrong words in silence."""
    cut = [_cuts_a_word(*span) for span in spans]
    if way := miscounted(spans):
        cause, cut = f"they seem to have been counted {way[0]}", way[1]
    elif sum(cut) > len(cut) / 2:
        cause = "so do most. Perhaps they count from 1, or include their end, or the text has changed"
    else:
        return
    table.refuse(
        table.cells.index.isin([place for place, is_cut in zip(places, cut, strict=True) if is_cut]),
        column,
        f"a span starts or ends inside a word, and {cause}. Count as Python's text[start:end] does, or give Label "
        "Studio's cells, whose `text` settles it",
    )


def miscounted(spans: Sequence[Span]) -> tuple[str, list[bool]] | None:
    """A way of counting under which fewer spans cut a word, if there is one, and the spans that it mends."""
    cut = np.array([_cuts_a_word(*span) for span in spans], bool)
    if not cut.any():
        return None
    otherwise = {way: cut.copy() for way in _COUNTINGS}
    for number, (text, start, end) in enumerate(spans):
        for way, first, last in _recounted(text, start, end):
            otherwise[way][number] = _cuts_a_word(text, first, last)
    way = min(otherwise, key=lambda way: otherwise[way].sum())
    # Right spans that divide words, as pieces do, are mended by chance about as often as they are spoilt.
    mended, spoilt = cut & ~otherwise[way], ~cut & otherwise[way]
    return (way, mended.tolist()) if mended.sum() > 2 * spoilt.sum() else None


def _cuts_a_word(text: str, start: int, end: int) -> bool:
    return any(place > 0 and _INSIDE_A_WORD.match(text, place - 1) for place in (start, end))


def _recounted(text: str, start: int, end: int) -> Iterator[tuple[str, int, int]]:
    """For each other way of counting, where a span that was counted so lies in Python's."""
    for way, ends in _ends(text).items():
        yield way, int(np.searchsorted(ends, start, "right")), int(np.searchsorted(ends, end, "left")) + 1


@lru_cache(maxsize=1)
def _ends(text: str) -> dict[str, np.ndarray]:
    if "\r\n" not in text and text.isascii():
        return {}
    return {way: np.fromiter(widths(text), int, len(text)).cumsum() for way, widths in _COUNTINGS.items()}
