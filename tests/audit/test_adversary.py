import numpy as np
import pytest
import torch
from scipy.spatial.distance import jensenshannon
from scipy.special import expit, softmax

from analysis.bench import usual_notes
from raysweep.audit import exact_adversary, jsd
from raysweep.audit.adversary.search import search_adversaries
from tests.oracles import brute_force, scipy_jsd


def assert_feasible(found, attention, logits, epsilon):
    assert found.attention.min() >= 0
    assert found.attention.sum() == pytest.approx(1)
    assert np.abs(expit(found.attention @ logits) - expit(attention @ logits)).max() <= epsilon + 1e-12
    assert found.jsd == pytest.approx(scipy_jsd(found.attention, attention), abs=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_one_label_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    for _ in range(20):
        size = rng.integers(1, 14)
        attention = softmax(rng.normal(0, rng.choice([0, 1, 5]), size))
        logits = rng.normal(rng.choice([0, 3, -6]), rng.choice([0.1, 2, 10]), size).round(rng.choice([0, 8]))
        epsilon = rng.choice([0, 1e-4, 0.01, 0.3])
        found = exact_adversary(attention, logits, epsilon)
        assert_feasible(found, attention, logits, epsilon)
        assert found.jsd == pytest.approx(brute_force(attention, logits, epsilon), abs=1e-7)
        assert found.bound == pytest.approx(found.jsd, abs=1e-12)


@pytest.mark.parametrize("epsilon", [0, 0.01, 1])
@pytest.mark.parametrize(
    ("attention", "logits"),
    [
        pytest.param([1], [0.3], id="one token"),
        pytest.param([0.7, 0.2, 0.1], [0.1, 0.1, 0.1], id="equal logits"),
        pytest.param([0.5, 0, 0.5, 0], [1, -4, 2, 5], id="exact zeros"),
        pytest.param([1, 0, 0], [3, 1, 2], id="all on the extreme"),
        pytest.param([0.9, 0.06, 0.04], [60, 45, -20], id="saturated high"),
        pytest.param([0.9, 0.06, 0.04], [-800, -3, 20], id="saturated low"),
    ],
)
def test_edge_cases_equal_brute_force(attention, logits, epsilon):
    attention, logits = np.array(attention, float), np.array(logits, float)
    found = exact_adversary(attention, logits, epsilon)
    assert_feasible(found, attention, logits, epsilon)
    assert found.jsd == pytest.approx(brute_force(attention, logits, epsilon), abs=1e-7)


@pytest.mark.parametrize("shape", ["ties", "rising", "falling", "peaked"])
def test_long_documents_stay_within_their_bound(shape):
    size = 1500
    logits = np.linspace(-30, 30, size)
    attention = softmax(
        {"ties": 0 * logits, "rising": logits / 900, "falling": -logits / 900, "peaked": -abs(logits) / 90}[shape]
    )
    found = exact_adversary(attention, logits, 0)
    assert_feasible(found, attention, logits, 0)
    gaps = logits - attention @ logits
    i, j = np.flatnonzero(gaps < 0)[:, None], np.flatnonzero(gaps > 0)
    w = gaps[j] / (gaps[j] - gaps[i])

    def g(p, q):
        return (p + q) * np.log(p + q) - p * np.log(p) - q * np.log(q)

    truth = np.log(2) - (g(w, attention[i]) + g(1 - w, attention[j])).min() / 2
    assert found.jsd - 1e-12 <= truth <= found.bound + 1e-12 <= found.jsd + 0.001 + 1e-9


@pytest.mark.parametrize("seed", range(15))
def test_several_labels_bracket_brute_force(seed):
    rng = np.random.default_rng(seed)
    attention, logits = softmax(rng.normal(0, 2, 7)), rng.normal(rng.choice([0, 5]), 2, (7, 2))
    epsilon = [0.01, 0.1, 0][seed % 3]
    found = exact_adversary(attention, logits, epsilon)
    assert_feasible(found, attention, logits, epsilon)
    assert found.jsd - 1e-7 <= brute_force(attention, logits, epsilon) <= found.bound + 1e-7


@pytest.mark.parametrize("seed", range(20))
def test_the_tight_bound_closes_on_brute_force(seed):
    rng = np.random.default_rng(seed)
    attention, logits = softmax(rng.normal(0, 2, 8)), rng.normal(rng.choice([0, 5]), 2, (8, 3))
    logits[0] = logits[1]  # a word that comes twice
    epsilon = [0.01, 0.1][seed % 2]
    loose, tight = (exact_adversary(attention, logits, epsilon, tight=tight) for tight in (False, True))
    assert_feasible(tight, attention, logits, epsilon)
    ends = [loose.jsd, tight.jsd, brute_force(attention, logits, epsilon), tight.bound, loose.bound]
    assert np.diff(ends).min() >= -1e-7
    assert tight.bound - tight.jsd < 0.05


def test_several_labels_find_an_unattended_twin():
    found = exact_adversary([1, 0, 0], [[1, -1], [4, 4], [1, -1]])
    assert found.attention[0] == pytest.approx(0)
    assert (found.jsd, found.bound) == pytest.approx((np.log(2), np.log(2)))


def test_the_papers_search_is_feasible_and_never_beats_the_exact_answer():
    rng = np.random.default_rng(0)
    attentions = [softmax(rng.normal(0, 2, size)) for size in (30, 9)]
    logits = [rng.normal(0, 1, (len(attention), 1)) for attention in attentions]
    generators = [np.random.default_rng(seed) for seed in range(2)]
    found = search_adversaries(attentions, logits, generators, epsilon=0.01, steps=500)
    for candidate, attention, own in zip(found, attentions, logits, strict=True):
        assert abs(expit(candidate @ own) - expit(attention @ own)) <= 0.01 + 1e-6
        exact = exact_adversary(attention, own).jsd
        assert exact / 2 < jsd(candidate, attention) <= exact


@pytest.mark.parametrize("labels", [1, 3])
def test_the_searchs_written_out_gradient_follows_autograd(labels):
    rng, head = np.random.default_rng(labels), torch.nn.Identity()
    attention, logits = softmax(rng.normal(0, 2, 40)), rng.normal(0, 1, (40, labels))
    (found,) = search_adversaries([attention], [logits], [np.random.default_rng(0)], epsilon=0.1, steps=60)
    wanted = usual_notes.search(head, torch.tensor(logits), torch.tensor(attention), np.random.default_rng(0), 60, 0.1)
    assert jsd(found, attention) == pytest.approx(wanted, abs=1e-4)


def test_jsd_equals_scipy_and_takes_tensors():
    p, q = np.random.default_rng(0).dirichlet(np.full(9, 0.2), (2, 5))
    assert jsd(p, q) == pytest.approx(jensenshannon(p, q, axis=1) ** 2)
    assert jsd([1, 0], [0, 3]) == pytest.approx(np.log(2))
    assert jsd(torch.tensor(p[0], requires_grad=True), q[0]) == pytest.approx(jensenshannon(p[0], q[0]) ** 2)


@pytest.mark.parametrize(
    ("attention", "logits", "message"),
    [
        ([0.5, 0.5], [1, 2, 3], "shape"),
        ([1, -0.5], [1, 2], "negative"),
        ([1], [np.nan], "finite"),
        ([], [], "one token"),
    ],
)
def test_bad_arguments_are_named(attention, logits, message):
    with pytest.raises(ValueError, match=message):
        exact_adversary(attention, logits)
