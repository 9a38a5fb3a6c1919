"""Words whose mere presence, or absence, nearly gives a label away."""

import numpy as np
from scipy import sparse

from raysweep.arrays.corpus import UNKNOWN, Corpus

_LEAST_AUC, _LEAST_OF_A_CLASS = 0.95, 10


def leaking_words(corpus: Corpus, rows: np.ndarray) -> list[tuple[int, int, float]]:
    """For each label that has one: the label, its best word, and that word's ROC AUC on the documents in `rows`."""
    present = sparse.csr_array(corpus.presence(rows, np.arange(corpus.vocabulary_size) > UNKNOWN))
    overall, found = present.sum(axis=0), []
    for label, truth in enumerate(corpus.labels[rows].T):
        positives = int(truth.sum())
        if min(positives, len(rows) - positives) >= _LEAST_OF_A_CLASS:
            among = present[np.flatnonzero(truth)].sum(axis=0)
            auc = (1 + np.abs(among / positives - (overall - among) / (len(rows) - positives))) / 2
            found += [(label, int(auc.argmax()), float(auc.max()))] if auc.max() >= _LEAST_AUC else []
    return found
