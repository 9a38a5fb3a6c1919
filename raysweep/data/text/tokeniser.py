"""Text to words, with their places in the text.

spaCy tokenises each whitespace-separated chunk on its own, so it is asked once per distinct chunk, and NumPy lays the
answers out. That is many times faster than handing it whole notes.
"""

import re
import sys
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa

REVISION = 1
REMOVED_IDENTIFIER, NUMBER = "<deid>", "qqq"

_LONGEST_RUN = 100
# MIMIC-III's mark, which cannot hold another's opening, and MIMIC-IV's.
_MARK = re.compile(r"\[\*\*(?:(?!\[\*\*).)*?\*\*\]|_(?<!__)__(?!_)", re.DOTALL)
_FILLER = "\U0010ffff"  # a noncharacter, reserved for a program's internal use
_LONG_PUNCTUATION = re.compile(r"(?:[^\w\s]|_){4,}")

Piece = tuple[str, int, int]  # word, start, length


def blank_marks(text: str) -> str:
    """Make each de-identification mark one chunk, leaving every other character in its place."""
    return _MARK.sub(lambda mark: f" {_FILLER * (len(mark[0]) - 2)} ", text.replace(_FILLER, "?"))


def tokenise(texts: Sequence[str]) -> pa.Table:
    """One row a text: lists of `words`, of their `starts` in characters, and of their `lengths`."""
    blanked = [blank_marks(text) for text in texts]
    joined = " ".join(blanked)
    characters = np.frombuffer(f" {joined}".encode("utf-32-le"), dtype=np.uint32)
    is_space = _space_table()[characters]
    chunk_starts = np.flatnonzero(is_space[:-1] & ~is_space[1:])
    chunks = pa.array(joined.split(), pa.string()).dictionary_encode()
    kinds = chunks.indices.to_numpy()

    pieces = [_pieces(chunk) for chunk in chunks.dictionary.to_pylist()]
    sizes = np.array(list(map(len, pieces)), dtype=np.int64)
    words, offsets, lengths = zip(*chain.from_iterable(pieces), strict=True) if pieces else ((), (), ())
    counts = sizes[kinds]
    first_token = np.concatenate([[0], np.cumsum(counts)])
    piece = np.arange(first_token[-1]) + np.repeat((np.cumsum(sizes) - sizes)[kinds] - first_token[:-1], counts)

    text_starts = np.cumsum([0, *(len(text) + 1 for text in texts)])
    bounds = first_token[np.searchsorted(chunk_starts, text_starts)]
    starts = np.repeat(chunk_starts, counts) + np.array(offsets, dtype=np.int64)[piece]
    columns = {
        "words": pa.array(words, pa.string()).dictionary_encode().take(piece),
        "starts": (starts - np.repeat(text_starts[:-1], np.diff(bounds))).astype(np.int32),
        "lengths": np.array(lengths, dtype=np.int32)[piece],
    }
    return pa.table({name: pa.ListArray.from_arrays(bounds.astype(np.int32), columns[name]) for name in columns})


@lru_cache(maxsize=500_000)
def _pieces(chunk: str) -> tuple[Piece, ...]:
    if chunk[0] == _FILLER:
        return ((REMOVED_IDENTIFIER, -1, len(chunk) + 2),)
    # spaCy takes quadratic time over long runs, so cut rules to three characters and split what is still long.
    places = list(range(len(chunk)))
    if runs := list(_LONG_PUNCTUATION.finditer(chunk)):
        edges = [0, *chain.from_iterable((run.start() + 3, run.end()) for run in runs), len(chunk)]
        places = [place for start, stop in zip(edges[::2], edges[1::2], strict=True) for place in range(start, stop)]
        chunk = "".join(chunk[place] for place in places)
    pieces = []
    for offset in range(0, len(chunk), _LONGEST_RUN):
        for token in _spacy_tokeniser()(chunk[offset : offset + _LONGEST_RUN]):
            start, last = places[offset + token.idx], places[offset + token.idx + len(token) - 1]
            word = NUMBER if any(map(str.isdigit, token.text)) else normalize("NFC", token.text.lower())
            pieces.append((word, start, last + 1 - start))
    return tuple(pieces)


@cache
def _spacy_tokeniser() -> Any:
    import spacy

    english: Any = spacy.blank("en")
    english.vocab.lex_attr_getters = {}  # word shapes and the like are never read, and cost more than tokenising
    return english.tokenizer


@cache
def _space_table() -> np.ndarray:
    table = np.zeros(sys.maxunicode + 1, dtype=bool)
    table[[code for code in range(0x10000) if chr(code).isspace()]] = True
    return table
