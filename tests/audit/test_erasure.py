import math

import numpy as np
import pytest
import torch
from captum.attr import FeatureAblation, InputXGradient, IntegratedGradients
from scipy.special import expit

from raysweep.arrays.corpus import PADDING
from raysweep.audit.documents import Extras, as_spans, commonest_labels, draw_donor, plain_sample, sample_weights
from raysweep.audit.methods import METHODS
from raysweep.audit.methods.base import Sample
from raysweep.audit.run import audit_documents
from raysweep.models.batch import Batch
from raysweep.models.pooled.encoders.base import Embedded
from tests.helpers import EVERY_ENCODER, MASK, WITH_ATTENTION, assert_same_rows, documents, held_out, small_model

SETTINGS = {"integration_steps": 8, "slow_leave_one_out": False, "seed": 0}


def logits(model, text):
    return model(Batch.of([np.asarray(text)]))[0].detach().numpy()


def erase(model, texts, token_cap=500, sample=None, **settings):
    requests, positions = {"erasure": SETTINGS | settings}, np.arange(len(texts))
    found = audit_documents(
        model, held_out(texts), positions, requests, token_cap=token_cap, extras=Extras(sample=sample)
    )
    return found["erasure"]


def sample_of(model, texts, labels, **settings):
    ((_, readings, _),) = model.read(held_out(texts), np.arange(len(texts)), 500)
    read = [Extras().document(reading, position) for position, reading in enumerate(readings)]
    return Sample(model, list(zip(read, labels, strict=True)), settings, token_cap=100)


@pytest.mark.parametrize("attention", ["additive", "none"])
@pytest.mark.parametrize("encoder", EVERY_ENCODER)
def test_signed_gradient_methods_equal_captum(encoder, attention):
    model, texts = small_model(encoder, attention), documents([21, 14, 21])
    sample = sample_of(model, texts, [2, 0, 1], integration_steps=12)
    found = {name: METHODS[name].scores(sample) for name in ("gradient", "integrated")}
    from_zero = METHODS["integrated"].for_columns(sample) or found["integrated"]
    for number, (document, label) in enumerate(sample.pairs):

        def forward(embeddings, text=document.units):
            batch = Batch.of([text] * len(embeddings))
            index = torch.arange(batch.ids.numel()).view_as(batch.ids)
            return model.pool(model.encoder(Embedded(embeddings.flatten(0, 1), index, batch.mask)), batch)

        embeddings = model.embed(torch.tensor(document.units)[None]).detach().requires_grad_()
        mask = model.embed(torch.full((1, len(document.units)), MASK)).detach() if encoder == "transformer" else 0
        for scores, baseline in ((found["integrated"], mask), (from_zero, 0)):
            wanted = IntegratedGradients(forward).attribute(embeddings, baseline, target=label, n_steps=12)
            assert scores[number] == pytest.approx(wanted[0].sum(-1).detach().numpy(), rel=1e-4, abs=1e-7)
        wanted = InputXGradient(forward).attribute(embeddings, target=label)[0].detach()
        assert found["gradient"][number] == pytest.approx(wanted.sum(-1).numpy())
        if attention != "none":
            attingrad = METHODS["attingrad"].scores(sample)[number]
            assert attingrad == pytest.approx(document.attention * wanted.norm(dim=-1).numpy())


@pytest.mark.parametrize("attention", [*WITH_ATTENTION, "none"])
@pytest.mark.parametrize("encoder", EVERY_ENCODER)
def test_leave_one_out_equals_captums_ablation(encoder, attention):
    model = small_model(encoder, attention)
    model = model.for_label(1) if model.per_label else model

    def without_blanks(ids):
        return model(Batch.of([row[row != PADDING].long().numpy() for row in ids]))

    # Log odds give words under 4 no attention, so the last text has none left once its 9 is deleted.
    for text in (*documents([2, 5, 19]), np.array([1, 2, 9, 3])):
        wanted = FeatureAblation(without_blanks).attribute(torch.tensor(text)[None].double(), baselines=PADDING)
        found = logits(model, text) - model.leave_one_out(text, token_cap=40)
        assert pytest.approx(wanted.detach().numpy(), abs=1e-5) == found.T
        (scores,) = METHODS["loo"].scores(sample_of(model, [text], [0], slow_leave_one_out=True))
        assert scores == pytest.approx(wanted[0].detach().numpy(), abs=1e-5)


def test_leave_one_out_holds_when_one_token_has_all_the_attention():
    model, (text,) = small_model("cnn", "dot", sharpen=3000), documents([15])
    wanted = [logits(model, np.delete(text, token)) for token in range(15)]
    assert model.leave_one_out(text, token_cap=500) == pytest.approx(np.array(wanted), rel=1e-6)


@pytest.mark.parametrize("encoder", EVERY_ENCODER)
def test_erasure_equals_deleting_tokens_by_hand(encoder):
    model, text = small_model(encoder, "additive"), np.random.default_rng(0).permutation(np.arange(1, 28))
    (row,) = erase(model, [text])
    batch, own = Batch.of([text]), expit(logits(model, text))
    order = model.attend(model.encode(batch), batch)[0].argsort(descending=True).tolist()
    tops = [set(order[: math.ceil(27 * share)]) for share in (0.01, 0.05, 0.1, 0.2, 0.5)]

    def drops(keep):
        outputs = [expit(logits(model, [w for t, w in enumerate(text) if (t in top) == keep])) for top in tops]
        return np.where(own >= 0.5, own - outputs, outputs - own)

    assert row["attention_erasure"] == pytest.approx(np.abs(drops(False)).mean(axis=0))
    assert row["attention_comprehensiveness"] == pytest.approx(drops(False).mean(axis=0))
    assert row["attention_sufficiency"] == pytest.approx(drops(True).mean(axis=0))
    assert (row["loo_erasure"][0] is None) == (encoder in ("bilstm", "transformer"))


def test_erasure_keeps_to_its_sample_and_does_not_depend_on_its_batch():
    model, texts = small_model("bilstm", "dot"), documents([20, 1, 17, 12])
    sample = np.array([[2, 0, 0], [1, 1, 0], [0, 0, 0], [0, 3, 0.0]])
    together, alone = (erase(model, texts, cap, sample, slow_leave_one_out=True) for cap in (5000, 20))
    assert [row["sample_weight"] for row in together] == [[2, None, None], [1, 1, None], None, [None, 3, None]]
    assert together[0]["loo_erasure"][0] > 0
    assert_same_rows(together, alone)


@pytest.mark.parametrize(("positives", "wanted"), [(100, (50, 50)), (12, (12, 88)), (0, (0, 100))])
def test_a_sample_is_stratified_and_its_weights_restore_each_class(positives, wanted):
    positive = np.column_stack([np.arange(1000) < positives, np.zeros(1000, bool)])
    weights = sample_weights(positive, np.array([0]), 100, seed=0)
    classes = np.split(weights[:, 0], [positives])
    assert tuple(map(np.count_nonzero, classes)) == wanted
    assert [part.sum() for part in classes] == pytest.approx([positives, 1000 - positives])
    assert not weights[:, 1].any()
    assert commonest_labels(np.array([[0, 1, 1], [0, 0, 1]] * 200, np.int8), 2).tolist() == [2, 1]


def test_an_explanation_is_scored_as_attention_is():
    model, texts = small_model("bilstm", "additive"), documents([23, 9])
    batch = Batch.of(texts[:1])
    attention = model.attend(model.encode(batch), batch)[0].detach().numpy()
    # For label 2: attention itself with its sign turned and in two halves, and then a highlight of one token.
    spans = [(0, 2, t, t + 1, 0, -weight / 2) for t, weight in enumerate(attention)] * 2 + [(0, 2, 4, 5, 1, 1)]
    extras, requests = Extras(explanations=as_spans(spans)), {"explanations": {"seed": 0, "sample": 2}}
    rows = audit_documents(model, held_out(texts), np.arange(2), requests, token_cap=500, extras=extras)["explanations"]
    (copied, highlight), own = rows[0]["explained"], erase(model, texts)[0]
    assert rows[1]["explained"] == []
    assert (copied["label"], copied["tau"], highlight["explanation"]) == (2, pytest.approx(1), 1)
    for measure in ("erasure", "comprehensiveness", "sufficiency"):
        assert copied[measure] == highlight[f"attention_{measure}"] == pytest.approx(own[f"attention_{measure}"][2])
        assert copied[f"random_{measure}"] == pytest.approx(own[f"random_{measure}"][2])
    assert highlight["erasure"] != pytest.approx(copied["erasure"])


def test_a_sample_among_some_documents_stands_for_those_alone():
    positive, among = np.arange(1000)[:, None] % 10 == 0, np.arange(1000)[:, None] < 300
    weights = sample_weights(positive, np.array([0]), 40, 0, among)
    assert (weights[positive].sum(), weights[~positive].sum(), weights[~among].sum()) == pytest.approx((30, 270, 0))
    assert (plain_sample(among, 40, 0) & among).sum() == plain_sample(among, 40, 0).sum() == 40
    whole = sample_weights(positive, np.array([0]), 40, 0)
    assert (sample_weights(positive, np.array([0]), 40, 0, np.ones_like(among)) == whole).all()


def test_a_donor_is_another_patient():
    patients = np.array([0] * 20 + [1])
    assert {draw_donor(patients, position, seed=0) for position in range(20)} == {20}
    assert draw_donor(patients[:20], 3, seed=0) is None
