import numpy as np
import pytest
import torch
from torch.testing import assert_close

from raysweep.audit.analyses import ANALYSES
from raysweep.audit.documents import Extras, as_spans
from raysweep.audit.run import audit_documents
from raysweep.models.batch import Batch
from tests.helpers import (
    EVERY_ENCODER,
    SETTINGS,
    assert_same_rows,
    calibration_of,
    distinct_words,
    documents,
    held_out,
    merged,
    small_model,
    word_scores,
)
from tests.oracles import brute_force


def audit(model, texts, requests, **extras):
    everyone = np.arange(len(texts))
    return merged(audit_documents(model, held_out(texts), everyone, requests, token_cap=300, extras=Extras(**extras)))


def by_hand(model, text):
    """(labels, tokens) attention and token logits."""
    states, layer = model.encode(Batch.of([text])).dense()[0], model.attention
    scores = layer.query.weight @ torch.tanh(states @ layer.inner.weight.T + layer.inner.bias).T
    return scores.softmax(dim=1).detach(), (model.head.weight @ states.T + model.head.bias[:, None]).detach()


def test_each_label_pools_by_its_own_attention():
    model, (text,) = small_model("cnn", "labelwise"), documents([13])
    attention, token_logits = by_hand(model, text)
    assert_close(model(Batch.of([text]))[0], (attention * token_logits).sum(dim=1))
    assert (attention[0] - attention[1]).abs().max() > 0.01


@pytest.mark.parametrize("encoder", EVERY_ENCODER)
def test_each_labels_adversary_equals_brute_force(encoder):
    model, texts = small_model(encoder, "labelwise", sharpen=6), documents([2, 9, 14])
    wanted = [
        brute_force(attention.numpy(), logits.numpy(), 0.01)
        for text in texts
        for attention, logits in zip(*by_hand(model, text), strict=True)
    ]
    rows = audit(model, texts, {"adversary": SETTINGS})
    assert [row["adversary_bound"] for row in rows] == pytest.approx(wanted, abs=1e-6)
    assert [row["adversary_jsd"] for row in rows] == pytest.approx(wanted, abs=1e-3)  # it aims just inside ε
    assert max(wanted) > 0.3


@pytest.mark.parametrize("encoder", EVERY_ENCODER)
def test_a_label_is_audited_as_a_model_of_that_label_alone(encoder):
    model, texts = small_model(encoder, "labelwise"), distinct_words(19, 12, 1)
    requests = dict.fromkeys(ANALYSES.keys() - {"explanations", "specials"}, SETTINGS)
    scores, sample = np.stack([*map(word_scores, range(3))]), np.array([[1, 2, 0], [1, 0, 0], [0, 3, 1]])
    shared = {"donors": {0: texts[1]}, "calibration": (calibration := calibration_of(model, texts))}
    rows = audit(model, texts, requests, word_scores=scores, sample=sample, evidence=as_spans([[0, 1, 3, 5]]), **shared)

    alone, weights = small_model(encoder, "additive", labels=1), model.state_dict()
    for name in ("head.weight", "head.bias", "attention.query.weight"):
        weights[name] = weights[name][[1]]
    alone.load_state_dict(weights)
    extras = {"word_scores": scores[1], "sample": sample[:, [1]], "evidence": as_spans([[0, 0, 3, 5]])}
    extras |= shared | {"calibration": calibration[:, [1]]}
    assert_same_rows(rows[1::3], audit(alone, texts, requests, **extras), tolerance=1e-3)
    assert [row["evidence_precision"] != [None] for row in rows[:3]] == [False, True, False]


def test_sampled_gradients_cover_the_sample_alone():
    model, texts = small_model("frozen", "labelwise"), distinct_words(19, 12)
    sample = np.array([[1, 0, 0], [0, 0, 2]])
    whole, some = (audit(model, texts, {"gradient": {"seed": 0, "sampled": on}}, sample=sample) for on in (False, True))
    assert [row["gradient_tau"] is not None for row in some] == (sample.ravel() > 0).tolist()
    assert_same_rows([some[0], some[5]], [whole[0], whole[5]], tolerance=1e-3)
