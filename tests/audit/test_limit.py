"""Signed drops and their limit, against trying every deletion."""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.special import expit, softmax

from raysweep.audit.documents import Extras, as_spans
from raysweep.audit.limit import best_deletion
from raysweep.audit.run import audit_documents
from raysweep.models.pooled.regression import Regression, RegressionModel, bag_of_words
from tests.helpers import SETTINGS, WORDS, calibration_of, distinct_words, documents, held_out, small_model, some

SHARES = (0.01, 0.05, 0.1, 0.2, 0.5)


def counts(text):
    return [min(math.ceil(share * len(text)), len(text) - 1) for share in SHARES]


def audited(model, texts, token_cap=500, settings=SETTINGS, **extras):
    """Each document's row. Its donor is the next."""
    donors = dict(enumerate([*texts[1:], texts[0]]))
    given = replace(Extras(calibration=calibration_of(model, texts), donors=donors), **extras)
    requests, everyone = dict.fromkeys(("erasure", "drops"), settings), np.arange(len(texts))
    found = audit_documents(model, held_out(texts), everyone, requests, token_cap=token_cap, extras=given)
    return [drops | scores for scores, drops in zip(*found.values(), strict=True)]


def drops(row, column="drop", label=0):
    return {record["method"]: record[column] for record in row["drops"] if record["label"] == label}


def falls(model, text, variants, label=0):
    whole, *after = expit(0.7 * model.logits_of([text, *variants], 5000)[:, label] + 0.2)
    return (whole - np.array(after)) * (1 if whole >= 0.5 else -1)


def brute_force(model, text, label=0):
    by_level = ([np.delete(text, list(gone)) for gone in combinations(range(len(text)), n)] for n in counts(text))
    return np.mean([falls(model, text, variants, label).max() for variants in by_level])


def regression():
    rng = np.random.default_rng(0)
    return RegressionModel(Regression(3 * rng.normal(size=(2, WORDS)), rng.normal(size=2)), np.arange(WORDS) >= 4)


@pytest.mark.parametrize("sharpen", [3, 60])
@pytest.mark.parametrize("attention", ["additive", "dot", "logodds", "uniform"])
def test_the_projections_limit_equals_brute_force(attention, sharpen):
    model = small_model("projection", attention, sharpen=sharpen)
    # Log odds give words under 4 no attention, so the last text's falls level once its 9 is gone.
    texts = [*documents([1, 2, 3, 6, 9, 11, 12, 12]), np.array([1, 2, 9, 3, 2])]
    for text, row in zip(texts, audited(model, texts), strict=True):
        for label in range(3):
            assert drops(row, label=label)["limit"] == pytest.approx(brute_force(model, text, label), abs=1e-8)


@pytest.mark.parametrize("spread", [0, 1, 30, 400])
def test_the_best_deletion_is_found_however_peaked_the_attention(spread):
    rng = np.random.default_rng(spread)
    for _ in range(60):
        size = rng.integers(2, 10)
        scores, logits, count = spread * rng.normal(size=size), rng.normal(size=size).round(1), rng.integers(size)

        def left(gone, scores=scores, logits=logits):
            return softmax(np.delete(scores, list(gone))) @ np.delete(logits, list(gone))

        found = best_deletion(scores, logits, count)
        assert len(set(found)) == count
        assert left(found) == pytest.approx(min(map(left, combinations(range(size), count))), abs=1e-7)


@pytest.mark.parametrize("encoder", ["cnn", "bilstm"])
def test_a_short_documents_limit_is_at_least_greedy_deletions_and_at_most_the_best(encoder):
    model, texts = small_model(encoder, "additive"), documents([7, 9, 11])
    for text, row in zip(texts, audited(model, texts), strict=True):
        left = [text]
        while len(left) <= counts(text)[-1]:
            options = [np.delete(left[-1], unit) for unit in range(len(left[-1]))]
            left.append(options[falls(model, text, options).argmax()])
        greedy = falls(model, text, [left[count] for count in counts(text)]).mean()
        assert greedy - 1e-9 <= drops(row)["limit"] <= brute_force(model, text) + 1e-9


@pytest.mark.parametrize("encoder", ["cnn", "bilstm", "regression"])
def test_on_long_documents_the_search_goes_past_every_method(encoder):
    model = regression() if encoder == "regression" else small_model(encoder, "additive", sharpen=8)
    rows = audited(model, documents([60, 70, 80, 90]))
    limit, *others = (
        np.mean([drops(row)[name] for row in rows]) for name in ["limit", *drops(rows[0]).keys() - {"limit"}]
    )
    best_by_document = np.mean([max(drop for name, drop in drops(row).items() if name != "limit") for row in rows])
    assert limit > 1.03 * best_by_document >= max(others)


def test_the_limits_replacement_is_of_the_units_that_are_best_to_delete():
    model, (text, donor) = small_model("projection", "additive", sharpen=3), distinct_words(9, 10)
    replaced = []
    for count in counts(text):
        options = [list(gone) for gone in combinations(range(9), count)]
        best = options[falls(model, text, [np.delete(text, gone) for gone in options]).argmax()]
        replaced.append(np.where(np.isin(np.arange(9), best), donor[:9], text))
    found = drops(audited(model, [text, donor])[0], "replacement_drop")["limit"]
    assert found == pytest.approx(falls(model, text, replaced).mean())


@pytest.mark.parametrize("encoder", ["projection", "cnn", "bilstm", "transformer"])
def test_drops_equal_deleting_and_replacing_by_hand(encoder):
    model, texts, signs = small_model(encoder, "additive"), distinct_words(27, 11), set()
    for offset in (-20, 20):  # each class in turn
        calibration = replace(calibration_of(model, texts), positive=np.full((2, 3), offset > 0))
        row, text, donor = audited(model, texts, calibration=calibration)[0], texts[0], np.tile(texts[1], 3)[:27]
        sign = np.sign(offset)
        for record in some(one for one in row["scores"] if one["label"] == 1 and one["method"] != "random"):
            scores = record["scores"].astype(float)
            if len(set(np.abs(scores))) < len(scores):  # float16 has tied two
                continue
            order = np.argsort(-sign * scores if record["signed"] else -scores)
            deleted = [np.delete(text, order[:count]) for count in counts(text)]
            replaced = [np.where(np.isin(np.arange(27), order[:count]), donor, text) for count in counts(text)]
            for column, variants in (("drop", deleted), ("replacement_drop", replaced)):
                whole, *after = expit(0.7 * model.logits_of([text, *variants], 500)[:, 1] + 0.2)
                assert drops(row, column, 1)[record["method"]] == pytest.approx(sign * (whole - np.mean(after)))
            signs.add((sign, record["signed"]))
    assert len(signs) == 4


def test_contributions_sum_to_the_calibrated_log_odds():
    model, texts = small_model("bilstm", "dot"), documents([12, 8])
    (record,) = (
        one for one in audited(model, texts)[0]["scores"] if (one["method"], one["label"]) == ("contribution", 2)
    )
    total = record["largest"] * record["scores"].astype(float).sum()
    assert total == pytest.approx(0.7 * model.logits_of(texts, 99)[0, 2] + 0.2, abs=2e-3)


def test_each_distinct_variant_is_scored_once_and_a_context_free_one_by_no_pass(monkeypatch):
    for encoder, calls in (("cnn", 2), ("projection", 0)):  # one for each analysis
        model, texts, seen = small_model(encoder, "additive"), documents([30, 25]), []
        calibration, plain = calibration_of(model, texts), model.logits_of
        monkeypatch.setattr(f"{__name__}.calibration_of", lambda *_, fixed=calibration: fixed)
        model.logits_of = lambda variants, cap, seen=seen, plain=plain: seen.append(variants) or plain(variants, cap)
        audited(model, texts)
        assert len(seen) == calls
        assert all(len({tuple(variant) for variant in variants}) == len(variants) > 100 for variants in seen)


def test_the_regression_is_audited_as_it_predicts():
    model, texts = regression(), [*documents([25, 9]), np.array([1, 2]), np.array([7, 7, 1, 9])]
    fitted = Regression(model.coefficients(np.arange(WORDS)).T, model.logits_of([np.array([1])], 9)[0])
    corpus = held_out(texts)
    assert expit(model.logits_of(texts, 9)) == pytest.approx(fitted.predict(bag_of_words(corpus, np.arange(4))))
    for text in texts:
        without = [np.delete(text, unit) for unit in range(len(text))]
        assert model.leave_one_out(text, 9) == pytest.approx(model.logits_of(without, 9))
        assert model.without_each_word(text) == pytest.approx(model.logits_of([text[text != word] for word in text], 9))
    assert set(drops(audited(model, texts)[0])) == {"coefficient", "loo", "random", "chance", "limit"}


def test_a_supplied_explanation_is_scored_as_the_method_that_it_copies():
    model, texts = small_model("cnn", "additive"), distinct_words(20, 14)
    (scores,) = model.scaled_gradients(texts[:1], [1], np.ones(1), 99)[0]
    spans = as_spans(
        [(0, 1, t, t + 1, n, abs(score) if n else score) for t, score in enumerate(scores) for n in (0, 1)]
    )
    found = drops(audited(model, texts, supplied=spans)[0], label=1)
    assert found["0"] == pytest.approx(found["gradient"]) != found["1"]
    row = audited(model, texts, supplied=spans, sample=np.zeros((2, 3)))[0]
    assert ({"0", "gradient"} <= {record["method"] for record in row["scores"]}, row["sample_weight"]) == (True, None)


def test_a_stopped_method_is_not_run_and_signed_attention_is_attention_with_contributions_signs():
    model, texts = small_model("cnn", "additive"), distinct_words(20, 14)
    whole = audited(model, texts)[0]
    scores = {record["method"]: record["scores"] for record in whole["scores"] if record["label"] == 1}
    signed = scores["attention"].astype(float) * np.sign(scores["contribution"])
    spans = as_spans([(0, 1, t, t + 1, 0, score) for t, score in enumerate(signed)])
    row = audited(model, texts, supplied=spans, stopped={1: ["contribution", "integrated"]})[0]
    assert drops(row, label=0).keys() - drops(row, label=1).keys() == {"contribution", "integrated"}
    assert drops(row, label=1)["signed attention"] == drops(row, label=1)["0"] != drops(row, label=1)["attention"]
