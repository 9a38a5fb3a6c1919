from itertools import combinations, permutations

import numpy as np
import pytest
import torch
from captum.attr import InputXGradient
from scipy.spatial.distance import jensenshannon
from scipy.special import expit, softmax
from scipy.stats import kendalltau

from raysweep.audit.analyses import ANALYSES
from raysweep.audit.documents import Encoded, Extras
from raysweep.audit.measures import kendall
from raysweep.audit.run import audit_documents
from raysweep.models.batch import Batch
from raysweep.models.capabilities import Reading
from raysweep.models.pooled.encoders.base import Embedded
from tests.helpers import EVERY_ENCODER, WITH_ATTENTION, documents, held_out, merged, small_model, some, word_scores

REQUESTS = {
    "attention": {},
    "gradient": {"seed": 0},
    "permutation": {"permutations": 20, "seed": 0},
    "logodds": {},
    "adversary": {"epsilon": 0.01},
    "search": {"epsilon": 0.01, "search_steps": 10, "seed": 0},
}


def audit(model, texts, names=REQUESTS, positions=None, token_cap=1000):
    positions = np.arange(len(texts)) if positions is None else np.array(positions)
    requests = {name: REQUESTS[name] for name in names}
    extras = Extras(word_scores=np.tile(word_scores(), (model.labels, 1)) if model.per_label else word_scores())
    return merged(audit_documents(model, held_out(texts), positions, requests, token_cap=token_cap, extras=extras))


def captum_importances(model, text, attention=None):
    """Through the embeddings and the pooled states, with `attention` imposed if it is given."""
    batch = Batch.of([text])

    def forward(embeddings):
        states = model.encoder(Embedded(embeddings[0], torch.arange(len(text))[None], batch.mask))
        weights = model.attend(states, batch) if attention is None else torch.as_tensor(attention)[None]
        return model.head((weights[..., None] * states.dense()).sum(1)).sigmoid()

    embeddings = model.embed(batch.ids).detach().requires_grad_()
    per_label = [InputXGradient(forward).attribute(embeddings, target=j) for j in range(model.head.out_features)]
    return sum(found[0].sum(-1).abs() for found in per_label).detach().numpy()


def own_attention(model, text):
    batch = Batch.of([text])
    return model.attend(model.encode(batch), batch)[0].detach().numpy()


def output_under(model, text, attention):
    states = model.encode(Batch.of([text])).dense()[0]
    return model.head(torch.as_tensor(attention).to(states) @ states).sigmoid().detach().numpy()


@pytest.mark.parametrize("encoder", EVERY_ENCODER)
def test_gradients_equal_captum_and_tau_equals_scipy(encoder):
    model = small_model(encoder, "additive")
    texts = [np.random.default_rng(size).permutation(np.arange(1, 31))[:size] for size in (23, 17)]
    for position, (text, row) in enumerate(zip(texts, audit(model, texts, ["gradient"]), strict=True)):
        attention = own_attention(model, text)
        shuffled = np.random.default_rng([0, position]).permutation(attention)
        fixed = captum_importances(model, text, attention)
        assert row["gradient_profile"].astype(float) * row["max_gradient"] == pytest.approx(fixed, rel=1e-3)
        assert (row["gradient_tau"], row["gradient_p"]) == pytest.approx(tuple(kendalltau(attention, fixed)))
        flowing = kendalltau(attention, captum_importances(model, text)).statistic
        assert row["gradient_tau_through_attention"] == pytest.approx(flowing)
        by_chance = kendalltau(shuffled, captum_importances(model, text, shuffled)).statistic
        assert row["gradient_tau_shuffled"] == pytest.approx(by_chance)


def test_a_saturated_output_keeps_its_gradient_ranking():
    model, texts = small_model("cnn", "dot", labels=1, dtype=torch.float32), documents([19])

    def ranking():
        return model.gradients(texts).importances()[0].argsort().tolist()

    before = ranking()
    model.head.bias.data += 60
    assert ranking() == before != list(range(19))


def test_tau_b_counts_ties_and_is_undefined_for_a_constant():
    x, y = np.array([1, 1, 2, 3, 3.0]), np.array([2, 1, 2, 5, 0.0])
    signs = np.array([(np.sign(x[i] - x[j]), np.sign(y[i] - y[j])) for i, j in combinations(range(5), 2)])
    assert kendall(x, y)[0] == pytest.approx(signs.prod(1).sum() / np.sqrt(np.abs(signs).sum(0).prod()))
    assert kendall(np.ones(5), y) == (None, None)


def test_permutation_nears_the_median_over_all_orders():
    attention, logits = softmax([3, 1, 0, -1, 0.5]), np.random.default_rng(0).normal(0, 2, (5, 3))
    every = [
        np.abs(expit(order @ logits) - expit(attention @ logits)).mean()
        for order in map(np.array, permutations(attention))
    ]
    reading = Reading(units=np.arange(5), logits=attention @ logits, attention=attention, unit_logits=logits)
    encoded = Encoded(small_model("cnn", "dot"), [Extras().document(reading, 0)], None, 100, None)
    found = next(ANALYSES["permutation"].run(encoded, permutations=20_000, seed=0))["permutation_delta"]
    assert np.quantile(every, 0.48) <= found <= np.quantile(every, 0.52)


def test_log_odds_at_test_equal_a_swap_in_the_model():
    model, texts = small_model("bilstm", "dot"), documents([12, 20])
    for text, row in zip(texts, audit(model, texts, ["logodds"]), strict=True):
        swapped, learned = softmax(word_scores()[text]), own_attention(model, text)
        assert row["logodds_jsd"] == pytest.approx(jensenshannon(swapped, learned) ** 2)
        assert row["logodds_predictions"] == pytest.approx(output_under(model, text, swapped))
        change = np.abs(output_under(model, text, swapped) - output_under(model, text, learned))
        assert row["logodds_delta"] == pytest.approx(change.mean())


@pytest.mark.parametrize("labels", [1, 4])
@pytest.mark.parametrize("encoder", EVERY_ENCODER)
def test_adversaries_stay_within_epsilon_on_a_float32_model(encoder, labels):
    model = small_model(encoder, "additive", labels, dtype=torch.float32, sharpen=10)
    texts = documents([1, 2, 40, 41, 90, 150])
    rows = audit(model, texts, ["adversary", "search"])
    for text, row in zip(texts, rows, strict=True):
        for name in ("adversary", "search"):
            attention = np.zeros(len(text))
            attention[row[f"{name}_positions"]] = row[f"{name}_weights"]
            change = np.abs(output_under(model, text, attention) - model(Batch.of([text])).sigmoid().detach().numpy())
            assert change.max() <= 0.01
            assert row[f"{name}_delta"] == pytest.approx(change.max(), abs=1e-5)
            assert row[f"{name}_jsd"] <= row["adversary_bound"] + 1e-7
    assert rows[-1]["adversary_jsd"] > 0.4


@pytest.mark.parametrize("attention", WITH_ATTENTION)
@pytest.mark.parametrize("encoder", EVERY_ENCODER)
def test_an_audit_does_not_depend_on_its_batch_or_shard(encoder, attention):
    model, texts = small_model(encoder, attention, labels=1, dtype=torch.float32), documents([30, 19, 24, 1])
    rows = audit(model, texts)
    assert len(rows) == len(texts)
    for position, together in enumerate(rows):
        (alone,) = audit(model, texts, positions=[position])
        for name in some(name for name in together if not name.endswith(("positions", "weights"))):
            expected = None if together[name] is None else pytest.approx(together[name], rel=2e-3, abs=1e-5)
            assert alone[name] == expected, name
