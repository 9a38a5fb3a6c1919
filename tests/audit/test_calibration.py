import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from raysweep.audit.calibration import calibrate, fit_line

NONE = np.empty((0, 1)), np.empty((0, 1))


def split(size, rate, seed, apart=2.0):
    rng = np.random.default_rng(seed)
    truth = (rng.random((size, 1)) < rate).astype(int)
    return rng.normal(apart * truth - 4), truth


@pytest.mark.parametrize("apart", [0.5, 2, 30])
def test_the_line_equals_scikit_learns_on_platts_targets(apart):
    log_odds, truth = (values[:, 0] for values in split(400, 0.1, 0, apart))
    ones, zeros = truth.sum(), (1 - truth).sum()
    targets, weights = np.where(truth, (ones + 1) / (ones + 2), 1 / (zeros + 2)), np.where(truth, 1 / ones, 1 / zeros)
    wanted = LogisticRegression(C=np.inf, tol=1e-12, max_iter=10_000).fit(
        np.tile(log_odds, 2)[:, None], np.repeat([1, 0], 400), np.append(weights * targets, weights * (1 - targets))
    )
    assert fit_line(log_odds, truth) == pytest.approx((wanted.coef_.item(), wanted.intercept_.item()), rel=1e-4)


@pytest.mark.parametrize("validation", [split(300, 0.1, 1), NONE])
@pytest.mark.parametrize(("scale", "shift"), [(1e-3, 0), (40, 300), (1, -25)])
def test_a_scale_or_a_shift_changes_no_calibrated_probability(validation, scale, shift):
    log_odds, truth = split(300, 0.1, 2)
    plain = calibrate(validation, (log_odds, truth), np.arange(300))
    moved = calibrate((scale * validation[0] + shift, validation[1]), (scale * log_odds + shift, truth), np.arange(300))
    assert moved(scale * log_odds + shift) == pytest.approx(plain(log_odds), abs=1e-6)
    assert (moved.positive == plain.positive).all()


def test_a_rare_outcome_that_the_model_never_puts_over_a_half_gets_its_class():
    log_odds, truth = split(3000, 0.02, 0, apart=3)
    log_odds -= 3
    found = calibrate(
        (split(3000, 0.02, 1, apart=3)[0] - 3, split(3000, 0.02, 1)[1]), (log_odds, truth), np.arange(3000)
    )
    assert expit(log_odds).max() < 0.5
    assert min(found.positive[truth == 1].mean(), 1 - found.positive[truth == 0].mean()) > 0.85
    assert not found.cross_fitted.any()


def test_a_threshold_is_on_the_models_own_probability():
    log_odds, truth = split(300, 0.2, 0)
    found = calibrate(split(300, 0.2, 1), (log_odds, truth), np.arange(300), threshold=0.2)
    assert (found.positive == (log_odds >= logit(0.2))).all()
    assert (found.positive != (found(log_odds) >= 0.5)).any()


def test_validation_alone_decides_the_line_and_cross_fitting_never_sees_a_patients_own_rows():
    (log_odds, truth), patients = split(300, 0.3, 0), np.arange(300) // 3
    changed = log_odds + 5 * (patients == 7)[:, None]
    first, second = (calibrate(NONE, (values, truth), patients) for values in (log_odds, changed))
    assert first.cross_fitted.all()
    assert (first.slope == second.slope)[patients == 7].all()
    assert (first.slope != second.slope).mean() == pytest.approx(0.8)
    first, second = (calibrate(split(99, 0.3, 1), test, patients) for test in ((log_odds, truth), (changed, 1 - truth)))
    assert (first.slope == second.slope).all()


def test_a_model_that_is_backwards_or_constant_gets_no_slope():
    log_odds, truth = (values[:, 0] for values in split(200, 0.3, 0))
    assert fit_line(-log_odds, truth) == fit_line(0 * log_odds, truth) == fit_line(log_odds, 0 * truth) == (0, 0)
