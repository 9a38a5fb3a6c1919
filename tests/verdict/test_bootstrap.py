import numpy as np
import pytest
from scipy.stats import norm, t
from sklearn.metrics import average_precision_score, roc_auc_score

from analysis.coverage import covered
from raysweep.verdict.bootstrap import Bootstrap, difference, interval, over_patients, ratio, seed_pairs


def coverage(by_patient, repeats):
    """Of a mean and of a ROC AUC, where each of 100 patients has 2 to 8 documents that are much alike."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(repeats):
        patients = np.repeat(np.arange(100), rng.integers(2, 9, 100))
        labels = (rng.random(100) < 0.4)[patients].astype(int)
        noise = 0.96 * rng.normal(size=100)[patients] + 0.28 * rng.normal(size=(3, len(patients)))
        bootstrap = Bootstrap(patients if by_patient else np.arange(len(patients)), 3, rng)
        mean, auc = bootstrap.mean(noise, np.ones(noise.shape)), bootstrap.roc_auc(labels, noise + labels)
        truths = (0, norm.cdf(1 / np.sqrt(2)))
        covered.append(
            [interval(s)[1] <= truth <= interval(s)[2] for s, truth in zip((mean, auc), truths, strict=True)]
        )
    return np.mean(covered, axis=0)


def test_intervals_cover_the_truth_only_because_they_resample_patients():
    assert coverage(by_patient=True, repeats=400).min() >= 0.9
    assert coverage(by_patient=False, repeats=50).max() < 0.8


def test_estimates_equal_plain_calculations():
    rng = np.random.default_rng(0)
    labels, scores, weights = rng.integers(0, 2, 50), rng.integers(0, 6, (2, 50)) / 5, rng.random((2, 50))
    bootstrap = Bootstrap(np.arange(50) // 3, 2, rng)
    assert bootstrap.roc_auc(labels, scores)[0] == pytest.approx(np.mean([roc_auc_score(labels, s) for s in scores]))
    wanted = np.average(scores[:, 1:], weights=weights[:, 1:])
    scores[:, 0] = np.nan
    assert bootstrap.mean(scores, weights)[0] == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("name", "oracle"), [("roc_auc", roc_auc_score), ("average_precision", average_precision_score)]
)
def test_each_resample_equals_scikit_learn_on_the_drawn_patients(name, oracle):
    rng, patients = np.random.default_rng(0), np.arange(90) // 3
    labels, scores = rng.integers(-1, 2, 90), rng.integers(0, 8, 90) / 7
    found = getattr(Bootstrap(patients, 1, np.random.default_rng(1)), name)(labels, scores[None])
    drawn = np.random.default_rng(1).multinomial(30, np.full(30, 1 / 30), 5)[:, patients] * (labels >= 0)
    wanted = [oracle(labels.repeat(times), scores.repeat(times)) for times in (labels >= 0, *drawn)]
    assert found[:6] == pytest.approx(wanted)


def test_a_configurations_half_width_is_the_formula():
    rng = np.random.default_rng(0)
    values = rng.normal(size=400) + np.array([[0.0], [0.1], [0.5]])
    statistic = Bootstrap(np.arange(400), 3, rng).mean(values, np.ones(values.shape))
    by_patients, by_seeds = 1.96 * values[0].std() / 20, t.ppf(0.975, 2) * values.mean(axis=1).std(ddof=1) / np.sqrt(3)
    estimate, low, high = interval(statistic)
    assert (high - estimate, estimate - low) == pytest.approx([np.hypot(by_patients, by_seeds)] * 2, rel=0.005)
    assert np.ptp(interval(over_patients(statistic))) == pytest.approx(2 * by_patients, rel=0.1)
    assert interval(statistic, 0, 0.3)[1:] == (0, 0.3)


@pytest.mark.parametrize(("kind", "seeds"), [("mean", 2), ("mean", 3), ("share", 2), ("share", 3), ("stable", 3)])
def test_intervals_cover_training_where_seeds_vary_four_times_as_much_as_patients(kind, seeds):
    assert covered(kind, seeds, seed_ratio=4, repeats=600) >= 0.93
    assert covered(kind, seeds, seed_ratio=4, repeats=100, patients_alone=True) < 0.7


def test_many_seeds_are_compared_with_their_neighbours_alone_and_the_interval_still_holds():
    assert [len(seed_pairs(seeds)) for seeds in (3, 11, 30, 300)] == [3, 55, 150, 1500]
    assert covered("stable", 20, seed_ratio=4, repeats=200) >= 0.92


def test_two_seeds_are_one_pair_and_give_stable_no_interval():
    bootstrap, apart = Bootstrap(np.arange(50), 2, np.random.default_rng(0)), np.ones((1, 50))
    assert interval(ratio(bootstrap.pair_total(apart), bootstrap.pair_total(4 * apart))) == (0.25, -np.inf, np.inf)


def test_a_difference_between_unequal_numbers_of_seeds_covers_both_trainings():
    def of(*means):
        values = np.repeat(np.array(means)[:, None], 40, axis=1)
        return Bootstrap(np.arange(40), len(means), np.random.default_rng(0)).mean(values, np.ones(values.shape))

    three = of(0.1, 0.2, 0.6)
    assert interval(difference(three, of(0.1))) == pytest.approx(np.array(interval(three)) - 0.1)
    error = np.hypot(np.std([0.1, 0.2, 0.6], ddof=1) / np.sqrt(3), 0.1)
    assert interval(difference(three, of(0.0, 0.2)))[2] == pytest.approx(0.2 + t.ppf(0.975, 1) * error)
