from itertools import permutations

import numpy as np
import pytest
from scipy.stats import kstest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

from raysweep.temporal import prior_test
from raysweep.temporal.prior_test import Moments, held_out_shares, permutation_test


def groups_of(variables, *members):
    return np.array([np.isin(np.arange(variables), group) for group in members])


def folds_of(values, count=3):
    fold = np.arange(len(values)) % count
    return [(values[fold != number], values[fold == number]) for number in range(count)]


def moments_of(values):
    return [Moments.of(*fold) for fold in folds_of(values)]


def tangled(variables, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(90, variables)) @ rng.normal(size=(variables, variables)) + rng.normal(size=variables)


def by_scikit_learn(training, held_out, membership):
    fitted, scored, missed, total = [], [], 0, 0
    for members in membership:
        pca = PCA(1, svd_solver="full").fit(training[:, members])
        fitted.append(pca.transform(training[:, members]))
        scored.append(pca.transform(held_out[:, members]))
        missed += np.square(held_out[:, members] - pca.inverse_transform(scored[-1])).sum()
        total += np.square(held_out[:, members] - pca.mean_).sum()
    rebuilt = LinearRegression().fit(np.hstack(fitted), training).predict(np.hstack(scored))
    return 1 - missed / total, 1 - np.square(held_out - rebuilt).sum() / np.square(held_out - training.mean(0)).sum()


@pytest.mark.parametrize(
    "members",
    [([0, 3, 4], [1, 2], [5]), ([0, 1], [4]), ([0, 1, 2], [2, 3]), ([0, 1], [0, 1], [2, 5])],
    ids=["a partition", "some in no group", "overlapping", "a group twice"],
)
def test_the_scores_equal_scikit_learns(members):
    fold, membership = folds_of(tangled(6))[0], groups_of(6, *members)
    deals = np.array([membership, membership[:, ::-1]])
    expected = np.array([by_scikit_learn(*fold, deal) for deal in deals])
    assert held_out_shares(Moments.of(*fold), deals) == pytest.approx(expected)


def test_p_is_that_of_trying_every_deal_on_the_mean_over_folds():
    values, membership = tangled(5), groups_of(5, [0, 3], [1, 2], [4])
    deals = {deal.tobytes(): deal for order in permutations(range(5)) for deal in [membership[:, order]]}
    exact = np.array(
        [np.mean([by_scikit_learn(*fold, deal) for fold in folds_of(values)], 0) for deal in deals.values()]
    )
    found = permutation_test(moments_of(values), membership, 5000, seed=0)
    for comparison, scores in zip(found, exact.T, strict=True):
        assert comparison.prior_score == pytest.approx(scores[0])
        assert comparison.p_value == pytest.approx(np.mean(scores >= scores[0] - 1e-9), abs=0.02)
        assert (comparison.shuffled_mean, comparison.shuffled_sd) == pytest.approx((scores.mean(), scores.std()), 0.03)
        assert comparison.least_p_value == pytest.approx(1 / 15, abs=0.01)


def test_planted_groups_are_found_and_groups_across_them_are_not():
    rng, planted = np.random.default_rng(0), np.repeat(np.eye(4, dtype=bool), 3, axis=1)
    folds = moments_of(rng.normal(size=(600, 4)) @ planted + rng.normal(0, 0.7, (600, 12)))
    assert [one.p_value for one in permutation_test(folds, planted, 199, seed=0)] == [1 / 200, 1 / 200]
    assert min(one.p_value for one in permutation_test(folds, np.tile(np.eye(4, dtype=bool), 3), 199, seed=0)) > 0.2


def test_p_is_uniform_for_a_random_prior_though_the_folds_agree():
    rng, folds = np.random.default_rng(0), moments_of(tangled(12))
    priors = (rng.permutation(np.repeat(np.eye(4, dtype=bool), 3, axis=1), axis=1) for _ in range(200))
    p = np.array([[one.p_value for one in permutation_test(folds, prior, 99, 1 + n)] for n, prior in enumerate(priors)])
    for of_measure in p.T:
        assert kstest(of_measure, "uniform").pvalue > 0.01
        assert 0.01 <= np.mean(of_measure <= 0.05) <= 0.1


def test_groups_of_one_can_show_nothing():
    found = permutation_test(moments_of(tangled(4)), np.eye(4, dtype=bool), 50, seed=0)
    assert [(one.p_value, one.least_p_value) for one in found] == [(1, 1), (1, 1)]


def test_variables_that_never_vary_are_not_dealt():
    values, membership = tangled(6), groups_of(8, [0, 1, 6], [2, 3, 4], [7])
    folds = moments_of(np.pad(values, [(0, 0), (0, 2)]))
    found, expected = (
        permutation_test(*one, 50, 0) for one in [(folds, membership), (moments_of(values), membership[:2, :6])]
    )
    assert [vars(one) for one in found] == [pytest.approx(vars(one)) for one in expected]
    assert permutation_test(folds, membership[2:], 50, 0) == []


def test_the_result_does_not_depend_on_how_many_deals_are_scored_at_once(monkeypatch):
    arguments = moments_of(tangled(6)), groups_of(6, [0, 1, 2], [3, 4]), 50, 0
    expected = permutation_test(*arguments)
    monkeypatch.setattr(prior_test, "_CELLS_AT_ONCE", 7 * 6**2)
    assert [vars(one) for one in permutation_test(*arguments)] == [pytest.approx(vars(one)) for one in expected]
