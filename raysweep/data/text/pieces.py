"""A task's documents in an imported model's own tokens, and the way back from those to words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep.data.text.cohort import Cohort
from raysweep.data.text.token_cache import TokenCache
from raysweep.data.text.vocabulary import word_places
from raysweep.store.entries import ImportedEntry
from raysweep.store.ids import chained_id
from raysweep.store.parts import Store
from raysweep.units.corpus import Corpus
from raysweep.units.pieces import MOST_IDS, Pieces

_REVISION = 1
TEXTS_AT_ONCE = 64
# A piece's id, its word's and the word's number of pieces, packed into one integer.
_KEY_SHAPE = (MOST_IDS, 2**25, 2**10)


@dataclass(frozen=True)
class Imported:
    """A transformer or a user's model, loaded and checked."""

    entry: ImportedEntry
    for_workers: Any
    tokenise: Any
    """Gives for each text (pieces, 3): an id, and a start and an end in characters. None beside `store_units`."""
    tokeniser_id: str
    store_units: Callable[[Store, str, Cohort, Corpus], None] | None = None
    """In place of `store_pieces`."""
    warnings: Sequence[str] = ()

    def entry_for(self, tokens_id: str) -> ImportedEntry:
        pieces_id = chained_id("pieces", _REVISION, tokens_id, {"tokeniser": self.tokeniser_id})
        return self.entry.model_copy(update={"pieces_id": pieces_id})


def store_pieces(store: Store, pieces_id: str, imported: Imported, cohort: Cohort, words: Corpus) -> None:
    """A transformer reads the words that `max_tokens` keeps. A user's model reads the test documents, whole."""
    cache, is_test = TokenCache(store.files, cohort.tokens), np.isin(np.arange(len(words.lengths)), words.rows("test"))
    whole = imported.entry.own
    keys = [np.empty(0, np.int64)] * len(is_test)
    test: list[dict[str, np.ndarray]] = []
    for rows in cohort.slices(np.flatnonzero(is_test | (not whole))):
        texts, places = cohort.texts(rows), word_places(words, cohort, cache, rows)
        for some in np.array_split(np.arange(len(rows)), -(-len(rows) // TEXTS_AT_ONCE)):
            skipped = [0 if whole else places["starts"][n][0].as_py() for n in some]
            tokens = imported.tokenise([texts[n][skip:] for n, skip in zip(some, skipped, strict=True)])
            for n, skip, pieces in zip(some, skipped, tokens, strict=True):
                starts, ends = pieces[:, 1:].T + skip
                owners = owners_of(starts, ends, places["ends"][n].values.to_numpy())
                triple = pieces[:, 0], words.document(rows[n])[owners], np.bincount(owners)[owners]
                keys[rows[n]] = np.ravel_multi_index(triple, _KEY_SHAPE, mode="clip")
                test += [{"words": owners, "starts": starts, "ends": ends}] if is_test[rows[n]] else []
    ids, distinct = pd.factorize(np.concatenate(keys), sort=True)
    piece_ids, word_ids, shared_by = np.unravel_index(distinct, _KEY_SHAPE)
    bounds = np.cumsum([0, *map(len, keys)])
    corpus = Corpus(ids.astype(np.int32), bounds, words.labels, words.splits, words.in_regression[word_ids])
    store.put(
        "pieces",
        pieces_id,
        {"pieces": len(ids)},
        corpus=corpus.arrays(),
        vocabulary={"piece_ids": piece_ids, "words": word_ids, "shared_by": shared_by},
        test=pa.Table.from_pylist(test, pa.schema(dict.fromkeys(test[0], pa.list_(pa.int32())))),
        lengths=pa.table({"tokens": corpus.lengths[is_test]}),
    )


def owners_of(starts: np.ndarray, ends: np.ndarray, word_ends: np.ndarray) -> np.ndarray:
    """The word that holds each piece's middle character or, where that is a space, the next word."""
    return np.searchsorted(word_ends, (starts + ends) // 2, "right").clip(max=len(word_ends) - 1)


def load_pieces(store: Store, pieces_id: str) -> Pieces:
    corpus, vocabulary = (store.arrays("pieces", pieces_id, name) for name in ("corpus", "vocabulary"))
    return Pieces(Corpus(**corpus), **vocabulary)


def spans_in_pieces(spans: np.ndarray, pieces: pa.Table) -> np.ndarray:
    """Widen (spans, 4) rows of a test document, a label, and a start and stop in words, to those words' pieces."""
    moved = spans.copy()
    for span in moved:
        span[2:] = np.searchsorted(np.maximum.accumulate(pieces["words"][span[0]].values.to_numpy()), span[2:])
    return moved
