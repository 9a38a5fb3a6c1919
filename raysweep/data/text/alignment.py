"""Finding another tokeniser's pieces in the text that they were cut from."""

import codecs
import html
import re
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice, takewhile
from unicodedata import category, normalize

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
    return max(tried, key=lambda found: len(found.spans))


def could_spell(piece: str, text: str) -> bool:
    """For a piece whose place is given. Beyond ASCII, a character may be divided among several."""
    if not text.isascii() and (not piece.isascii() or piece.startswith("<0x") or _plain(piece) in _folded(text)):
        return True
    if _UNKNOWN.search(piece):
        return True
    wanted = _folded(text).split()
    return any(_plain(reading([piece])[0] or "").split() in ([], wanted) for reading in (_as_text, _unescaped))


def is_special(piece: str) -> bool:
    return bool(_SPECIAL.fullmatch(piece.strip()))


def _as_text(pieces: Sequence[str], *, byte_level: bool = False) -> list[str | None]:
    """None stands for a piece that holds only the first bytes of a character."""
    decoder, found = codecs.getincrementaldecoder("utf-8")("replace"), []
    for piece in map(str.strip, pieces):
        if byte := re.fullmatch(r"<0x([\dA-F]{2})>", piece):
            content = bytes.fromhex(byte[1])
        else:
            content = (
                bytes(map(_BYTES.__getitem__, piece)) if byte_level and set(piece) <= _BYTES.keys() else piece.encode()
            )
        decoded = decoder.decode(content)
        found.append(None if decoder.getstate()[0] and not decoded.strip() else decoded)
    return found


def _as_bytes(pieces: Sequence[str]) -> list[str | None]:
    return _as_text(pieces, byte_level=True)


def _unescaped(pieces: Sequence[str]) -> list[str | None]:
    """Moses, which BioGPT and XLM use, writes &apos; and @-@."""
    return [html.unescape(piece.strip()).replace("@-@", "-") for piece in pieces]


def _plain(piece: str) -> str:
    return "" if is_special(piece) else _folded(_MARKS.sub("", piece).replace("▁", " ")).strip()


@cache
def _folded_character(character: str) -> str:
    """In lower case, in its plainest form, and without accents or invisible marks, as normalisers leave it."""
    parts = normalize("NFKD", normalize("NFKD", character).casefold())
    return "".join(part for part in parts if part.isspace() or category(part) not in ("Mn", "Cf", "Cc"))


def _folded(text: str) -> str:
    return "".join(map(_folded_character, text))


def _pattern(piece: str) -> str:
    return r"\s*".join(map(re.escape, piece.split()))


def _aligned(pieces: list[str | None], text: str) -> Alignment:
    folded = _folded(text)
    places = [place for place, character in enumerate(text) for _ in _folded_character(character)] + [len(text)]
    numbers = [number for number, piece in enumerate(pieces) if piece is not None]
    invisible = {bisect(places, place) for place, character in enumerate(text) if not _folded_character(character)}
    plain = [None if _UNKNOWN.search(piece) else _plain(piece) for piece in pieces if piece is not None]
    found = _in_folded(plain, folded, invisible)
    spans: list[Span] = []
    for number, (start, end) in zip(numbers, found, strict=False):
        first = places[start]
        spans += [(first, first + (start < end))] * (number - len(spans))  # the earlier bytes of its first character
        spans.append((first, places[end - 1] + 1) if start < end else (spans[-1][1] if spans else 0,) * 2)
    position = found[-1][1] if found else 0
    return Alignment(spans, bool(re.fullmatch(_GAP, folded[position:])))


def _in_folded(pieces: list[str | None], text: str, invisible: set[int]) -> list[Span]:
    """Here None is a piece that the tokeniser did not know, which may be a mark that has been folded away."""
    spans: list[Span] = []
    while len(spans) < len(pieces):
        position = spans[-1][1] if spans else 0
        if (piece := pieces[len(spans)]) is not None:
            found = _known_span(text, position, piece)
        else:
            count = len(list(takewhile(lambda piece: piece is None, pieces[len(spans) :])))
            known = takewhile(lambda piece: piece is not None, pieces[len(spans) + count :])
            after = [*map(_pattern, islice(filter(None, known), _LOOK_AHEAD))]
            unseen = position in invisible and re.compile(rf"\s*{_GAP.join(after)}").match(text, position)
            found = (
                [(position, position)] * (count if after else 1)
                if unseen
                else _unknown_spans(text, position, count, after)
            )
        if not found:
            break
        spans += found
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
                if len(each := [one.span() for one in re.compile(unit).finditer(text, *match.span(1))]) == count:
                    return each
            return [match.span(1)] * count
    return []
