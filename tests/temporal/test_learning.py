import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.metrics import r2_score

from raysweep.arrays.stays import Scaling, Stays, fold_patients
from raysweep.models.fitting import seeded
from raysweep.temporal import CELLS, explainability
from raysweep.temporal.autoencoder import Autoencoder, Design
from raysweep.temporal.evaluation import dependence, mean_r2, measure, pca_control, prior_mass
from raysweep.temporal.training import AutoencoderFit, AutoencoderSettings

NAN = np.nan
GROUPS = np.repeat(np.eye(3, dtype=bool), 2, axis=1)


def stays_of(*patients):
    values = np.concatenate(patients).astype(float)
    return Stays(values, np.cumsum([0, *map(len, patients)]), np.full(len(values), NAN))


def grouped_stays(seed):
    """Three hidden courses, each seen through two noisy variables. The outcome is the sign of the first."""
    rng = np.random.default_rng(seed)
    courses = lfilter([0.6], [1, -0.8], rng.normal(size=(120, 12, 3)), axis=1).reshape(-1, 3)
    values = courses @ GROUPS + rng.normal(0, 0.2, (len(courses), 6))
    return Stays(values.astype(np.float32), np.arange(121) * 12, (courses[:, 0] > 0).astype(float))


def train(strength, prior, cell="minimal", recipe="tuned"):
    with seeded(0):
        model = Autoencoder(Design(variables=6, dimensions=3, decoder_size=16, observer_size=8, cell=cell))
    settings = AutoencoderSettings(epochs=30, batch_size=20, learning_rate=0.02, recipe=recipe)
    fit = AutoencoderFit(
        model, grouped_stays(0), grouped_stays(1), settings, strength=strength, membership=prior, seed=0
    )
    for _ in range(settings.epochs):
        fit.run_epoch()
    fit.keep_best()
    return model, *measure(model, grouped_stays(2), np.ones((1440, 6), bool), fit.log_prior)


@pytest.mark.parametrize(("cell", "recipe"), [("minimal", "plain"), *((cell, "tuned") for cell in CELLS)])
def test_under_the_true_prior_the_observer_and_the_encoder_follow_the_groups(cell, recipe):
    model, scores, q = train(1, GROUPS, cell, recipe)
    assert prior_mass(q, GROUPS) > 0.95
    assert min(scores["reconstruction_r2"], scores["observer_r2"]) > 0.85
    own = np.diag(dependence(model, grouped_stays(2), grouped_stays(0), GROUPS, np.random.default_rng(0)))
    assert own.min() > 0.8  # chance is a third


def test_a_wrong_prior_costs_more_than_the_true_one():
    true, wrong = (train(1, prior)[1] for prior in (GROUPS, np.roll(GROUPS, 1, axis=1)))
    assert wrong["reconstruction_r2"] + wrong["observer_r2"] < true["reconstruction_r2"] + true["observer_r2"]


def test_without_a_prior_each_dimension_settles_on_one_group():
    assert (train(1, None)[2] @ GROUPS.T).max(axis=1).min() > 0.9
    assert (train(0, None)[2] @ GROUPS.T).max(axis=1).min() < 0.8


def test_an_observer_told_nothing_recovers_a_black_boxs_groups():
    values = grouped_stays(0).values
    assert prior_mass(explainability(values, np.tanh(values @ GROUPS.T / 3), steps=500).attention, GROUPS) > 0.95


def test_dependence_catches_an_encoder_that_ignores_the_prior():
    model = Autoencoder(Design(variables=6, dimensions=3)).requires_grad_(False)
    for parameter in model.encoder.parameters():
        parameter.zero_()
    model.encoder.candidate.weight[[0, 1, 2], [2, 4, 5]] = 1
    found = dependence(model, grouped_stays(2), grouped_stays(0), GROUPS, np.random.default_rng(0))
    assert found.tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 1]]


def test_pca_and_the_probe_find_the_hidden_courses():
    scores = pca_control(grouped_stays(0), grouped_stays(2), np.ones((1440, 6), bool), 3)
    assert scores["reconstruction_r2"] == pytest.approx(1 - 0.02 / grouped_stays(2).values.var(), abs=0.005)
    assert scores["probe_roc_auc"] > 0.97


def test_r2_equals_scikit_learn_without_the_constant_columns():
    truth, estimate = np.random.default_rng(0).normal(size=(2, 30, 4))
    truth[:, 3] = 1
    assert mean_r2(truth, estimate) == pytest.approx(r2_score(truth[:, :3], estimate[:, :3]))
    counted = np.repeat(np.arange(30)[:, None] < 9, 4, axis=1)
    assert mean_r2(truth, estimate, counted) == pytest.approx(r2_score(truth[:9, :3], estimate[:9, :3]))


def test_gaps_are_carried_forward_within_a_patient_then_take_the_training_median():
    training = stays_of([[1, NAN, 7], [NAN, NAN, 7], [3, NAN, 7]], [[NAN, NAN, 7], [8, NAN, NAN]])
    scaling = Scaling.fit(training)
    filled = np.array([1, 1, 3, 3, 8])
    assert scaling.apply(training).values[:, 0] == pytest.approx((filled - filled.mean()) / filled.std())
    assert scaling.active.tolist() == [True, False, False]
    assert scaling.apply(stays_of([[NAN, 5, 9]])).values[0] == pytest.approx([(3 - filled.mean()) / filled.std(), 0, 0])


def test_a_wild_outlier_does_not_flatten_its_variable():
    values = np.random.default_rng(0).normal(size=(300, 1))
    values[7] = 1e30
    scaled = Scaling.fit(stays_of(values)).apply(stays_of(values)).values
    assert scaled.max() == 5
    assert np.delete(scaled, 7).std() > 0.85


@pytest.mark.parametrize(("patients", "folds"), [(4, 2), (5, 5), (103, 5)])
def test_each_patient_is_held_out_once_and_in_one_part_of_each_fold(patients, folds):
    parts = [fold_patients(patients, folds, fold) for fold in range(folds)]
    assert sorted(np.concatenate([held_out for *_, held_out in parts])) == list(range(patients))
    assert all(sorted(np.concatenate(part)) == list(range(patients)) and all(map(len, part)) for part in parts)


@pytest.fixture(scope="module")
def inputs():
    return np.random.default_rng(0).normal(3, 2, size=(100, 20, 6))


def test_a_sparse_black_box_has_a_shorter_description_than_a_dense_one(inputs):
    sparse = explainability(inputs, inputs[..., [4, 1]] * [3, -1], steps=500)
    dense = explainability(inputs, inputs @ np.random.default_rng(1).choice([-1, 1], (6, 2)), steps=500)
    assert sparse.attention.argmax(axis=1).tolist() == [4, 1]
    assert sparse.description_length == pytest.approx(sparse.complexity + sparse.fit)
    assert sparse.description_length < 0.1
    assert dense.description_length > 0.5


def test_the_right_prior_gives_a_shorter_description_than_a_wrong_one(inputs):
    right, wrong = (explainability(inputs, inputs @ GROUPS.T, prior) for prior in (GROUPS, GROUPS[[1, 2, 0]]))
    assert (right.complexity, right.fit) == pytest.approx((np.log(2), 0), abs=0.05)
    assert wrong.description_length > right.description_length + 0.5


def test_bad_arguments_are_named(inputs):
    for arguments, message in [
        ((inputs, inputs[:5]), "Expected inputs"),
        ((inputs, inputs, GROUPS), r"shape \(6, 6\)"),
        ((inputs, inputs * NAN), "finite"),
        ((inputs, inputs * 0), "must vary"),
    ]:
        with pytest.raises(ValueError, match=message):
            explainability(*arguments)
