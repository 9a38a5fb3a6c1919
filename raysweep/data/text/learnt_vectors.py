"""Word vectors from a task's own training notes: the singular vectors of their words' positive mutual information.

That does as well as word2vec (Levy, Goldberg and Dagan, 2015), in seconds, and with no race between threads.
"""

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from raysweep.arrays.corpus import PADDING, Corpus

_WINDOW, _SMOOTHING, _MOST_TOKENS, _SPREAD = 5, 0.75, 10_000_000, 0.1


def learnt_vectors(corpus: Corpus, size: int) -> np.ndarray:
    """(words, size), all of one length but for padding's."""
    counts = _neighbours(corpus).tocoo()
    of_word = np.bincount(counts.row, counts.data, corpus.vocabulary_size)
    of_context = of_word**_SMOOTHING / (of_word**_SMOOTHING).sum()
    information = np.log(counts.data / of_word[counts.row] / of_context[counts.col]).clip(min=0)
    matrix = sparse.csr_matrix((information.astype(np.float32), (counts.row, counts.col)), counts.shape)
    matrix.eliminate_zeros()
    with threadpool_limits(1):  # or the rounding would follow the number of cores
        directions, strengths, _ = randomized_svd(matrix, min(size, corpus.vocabulary_size), n_iter=2, random_state=0)
    vectors = np.pad(directions * np.sqrt(strengths), ((0, 0), (0, size - len(strengths))))
    vectors -= vectors[PADDING + 1 :].mean(axis=0)
    vectors *= _SPREAD * np.sqrt(size) / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
    vectors[PADDING] = 0
    return vectors.astype(np.float32)


def _neighbours(corpus: Corpus) -> sparse.csr_matrix:
    """How often each word is near each other in a sample of the training notes. The nearer count for more."""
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
