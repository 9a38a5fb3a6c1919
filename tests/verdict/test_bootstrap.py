import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import average_precision_score, roc_auc_score

from raysweep.verdict.bootstrap import Bootstrap, interval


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
    assert coverage(by_patient=True, repeats=150).min() >= 0.9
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


def test_seeds_that_disagree_widen_the_interval():
    values = np.repeat([[0.0], [0.5], [1.0]], 500, axis=1)
    estimate, low, high = interval(Bootstrap(np.arange(500), 3, np.random.default_rng(0)).mean(values, values >= 0))
    assert (estimate, low < 0.2, high > 0.8) == (0.5, True, True)
