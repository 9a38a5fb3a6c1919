"""Word vectors from a task's own training notes: the singular vectors of their words' positive mutual information.

That does as well as word2vec (Levy, Goldberg and Dagan, 2015), in seconds, and with no race between threads.
"""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from raysweep._util.ids import chained_id
from raysweep.arrays.corpus import PADDING, UNKNOWN, Corpus
from raysweep.store.parts import Store

_REVISION = 1
_SIZE, _WINDOW, _SMOOTHING, _MOST_TOKENS = 300, 5, 0.75, 10_000_000
_SPREAD = 0.3  # of a coordinate. Adam's steps would soon erase smaller vectors, and could not move larger ones


def learnt_id(tokens_id: str) -> str:
    return chained_id("learnt vectors", _REVISION, tokens_id, {})


def store_learnt(store: Store, vectors_id: str, corpus: Corpus) -> None:
    words = corpus.vocabulary_size - UNKNOWN - 1
    record = {"size": _SIZE, "found": words, "words": words}
    store.put("vectors", vectors_id, record, vectors={"vectors": learnt_vectors(corpus)})


def of_size(vectors: np.ndarray, size: int) -> np.ndarray:
    """Their strongest dimensions, at one length, as embeddings start from them."""
    kept = np.pad(vectors[:, :size], ((0, 0), (0, max(0, size - vectors.shape[1]))))
    return _SPREAD * size**0.5 * kept / np.linalg.norm(kept, axis=1, keepdims=True).clip(min=1e-12)


def learnt_vectors(corpus: Corpus) -> np.ndarray:
    """(words, dimensions), the strongest first."""
    from scipy import sparse
    from sklearn.utils.extmath import randomized_svd

    counts = _neighbours(corpus).tocoo()
    of_word = np.bincount(counts.row, counts.data, corpus.vocabulary_size)
    of_context = of_word**_SMOOTHING / (of_word**_SMOOTHING).sum()
    information = np.log(counts.data / of_word[counts.row] / of_context[counts.col]).clip(min=0)
    matrix = sparse.csr_matrix((information.astype(np.float32), (counts.row, counts.col)), counts.shape)
    matrix.eliminate_zeros()
    with threadpool_limits(1):  # or the rounding would follow the number of cores
        directions, strengths, _ = randomized_svd(matrix, min(_SIZE, corpus.vocabulary_size), n_iter=2, random_state=0)
    vectors = directions * np.sqrt(strengths)
    vectors -= vectors[PADDING + 1 :].mean(axis=0)
    vectors[PADDING] = 0
    return vectors.astype(np.float32)


def _neighbours(corpus: Corpus) -> Any:
    """How often each word is near each other in a sample of the training notes. The nearer count for more."""
    from scipy import sparse

    rows = np.random.default_rng(0).permutation(corpus.rows("train"))
    rows = rows[: np.searchsorted(corpus.lengths[rows].cumsum(), _MOST_TOKENS) + 1]
    between = np.full(_WINDOW, PADDING, corpus.ids.dtype)
    ids = np.concatenate([part for row in rows for part in (corpus.document(row), between)]).astype(np.int32)
    counts = sparse.csr_matrix((corpus.vocabulary_size,) * 2, dtype=np.float32)
    for distance in range(1, _WINDOW + 1):
        left, right = ids[:-distance], ids[distance:]
        within = (left != PADDING) & (right != PADDING)
        weights = np.full(within.sum(), _WINDOW + 1 - distance, np.float32)
        counts += sparse.csr_matrix((weights, (left[within], right[within])), counts.shape)
    return counts + counts.T
