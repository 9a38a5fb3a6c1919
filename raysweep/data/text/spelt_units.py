"""A task's documents as words or sentences, each spelt in the symbols of a user's model."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raysweep.data.text.cohort import Cohort
from raysweep.data.text.pieces import TEXTS_AT_ONCE, owners_of
from raysweep.data.text.token_cache import TokenCache
from raysweep.data.text.vocabulary import word_places
from raysweep.store.parts import Store
from raysweep.units.corpus import SPLITS, Corpus
from raysweep.units.sentences import UNITS
from raysweep.units.spelling import Spelling

_PLACES = pa.schema(dict.fromkeys(("words", "starts", "ends"), pa.list_(pa.int32())))


class Division(NamedTuple):
    """One text's units, as far as the model reads it."""

    spellings: list[bytes]
    """Each is int32 symbols."""
    starts: np.ndarray
    ends: np.ndarray
    is_cut: bool
    words: np.ndarray | None = None
    """Which word each unit is, if it is one."""


Divide = Callable[[Sequence[str], Sequence[np.ndarray]], list[Division]]
"""From texts, and where each one's words end."""


def by_pieces(tokenise: Callable[[Sequence[str]], list[np.ndarray]], seen: slice) -> Divide:
    """Words, spelt in a tokeniser's pieces. A text that it empties has one unit of nothing."""

    def divide(whole: np.ndarray, word_ends: np.ndarray) -> Division:
        if not len(pieces := whole[seen]):
            return Division([b""], np.zeros(1, int), np.zeros(1, int), False, np.zeros(1, int))
        owners = np.maximum.accumulate(owners_of(whole[:, 1], whole[:, 2], word_ends))[seen]
        words, firsts = np.unique(owners, return_index=True)
        spellings = [run.tobytes() for run in np.split(pieces[:, 0].astype(np.int32), firsts[1:])]
        return Division(
            spellings, pieces[firsts, 1], np.maximum.reduceat(pieces[:, 2], firsts), len(pieces) < len(whole), words
        )

    return lambda texts, word_ends: [*map(divide, tokenise(texts), word_ends)]


def by_characters(units: str, kept: Callable[[str], int] = len) -> Divide:
    """`kept` says how many of a text's characters the model has room for."""

    def divide(whole: str) -> Division:
        text = whole[: max(kept(whole), 1)]
        starts = UNITS[units](text)
        parts = [text[start:end] for start, end in pairwise([*starts, len(text)])]
        ends = np.add(starts, [len(part.rstrip()) for part in parts])
        return Division([part.encode("utf-32-le") for part in parts], np.array(starts), ends, len(text) < len(whole))

    return lambda texts, _: [*map(divide, texts)]


def store_spelt_units(divide: Divide, store: Store, pieces_id: str, cohort: Cohort, words: Corpus) -> None:
    """For the validation and test documents."""
    cache, numbers = TokenCache(store.files, cohort.tokens), dict[bytes, int]()
    documents, test, unseen = [np.empty(0, np.int32)] * len(words.lengths), [], []
    for rows in cohort.slices(np.flatnonzero(words.splits != SPLITS.index("train"))):
        texts, places = cohort.texts(rows), word_places(words, cohort, cache, rows)
        starts, ends = ([own.values.to_numpy() for own in places[name]] for name in ("starts", "ends"))
        for first in range(0, len(rows), TEXTS_AT_ONCE):
            some = slice(first, first + TEXTS_AT_ONCE)
            for n, one in enumerate(divide(texts[some], ends[some]), start=first):
                documents[rows[n]] = np.array(
                    [numbers.setdefault(run, len(numbers)) for run in one.spellings], np.int32
                )
                if words.splits[rows[n]] == SPLITS.index("test"):
                    test.append({name: getattr(one, name) for name in _PLACES.names})
                    unseen += [((ends[n] <= one.starts[0]) | (starts[n] >= one.ends[-1])).sum()] * one.is_cut
    bounds, all_words = np.cumsum([0, *map(len, documents)]), words.lengths[words.rows("test")].sum()
    corpus = Corpus(np.concatenate(documents), bounds, words.labels, words.splits, np.zeros(len(numbers), bool))
    store.put(
        "pieces",
        pieces_id,
        {"cut_documents": len(unseen), "unseen_share": float(sum(unseen) / all_words)},
        corpus=corpus.arrays(),
        spelling=vars(Spelling.of(np.frombuffer(run, np.int32) for run in numbers)),
        test=pa.Table.from_pylist(test, _PLACES),
        lengths=pa.table({"tokens": corpus.lengths[corpus.rows("test")]}),
    )


def load_spelt_units(store: Store, pieces_id: str) -> tuple[Corpus, Spelling]:
    corpus, spelling = (store.arrays("pieces", pieces_id, name) for name in ("corpus", "spelling"))
    return Corpus(**corpus), Spelling(**spelling)
