from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score
from torch.testing import assert_close

from raysweep._util.arrays import predictive_scores
from raysweep.arrays.corpus import shuffled_batches, under_cap
from raysweep.errors import Diverged
from raysweep.models.batch import Batch
from raysweep.models.pooled.regression import bag_of_words, fit_regression, log_odds
from raysweep.models.pooled.training import ClassifierFit, TrainingSettings
from tests.helpers import EVERY_ENCODER, KEYWORD, WORDS, keyword_corpus, small_model, some

CORPUS = keyword_corpus()


def new_fit(encoder="projection", corpus=CORPUS, token_cap=10_000, learning_rate=0.02):
    model = small_model(encoder, "additive", labels=1, dtype=torch.float32, sharpen=1)
    return ClassifierFit(model, corpus, TrainingSettings(learning_rate=learning_rate), seed=3, token_cap=token_cap)


@pytest.mark.parametrize("encoder", EVERY_ENCODER)
def test_a_planted_keyword_is_learnt(encoder):
    fit, test = new_fit(encoder), CORPUS.rows("test")
    for _ in range(5):
        fit.run_epoch()
    assert roc_auc_score(CORPUS.labels[test], fit.model.predict(CORPUS, test, 100)) > 0.97


def test_micro_batches_give_the_gradient_of_the_whole_weighted_batch():
    fit, rows = new_fit("bilstm", token_cap=40), CORPUS.rows("train")[:32]
    loss = fit.accumulate_gradients(rows)
    p, y = fit.model(Batch.from_corpus(CORPUS, rows)).sigmoid(), torch.tensor(CORPUS.labels[rows])
    rate = CORPUS.labels[CORPUS.rows("train")].mean()
    expected = -((1 - rate) / rate * y * p.log() + (1 - y) * (1 - p).log()).mean()
    assert_close(loss, expected)
    parameters = list(fit.model.parameters())
    assert_close([parameter.grad for parameter in parameters], list(torch.autograd.grad(expected, parameters)))


def test_a_resumed_fit_equals_an_unbroken_one():
    unbroken, first, second = new_fit("cnn"), new_fit("cnn"), new_fit("cnn")
    for _ in range(3):
        unbroken.run_epoch()
    first.run_epoch()
    second.resume(first.checkpoint())
    second.run_epoch(), second.run_epoch()
    assert_close(second.model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0)
    assert unbroken.best_weights
    assert_close(second.best_weights, unbroken.best_weights, rtol=0, atol=0)


def test_the_best_validation_epoch_is_kept():
    labels = CORPUS.labels.copy()
    labels[CORPUS.rows("validation")] ^= 1  # learning now makes validation worse
    corpus = replace(CORPUS, labels=labels)
    fit, rows = new_fit(corpus=corpus, learning_rate=0.005), corpus.rows("validation")
    aucs = [fit.run_epoch()["validation_roc_auc"] for _ in range(6)]
    fit.keep_best()
    assert roc_auc_score(labels[rows], fit.model.predict(corpus, rows, 100)) == pytest.approx(max(aucs))
    assert max(aucs) > aucs[-1]


def test_test_documents_shape_no_model():
    labels, ids = CORPUS.labels.copy(), CORPUS.ids.copy()
    for row in some(CORPUS.rows("test")):
        labels[row] ^= 1
        ids[CORPUS.bounds[row]] = KEYWORD
    changed = replace(CORPUS, labels=labels, ids=ids)
    fits = new_fit(), new_fit(corpus=changed)
    for fit in fits:
        fit.run_epoch()
    assert fits[0].best_weights
    assert_close(fits[0].best_weights, fits[1].best_weights, rtol=0, atol=0)
    first, second = (fit_regression(corpus, penalty="l1", c=[0.1, 1])[0].beta for corpus in (CORPUS, changed))
    assert np.array_equal(first, second)


def test_nan_is_reported():
    with pytest.raises(Diverged):
        new_fit(learning_rate=1e30).run_epoch()


@pytest.mark.parametrize("seed", range(5))
def test_batches_cover_each_document_once_under_the_cap(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 300, rng.integers(1, 900))
    batches = shuffled_batches(lengths, 7, rng)
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert sum(len(batch) != 7 for batch in batches) <= 1
    groups = list(under_cap(lengths, 250))
    assert sorted(np.concatenate(groups)) == list(range(len(lengths)))
    assert all(len(group) == 1 or len(group) * lengths[group].max() <= 250 for group in groups)


def test_bag_of_words_equals_scikit_learn():
    corpus, rows = replace(CORPUS, in_regression=np.arange(WORDS) >= 9), np.arange(20)
    oracle = TfidfVectorizer(
        analyzer=lambda row: [word for word in corpus.document(row) if word >= 9],
        vocabulary=range(WORDS),
        binary=True,
        use_idf=False,
        lowercase=False,
    )
    assert np.allclose(bag_of_words(corpus, rows).toarray(), oracle.fit_transform(rows).toarray())


def test_the_regression_picks_its_penalty_on_validation_and_finds_the_keyword():
    model, history = fit_regression(CORPUS, penalty="l1", c=[1e-4, 1])
    assert [scores["validation_roc_auc"] for scores in history] == [0.5, 1]
    (scores,) = log_odds(model.beta, CORPUS.in_regression)
    assert scores.argmax() == KEYWORD
    assert np.isneginf(scores[:4]).all()


def test_macro_scores_leave_out_labels_with_one_class():
    labels = np.array([[0, 1], [1, 1], [0, 1], [1, 1]])
    probabilities = np.array([[0.1, 1], [0.4, 1], [0.5, 1], [0.8, 1]])
    expected = {"roc_auc": 0.75, "pr_auc": (1 + 2 / 3) / 2, "brier": (0.01 + 0.36 + 0.25 + 0.04) / 8}
    assert predictive_scores(labels, probabilities) == pytest.approx(expected)
