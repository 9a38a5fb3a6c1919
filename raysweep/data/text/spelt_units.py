"""A task's documents as words, each spelt in a deployed model's own symbols."""

import numpy as np
import pyarrow as pa

from raysweep.data.text.cohort import Cohort
from raysweep.data.text.pieces import TEXTS_AT_ONCE, Imported, owners_of
from raysweep.data.text.token_cache import TokenCache
from raysweep.data.text.vocabulary import word_places
from raysweep.store.parts import Store
from raysweep.units.corpus import SPLITS, Corpus
from raysweep.units.spelling import Spelling

_PLACES = pa.schema(dict.fromkeys(("words", "starts", "ends"), pa.list_(pa.int32())))


def store_spelt_units(store: Store, pieces_id: str, imported: Imported, cohort: Cohort, words: Corpus) -> None:
    """For the validation and test documents, as far as the model reads each."""
    cache, numbers = TokenCache(store.files), dict[bytes, int]()
    documents, test, unseen = [np.empty(0, np.int32)] * len(words.lengths), [], []
    for rows in cohort.slices(np.flatnonzero(words.splits != SPLITS.index("train"))):
        texts, places = cohort.texts(rows), word_places(words, cohort, cache, rows)
        for first in range(0, len(rows), TEXTS_AT_ONCE):
            for n, whole in enumerate(imported.tokenise(texts[first : first + TEXTS_AT_ONCE]), start=first):
                owners = np.maximum.accumulate(owners_of(whole[:, 1], whole[:, 2], places["ends"][n].values.to_numpy()))
                runs, its_places = _units(whole[imported.seen], owners[imported.seen])
                documents[rows[n]] = np.array([numbers.setdefault(run, len(numbers)) for run in runs], np.int32)
                if words.splits[rows[n]] == SPLITS.index("test"):
                    test.append(its_places)
                    read = np.ptp(its_places["words"]) + 1
                    unseen.append(words.lengths[rows[n]] - read if len(whole[imported.seen]) < len(whole) else None)
    bounds, cut = np.cumsum([0, *map(len, documents)]), [count for count in unseen if count is not None]
    corpus = Corpus(np.concatenate(documents), bounds, words.labels, words.splits, np.zeros(len(numbers), bool))
    store.put(
        "pieces",
        pieces_id,
        {"cut_documents": len(cut), "unseen_share": float(sum(cut) / words.lengths[words.rows("test")].sum())},
        corpus=corpus.arrays(),
        spelling=vars(Spelling.of(np.frombuffer(run, np.int32) for run in numbers)),
        test=pa.Table.from_pylist(test, _PLACES),
        lengths=pa.table({"tokens": corpus.lengths[corpus.rows("test")]}),
    )


def _units(symbols: np.ndarray, owners: np.ndarray) -> tuple[list[bytes], dict[str, np.ndarray]]:
    """Each unit's spelling, and its word, start and end. A text that the tokeniser empties has one unit of nothing."""
    if not len(symbols):
        return [b""], dict.fromkeys(_PLACES.names, np.zeros(1, int))
    words, firsts = np.unique(owners, return_index=True)
    runs = [run.tobytes() for run in np.split(symbols[:, 0].astype(np.int32), firsts[1:])]
    return runs, {"words": words, "starts": symbols[firsts, 1], "ends": np.maximum.reduceat(symbols[:, 2], firsts)}


def load_spelt_units(store: Store, pieces_id: str) -> tuple[Corpus, Spelling]:
    corpus, spelling = (store.arrays("pieces", pieces_id, name) for name in ("corpus", "spelling"))
    return Corpus(**corpus), Spelling(**spelling)
