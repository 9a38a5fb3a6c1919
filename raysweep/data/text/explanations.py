"""Explanations from elsewhere: a table of scores for spans of the test documents, or for another tokeniser's pieces."""

import codecs
import html
import re
from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice, takewhile
from pathlib import Path
from unicodedata import category, normalize

import numpy as np
import pandas as pd

from raysweep._util.wording import plain_name
from raysweep.data.tables import cells
from raysweep.data.tables.cells import read_numbers
from raysweep.data.tables.reader import read_table
from raysweep.data.tables.table import Table
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.evidence import miscounted
from raysweep.errors import InputError
from raysweep.findings import Finding
from raysweep.space.tasks import NotesTable

_SPECIAL = re.compile(r"\[(?:CLS|SEP|PAD)\]|</?s>|<(?:pad|bos|eos|cls|sep)>|<\|\w+\|>")
_UNKNOWN = re.compile(r"\[UNK\]|<unk>|\ufffd")
# How tokenisers mark the start of a word, the rest of one, its end, and line breaks.
_MARKS = re.compile(r"^##(?=.)|^[Ġ▁Ċĉč]+|(?<=.)(?:</w>|@@)$")
_GAP = r"[\W_]*?"
_LOOK_AHEAD = 5
# Byte-level tokenisers write a byte as itself if it prints, and otherwise as the next free letter from U+0100.
_PRINTING = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTES = {chr(byte): byte for byte in _PRINTING}
_BYTES |= {chr(0x100 + n): byte for n, byte in enumerate(sorted(set(range(0x100)) - set(_PRINTING)))}

Span = tuple[int, int]
_NAMES = {
    "score": ("score", "attribution", "attribution_score", "shap_value", "shap", "value", "weight", "importance"),
    "token": ("token", "word", "piece"),
}
_LEAST_WINDOW = 60  # no model reads fewer pieces


def read_explanations(
    files: Mapping[str, Path], task: NotesTable, cohort: Cohort, warnings: list[Finding]
) -> pd.DataFrame:
    """`document` (its place in the test set), `label`, `start`, `end`, `explanation` (by number) and `score`."""
    texts = cohort.texts(cohort.rows("test"))
    kept = [_read(path, task, cohort, texts, warnings).assign(explanation=n) for n, path in enumerate(files.values())]
    columns = ["document", "label", "start", "end", "explanation", "score"]
    return pd.concat(kept)[columns].sort_values(columns, ignore_index=True)


def _read(path: Path, task: NotesTable, cohort: Cohort, texts: list[str], warnings: list[Finding]) -> pd.DataFrame:
    key, labels = task.id or task.example or "doc_id", list(cohort.labels)
    required = [key, "label"] if len(labels) > 1 else [key]
    optional = ["start", "end", *_NAMES["score"], *_NAMES["token"]]
    table = _with_own_names(read_table(path, required, optional, encoding=task.encoding))
    by_place = {"start", "end"} <= set(table.cells)
    if not (by_place or "token" in table.cells):
        raise InputError(
            f"{path}: expected the columns start and end, or token, beside {', '.join(required)} and score."
        )
    ids, known = cells.identifiers(table, key), cohort.examples["doc_id"]
    if ids[~ids.isin(known)].nunique() > sum(step.removed for step in cohort.flow):
        table.refuse(~ids.isin(known), key, f"no example of {cohort.origin} has this id; leading zeros count")
    documents = ids.map(pd.Series(range(len(texts)), known.iloc[cohort.rows("test")].to_numpy()))
    if documents.isna().all():
        raise InputError(f"{path}: it scores {ids.nunique():,} documents, and none is in the test set.")
    table = table.only(documents.notna())

    spans = read_numbers(table, ["score", "start", "end"] if by_place else ["score"], task.decimal)
    for column in spans:
        table.refuse(spans[column].isna(), column, "expected a number, and the cell is empty")
    spans = spans.assign(document=documents.dropna().astype(int), label=0)
    if len(labels) > 1:
        spans["label"] = table.text("label").map(plain_name).map({plain_name(n): i for i, n in enumerate(labels)})
        table.refuse(spans["label"].isna(), "label", "expected one of the task's `labels`")
    if by_place:
        _check_places(table, spans, texts)
    else:
        spans = spans.join(_places_of_tokens(table, spans, texts, warnings))
    return spans.astype(dict.fromkeys(("label", "start", "end"), int))


def _with_own_names(table: Table) -> Table:
    for name, aliases in _NAMES.items():
        present = [alias for alias in aliases if alias in table.cells]
        if len(present) > 1 and name not in present:
            raise InputError(
                f"{table.origin}: {' and '.join(present)} could each be the {name}. Rename one as '{name}'."
            )
        table = replace(table, cells=table.cells.rename(columns=dict.fromkeys(present[:1], name)))
    if "score" not in table.cells:
        raise InputError(f"{table.origin}: there is no column 'score'.")
    return table


def _check_places(table: Table, spans: pd.DataFrame, texts: list[str]) -> None:
    lengths = spans["document"].map(lambda document: len(texts[document]))
    table.refuse((spans[["start", "end"]] % 1 != 0).any(axis=1), "start", "expected whole numbers of characters")
    outside = (spans["start"] < 0) | (spans["start"] > spans["end"]) | (spans["end"] > lengths)
    for place, span in spans[outside].head(1).iterrows():
        cause = f"expected 0 ≤ start ≤ end ≤ {lengths[place]}, the text's length, and got {span['start']:.0f} to "
        table.refuse(outside, "end", f"{cause}{span['end']:.0f}")
    there = [texts[d][a:b] for d, a, b in spans[["document", "start", "end"]].to_numpy(int)]
    if "token" in table.cells:
        differs = [
            text != "" and not could_spell(token, text) for token, text in zip(table.text("token"), there, strict=True)
        ]
        table.refuse(differs, "token", "expected the text from start to end, counted from 0, and this is other text")
    elif way := miscounted([(texts[d], a, b) for d, a, b in spans[["document", "start", "end"]].to_numpy(int)]):
        table.refuse(way[1], "start", f"this span cuts a word, and they seem to have been counted {way[0]}")
    # Pieces that divide one character's bytes share its place.
    one_byte_each = np.array([text.isascii() and text != "" for text in there])
    repeated = spans.duplicated(["document", "label", "start", "end"]) & one_byte_each
    table.refuse(repeated, "score", "an earlier row scores the same characters of this document for the same label")


def _places_of_tokens(table: Table, spans: pd.DataFrame, texts: list[str], warnings: list[Finding]) -> pd.DataFrame:
    places: dict[int, tuple[int, int]] = {}
    cut: set[int] = set()
    for (document, _), tokens in table.text("token").groupby([spans["document"], spans["label"]]):
        aligned = align(tokens.tolist(), text := texts[document])
        if len(aligned.spans) < len(tokens):
            cause = (
                f"expected the text's next token, from character {aligned.position}, and these "
                f"{len(tokens.iloc[len(aligned.spans)])} characters are not it; list every token in order, or add the "
                "columns start and end"
            )
            table.refuse(table.cells.index == tokens.index[len(aligned.spans)], "token", cause)
        if not (aligned.whole or len(tokens) >= _LEAST_WINDOW or _is_special(tokens.iloc[-1])):
            cause = (
                f"expected tokens for all {len(text)} characters of this document, and they stop at "
                f"{aligned.position}; to score a part, give start and end"
            )
            table.refuse(table.cells.index == tokens.index[-1], "token", cause)
        places |= dict(zip(tokens.index, aligned.spans, strict=True))
        if not aligned.whole:
            cut.add(document)
    if cut:
        early = (
            "In {file}, the tokens of {cut:document} stop early, as when a model reads only the start. The rest of "
            "each scores 0."
        )
        warnings.append(Finding("tokens_stop_early", early, file=Path(table.origin).name, cut=len(cut)))
    return pd.DataFrame.from_dict(places, orient="index", columns=["start", "end"])


@dataclass(frozen=True)
class Alignment:
    spans: list[Span]
    """One for each piece, up to the first that could not be found."""
    whole: bool
    """Whether no letter or digit is left after them."""

    @property
    def position(self) -> int:
        """The character at which they stop."""
        return self.spans[-1][1] if self.spans else 0


def align(pieces: Sequence[str], text: str) -> Alignment:
    """The pieces must spell the text, in order. Only spaces and punctuation may be left out."""
    tried = []
    for reading in (_as_text, _as_bytes, _unescaped):
        tried.append(_aligned(reading(pieces), text))
        if len(tried[-1].spans) == len(pieces):
            break
    return max(tried, key=lambda alignment: len(alignment.spans))


def could_spell(piece: str, text: str) -> bool:
    """For a piece whose place is given. Beyond ASCII, a character may be divided among several."""
    if not text.isascii() and (not piece.isascii() or piece.startswith("<0x") or _plain(piece) in _folded(text)):
        return True
    if _UNKNOWN.search(piece):
        return True
    wanted = _folded(text).split()
    return any(_plain(reading([piece])[0] or "").split() in ([], wanted) for reading in (_as_text, _unescaped))


def _aligned(pieces: list[str | None], text: str) -> Alignment:
    folded = _folded(text)
    places = [place for place, character in enumerate(text) for _ in _folded_character(character)] + [len(text)]
    numbers = [number for number, piece in enumerate(pieces) if piece is not None]
    invisible = {bisect(places, place) for place, character in enumerate(text) if not _folded_character(character)}
    plain = [None if _UNKNOWN.search(piece) else _plain(piece) for piece in pieces if piece is not None]
    in_folded = _in_folded(plain, folded, invisible)
    spans: list[Span] = []
    for number, (start, end) in zip(numbers, in_folded, strict=False):
        first = places[start]
        spans += [(first, first + (start < end))] * (number - len(spans))  # the earlier bytes of its first character
        spans.append((first, places[end - 1] + 1) if start < end else (spans[-1][1] if spans else 0,) * 2)
    position = in_folded[-1][1] if in_folded else 0
    return Alignment(spans, bool(re.fullmatch(_GAP, folded[position:])))


def _in_folded(pieces: list[str | None], text: str, invisible: set[int]) -> list[Span]:
    """Here None is a piece that the tokeniser did not know, which may be a mark that has been folded away."""
    spans: list[Span] = []
    while len(spans) < len(pieces):
        position = spans[-1][1] if spans else 0
        if (piece := pieces[len(spans)]) is not None:
            following = _known_span(text, position, piece)
        else:
            count = len(list(takewhile(lambda piece: piece is None, pieces[len(spans) :])))
            known = takewhile(lambda piece: piece is not None, pieces[len(spans) + count :])
            after = [*map(_pattern, islice(filter(None, known), _LOOK_AHEAD))]
            unseen = position in invisible and re.compile(rf"\s*{_GAP.join(after)}").match(text, position)
            if unseen:
                following = [(position, position)] * (count if after else 1)
            else:
                following = _unknown_spans(text, position, count, after)
        if not following:
            break
        spans += following
    return spans


def _known_span(text: str, position: int, piece: str) -> list[Span]:
    if match := re.compile(f"{_GAP}({_pattern(piece)})").match(text, position):
        return [match.span(1)]
    if not piece.isascii() and text.endswith(piece, 0, position):  # SHAP repeats a character for each of its bytes
        return [(position - len(piece), position)]
    return [] if re.search(r"[^\W_]", piece) else [(position, position)]  # punctuation may have been respelt


def _unknown_spans(text: str, position: int, count: int, after: list[str]) -> list[Span]:
    """Each stands for at most a word. They end where the next known pieces, given as patterns, begin."""
    ahead = "".join(_GAP + pattern for pattern in after)
    endings = [rf"(?=\s*{after[0]})(?={ahead})", f"(?={ahead})"] if after else [r"(?!\S)"]
    for ending in endings:
        if match := re.compile(rf"\s*((?:\S+\s+){{0,{count - 1}}}?\S+?){ending}").match(text, position):
            for unit in (r"\S+", r"\S"):
                if len(each := [part.span() for part in re.compile(unit).finditer(text, *match.span(1))]) == count:
                    return each
            return [match.span(1)] * count
    return []


def _as_text(pieces: Sequence[str], *, byte_level: bool = False) -> list[str | None]:
    """None stands for a piece that holds only the first bytes of a character."""
    decoder, texts = codecs.getincrementaldecoder("utf-8")("replace"), []
    for piece in map(str.strip, pieces):
        if byte := re.fullmatch(r"<0x([\dA-F]{2})>", piece):
            content = bytes.fromhex(byte[1])
        elif byte_level and set(piece) <= _BYTES.keys():
            content = bytes(_BYTES[character] for character in piece)
        else:
            content = piece.encode()
        decoded = decoder.decode(content)
        texts.append(None if decoder.getstate()[0] and not decoded.strip() else decoded)
    return texts


def _as_bytes(pieces: Sequence[str]) -> list[str | None]:
    return _as_text(pieces, byte_level=True)


def _unescaped(pieces: Sequence[str]) -> list[str | None]:
    """Moses, which BioGPT and XLM use, writes &apos; and @-@."""
    return [html.unescape(piece.strip()).replace("@-@", "-") for piece in pieces]


def _is_special(piece: str) -> bool:
    return bool(_SPECIAL.fullmatch(piece.strip()))


def _plain(piece: str) -> str:
    return "" if _is_special(piece) else _folded(_MARKS.sub("", piece).replace("▁", " ")).strip()


def _folded(text: str) -> str:
    return "".join(map(_folded_character, text))


@cache
def _folded_character(character: str) -> str:
    """In lower case, in its plainest form, and without accents or invisible marks, as normalisers leave it."""
    parts = normalize("NFKD", normalize("NFKD", character).casefold())
    return "".join(part for part in parts if part.isspace() or category(part) not in ("Mn", "Cf", "Cc"))


def _pattern(piece: str) -> str:
    return r"\s*".join(map(re.escape, piece.split()))
