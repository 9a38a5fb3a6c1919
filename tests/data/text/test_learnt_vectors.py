from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from raysweep.arrays.corpus import Corpus
from raysweep.data.text.learnt_vectors import learnt_vectors, of_size

WORDS = 14


@pytest.fixture
def corpus():
    """Words 2 to 7 keep company, and so do 8 to 13. The last ten notes are held out."""
    rng = np.random.default_rng(0)
    documents = [rng.integers(2, 8, rng.integers(3, 30)) + 6 * (number % 2) for number in range(50)]
    bounds, splits = np.cumsum([0, *map(len, documents)]), np.repeat([0, 1, 2], [40, 5, 5])
    return Corpus(np.concatenate(documents), bounds, np.zeros((50, 1)), splits, np.ones(WORDS, bool))


def test_they_are_the_singular_vectors_of_the_mutual_information(corpus):
    near = Counter()
    for document in map(corpus.document, corpus.rows("train")):
        for place, word in enumerate(document):
            for other in range(max(0, place - 5), min(len(document), place + 6)):
                near[word, document[other]] += (6 - abs(other - place)) * (other != place)
    counts = np.array([[near[word, other] for other in range(WORDS)] for word in range(WORDS)], float)
    contexts = counts.sum(0) ** 0.75 / (counts.sum(0) ** 0.75).sum()
    with np.errstate(all="ignore"):
        information = np.nan_to_num(np.log(counts / counts.sum(1, keepdims=True) / contexts).clip(min=0))
    left, strengths, _ = np.linalg.svd(information)
    wanted = (left * strengths**0.5)[1:]
    wanted, found = wanted - wanted.mean(axis=0), learnt_vectors(corpus)[1:]
    assert found @ found.T == pytest.approx(wanted @ wanted.T, abs=1e-4)


def test_held_out_notes_have_no_bearing(corpus):
    ids = corpus.ids.copy()
    ids[corpus.bounds[40] :] = 5
    assert np.array_equal(learnt_vectors(replace(corpus, ids=ids)), learnt_vectors(corpus))


@pytest.mark.parametrize("size", [4, 40])
def test_at_any_size_words_that_keep_company_are_near(corpus, size):
    vectors = of_size(learnt_vectors(corpus), size)
    assert vectors.shape == (WORDS, size)
    assert not vectors[0].any()
    assert (vectors[2:] @ vectors[2] > 0).tolist() == [True] * 6 + [False] * 6
