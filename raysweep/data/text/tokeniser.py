"""Text to words with their places, and the cache of them that tasks and sweeps share.

spaCy tokenises each whitespace-separated chunk on its own, so it is asked once per distinct chunk, and NumPy lays the
answers out. That is many times faster than handing it whole notes.
"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, filterfalse, islice
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep._util.ids import digest
from raysweep.data.text.cohort import Cohort
from raysweep.errors import StorageError
from raysweep.store.files import Files
from raysweep.store.parts import UNREADABLE, parquet_bytes, read_parquet

REVISION = 1
_REMOVED_IDENTIFIER, NUMBER = "<deid>", "qqq"

_LONGEST_RUN, _REMEMBERED = 100, 250_000
# MIMIC-III's mark, which cannot hold another's opening, and MIMIC-IV's.
_MARK = re.compile(r"\[\*\*(?:(?!\[\*\*).)*?\*\*\]|_(?<!__)__(?!_)", re.DOTALL)
_FILLER = "\U0010ffff"  # a noncharacter, reserved for a program's internal use
_LONG_PUNCTUATION = re.compile(r"(?:[^\w\s]|_){4,}")
_TERM, _MOST_DIGITS = re.compile(r"(?=.{2,16}$)[^\W\d_]+(?:-?[0-9]{1,3}(?![0-9])[^\W\d_]*)+[-+]?"), 4
_MORE_DIGITS = re.compile(r"\W[0-9]")  # as after the year in a specimen's number, S19-1234
_MONTHS = "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?"
_MONTHS += "|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?"
_DATE = re.compile(rf"({_MONTHS})-?[0-9]|.*[0-9](-[0-9]|{_MONTHS})")

_Piece = tuple[str, int, int]  # word, start, length
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""Like `map`, but free to work elsewhere and to answer in any order."""

_PACK_CHARACTERS = 8_000_000
_KNOWN: dict[bool, dict[str, tuple[_Piece, ...]]] = {False: {}, True: {}}
"""Chunks that have been met, by whether clinical terms are kept."""


def blank_marks(text: str) -> str:
    """Make each de-identification mark one chunk, leaving every other character in its place."""
    return _MARK.sub(lambda mark: f" {_FILLER * (len(mark[0]) - 2)} ", text.replace(_FILLER, "?"))


def tokenise(texts: Sequence[str], tokens: str = "paper") -> pa.Table:
    """One row a text: lists of `words`, of their `starts` in characters, and of their `lengths`."""
    blanked = [blank_marks(text) for text in texts]
    joined = " ".join(blanked)
    characters = np.frombuffer(f" {joined}".encode("utf-32-le"), dtype=np.uint32)
    is_space = _space_table()[characters]
    chunk_starts = np.flatnonzero(is_space[:-1] & ~is_space[1:])
    chunks = pa.array(joined.split(), pa.string()).dictionary_encode()
    kinds = chunks.indices.to_numpy()

    pieces = _pieces_of(chunks.dictionary.to_pylist(), tokens == "clinical")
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


def _pieces_of(chunks: list[str], keeps_terms: bool) -> list[tuple[_Piece, ...]]:
    known = _KNOWN[keeps_terms]
    if len(known) > _REMEMBERED:  # a stream's memory must not grow with the words that it has met
        for chunk in list(islice(known, len(known) // 2, None)):  # the commonest were met first
            del known[chunk]
    if len(_spacy_tokeniser().vocab) > _REMEMBERED // 2:
        _spacy_tokeniser.cache_clear()
    special, shortened = _spacy_tokeniser().rules, {}
    for chunk in filterfalse(known.__contains__, chunks):
        if chunk[0] == _FILLER:
            known[chunk] = ((_REMOVED_IDENTIFIER, -1, len(chunk) + 2),)
        elif chunk.isascii() and chunk.isalpha() and len(chunk) <= _LONGEST_RUN and chunk not in special:
            known[chunk] = ((chunk.lower(), 0, len(chunk)),)
        else:
            shortened[chunk] = _shortened(chunk)
    for chunk, tokens in zip(shortened, _split([text for text, _ in shortened.values()]), strict=True):
        text, places = shortened[chunk]
        known[chunk] = tuple(
            (_word(text, start, end, keeps_terms), places[start], places[end - 1] + 1 - places[start])
            for start, end in tokens
        )
    return [*map(known.__getitem__, chunks)]


def _shortened(chunk: str) -> tuple[str, Sequence[int]]:
    """With each character's place. spaCy takes quadratic time over long runs, so rules are cut to three characters."""
    if not (runs := list(_LONG_PUNCTUATION.finditer(chunk))):
        return chunk, range(len(chunk))
    edges = [0, *chain.from_iterable((run.start() + 3, run.end()) for run in runs), len(chunk)]
    places = [place for start, stop in zip(edges[::2], edges[1::2], strict=True) for place in range(start, stop)]
    return "".join(chunk[place] for place in places), places


def _split(chunks: list[str]) -> list[list[tuple[int, int]]]:
    """Each one's tokens, as (start, end). What is still long is given to spaCy in stretches."""
    stretches = [(n, at) for n, chunk in enumerate(chunks) for at in range(0, len(chunk), _LONGEST_RUN)]
    texts = [chunks[n][at : at + _LONGEST_RUN] for n, at in stretches]
    tokens: list[list[tuple[int, int]]] = [[] for _ in chunks]
    # With two spaces between them, no special case such as ":)" is seen across a gap.
    begins = np.cumsum([0, *(len(text) + 2 for text in texts)]).tolist()
    places = _spacy_tokeniser()("  ".join(texts)).to_array(["IDX", "LENGTH"]).astype(np.int64).reshape(-1, 2)
    for (start, length), owner in zip(places.tolist(), np.searchsorted(begins, places[:, 0], "right") - 1, strict=True):
        if (start := start - begins[owner]) < len(texts[owner]):
            number, at = stretches[owner]
            tokens[number].append((at + start, at + start + length))
    return tokens


def _word(chunk: str, start: int, end: int, keeps_terms: bool) -> str:
    token = chunk[start:end]
    word = sys.intern(normalize("NFC", token.lower()))
    if token.isalpha() or not any(map(str.isdigit, token)):
        return word
    return word if keeps_terms and _is_clinical_term(word) and not _MORE_DIGITS.match(chunk, end) else NUMBER


def _is_clinical_term(word: str) -> bool:
    """Such as pt3n1, hba1c, ki-67 or v600e; and no number, dose, date or long id."""
    return bool(_TERM.fullmatch(word)) and sum(map(str.isdigit, word)) <= _MOST_DIGITS and not _DATE.match(word)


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


class TokenCache:
    """Notes are kept in packs. A pack's index is written after its tokens, so a half-built one is never found."""

    def __init__(self, files: Files, tokens: str) -> None:
        self._files, self._tokens = files, tokens
        self._folder = f"cache/tokens-{REVISION}" if tokens == "paper" else f"cache/tokens-{REVISION}-{tokens}"

    def index(self) -> pd.DataFrame:
        """By a note's key: its `pack`, its `row` there, and its number of `tokens`."""
        names = set(self._files.names(self._folder))
        packs = [name.removesuffix(".index") for name in sorted(names) if name.endswith(".index")]
        frames = [
            self._read(f"{pack}.index").to_pandas().assign(pack=pack) for pack in packs if f"{pack}.tokens" in names
        ]
        if not frames:
            return pd.DataFrame(columns=["pack", "row", "tokens"])
        return pd.concat(frames).reset_index(names="row").drop_duplicates("key").set_index("key")

    def read(self, pack: str, columns: Sequence[str]) -> pa.Table:
        return self._read(f"{pack}.tokens", columns, read_dictionary=["words.list.element"]).combine_chunks()

    def _read(self, name: str, columns: Sequence[str] | None = None, **options: Any) -> pa.Table:
        try:
            return read_parquet(self._files.read(f"{self._folder}/{name}"), columns, **options)
        except UNREADABLE:
            raise StorageError(
                f"In the results folder, {self._folder}/{name} is damaged. Delete it, and run again."
            ) from None

    def fill(self, cohorts: Iterable[Cohort], mapper: Mapper = map) -> int:
        """Tokenise the cohorts' notes that are not here yet, and return how many those were."""
        known = set(self.index().index)

        def new_notes() -> Iterator[tuple[str, str]]:
            for cohort in cohorts:
                if wanted := set(cohort.notes["key"]) - known:
                    known.update(wanted)
                    yield from cohort.read_texts(wanted)

        before = len(known)
        for pack, tokens, index in mapper(partial(_tokenise_pack, kind=self._tokens), _packs(new_notes())):
            self._files.write(f"{self._folder}/{pack}.tokens", tokens)
            self._files.write(f"{self._folder}/{pack}.index", index)
        return len(known) - before


def _packs(notes: Iterable[tuple[str, str]]) -> Iterator[dict[str, str]]:
    pack, size = {}, 0
    for key, text in notes:
        pack[key] = text
        size += len(text)
        if size >= _PACK_CHARACTERS:
            yield pack
            pack, size = {}, 0
    if pack:
        yield pack


def _tokenise_pack(notes: dict[str, str], kind: str) -> tuple[str, bytes, bytes]:
    tokens = tokenise(list(notes.values()), kind)
    index = pa.table({"key": list(notes), "tokens": tokens["words"].chunk(0).value_lengths()})
    content = parquet_bytes(
        tokens,
        use_dictionary=["words.list.element", "lengths.list.element"],
        column_encoding={"starts.list.element": "DELTA_BINARY_PACKED"},
        dictionary_pagesize_limit=2**28,
    )
    return digest(list(notes))[:20], content, parquet_bytes(index)
