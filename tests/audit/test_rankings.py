from itertools import combinations, permutations

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.spatial.distance import jensenshannon
from scipy.special import expit, logit, softmax
from sklearn.metrics import average_precision_score

from raysweep.audit.adversary import adversary_inside
from raysweep.audit.analyses.adversaries import is_unique, not_avoided
from raysweep.audit.analyses.agreement import evidence_precision
from raysweep.audit.measures import ranking


def slab_rows(token_logits, own, epsilon):
    """A α ≤ b, for one label."""
    output = expit(own)
    sides = [(token_logits, logit(output + epsilon))] * int(output + epsilon < 1)
    sides += [(-token_logits, -logit(output - epsilon))] * int(output - epsilon > 0)
    return [row for row, _ in sides], [limit for _, limit in sides]


def test_unique_equals_the_infeasibility_of_a_linear_programme():
    rng, answers = np.random.default_rng(0), []
    for _ in range(200):
        tokens = rng.integers(2, 30)
        attention, token_logits = softmax(rng.normal(0, 4, tokens)), rng.normal(0, 1, (tokens, 2))
        token_logits[attention.argmax()] *= rng.choice([1, 8])
        own, avoided = attention @ token_logits, np.argsort(-attention)[: int(np.ceil(tokens / 10))]
        bounds = [(0, 0 if token in avoided else 1) for token in range(tokens)]
        for label, found in enumerate(is_unique(own, token_logits[not_avoided(ranking(attention, rng))], 0.01)):
            rows = slab_rows(token_logits[:, label], own[label], 0.01)
            solution = linprog(np.zeros(tokens), *rows, np.ones((1, tokens)), [1], bounds)
            assert found == (not solution.success)
            answers.append(found)
    assert 0.2 < np.mean(answers) < 0.8


@pytest.mark.parametrize("seed", range(20))
def test_the_capped_adversary_is_feasible_and_brackets_the_best_vertex(seed):
    rng = np.random.default_rng(seed)
    attention, token_logits = softmax(rng.normal(0, 1.5, 5)), rng.normal(0, 2, 5)
    cap, own = attention.max(), attention @ token_logits
    found = adversary_inside(attention, token_logits[:, None], 0.05, margin=0, cap=cap)
    assert found.attention.max() <= cap + 1e-9
    assert abs(expit(found.attention @ token_logits) - expit(own)) <= 0.05

    rows, limits = slab_rows(token_logits, own, 0.05)
    rows, limits = np.vstack([*rows, np.eye(5), -np.eye(5)]), np.concatenate([limits, [cap] * 5, [0] * 5])
    best = 0
    for tight in map(list, combinations(range(len(rows)), 4)):
        system = np.vstack([rows[tight], np.ones(5)])
        if np.linalg.matrix_rank(system) == 5:
            vertex = np.linalg.solve(system, [*limits[tight], 1])
            if (rows @ vertex <= limits + 1e-9).all():
                best = max(best, jensenshannon(vertex.clip(0), attention) ** 2)
    assert 0.7 * best <= found.jsd <= best + 1e-7 <= found.bound + 2e-7


def test_evidence_precision_is_average_precision_with_chance_at_zero():
    marked, orders = np.array([0, 1, 0, 0, 1, 0], bool), [*map(np.array, permutations(range(6)))]
    found = np.array([evidence_precision(order, marked) for order in orders])
    assert (found.mean(), found.max()) == pytest.approx((0, 1))
    some = [average_precision_score(marked, -np.argsort(order)) for order in orders[::20]]
    assert np.corrcoef(some, found[::20])[0, 1] == pytest.approx(1)
    assert evidence_precision(orders[0], np.zeros(6, bool)) is None


def test_ties_do_not_favour_the_start_of_a_note():
    assert {ranking(np.array([1, 1, 1, 0.0]), np.random.default_rng(seed))[0] for seed in range(30)} == {0, 1, 2}
