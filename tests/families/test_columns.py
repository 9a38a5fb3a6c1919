"""Any model of a table's columns."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import raysweep
from raysweep.errors import InputError
from raysweep.units.columns import COLUMNS

FEATURES = ["pulse", "lactate", "ward", "sodium", "age", "urea"]
NUMBERS = [name for name in FEATURES if name != "ward"]


def patients(count, seed):
    """Lactate decides who dies."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(count, len(NUMBERS))).round(3), columns=NUMBERS)
    frame["ward"] = rng.choice(["east", "north", "west"], count)
    died = frame["lactate"] + 0.3 * rng.normal(size=count) > 0
    return frame.assign(died=died.astype(int), patient=np.arange(count) + 1000 * seed)


TRAINING, TEST = patients(300, 0), patients(120, 1)


def fitted():
    encoder = make_column_transformer((OneHotEncoder(), ["ward"]), remainder="passthrough")
    return make_pipeline(encoder, LogisticRegression()).fit(TRAINING[FEATURES], TRAINING["died"])


def checked(model, table, out, features=FEATURES, **options):
    options.setdefault("overrides", {"audit.sample": 3})
    return raysweep.check(model, table, features=features, label="died", group="patient", out=out, **options)


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """(model, results, folder)"""
    model, out, exact = fitted(), tmp_path_factory.mktemp("columns"), np.zeros((len(TEST), len(FEATURES)))
    exact[:, 1] = TEST["lactate"]
    supplied = {"exact": exact, "shifted": np.roll(exact, 2, axis=1) - np.abs(exact) * np.sign(exact)}
    return model, checked(model, TEST, out, explanations=supplied, overrides={"audit.sample": 80}), out


def test_a_right_explanation_passes_and_a_wrong_one_fails(audited):
    answers = audited[1].leaderboard.query("judged").groupby("method")["answer"].agg(set)
    assert (answers["exact"], answers["loo"], answers["shifted"]) == ({"yes"}, {"yes"}, {"no"})


def test_to_remove_a_column_is_to_average_over_other_patients_values(audited):
    model, results, out = audited
    (card,), new = results.manifest.cards, patients(3, 2)
    corpus = COLUMNS.load(results.store, results.manifest.task(card.task).inputs_id)
    stand_ins = corpus.frame.iloc[len(TEST) :]
    assert len(stand_ins.merge(TEST, on=FEATURES)["patient"].unique()) == len(stand_ins) == 32
    rows = raysweep.predict(card.trial_id, new, method="loo", model=model, out=out)
    assert np.stack(rows["predictions"])[:, 0] == pytest.approx(model.predict_proba(new[FEATURES])[:, 1], abs=1e-6)
    assert list(rows["variables"][0]) == FEATURES
    whole, without = new[FEATURES].iloc[[0] * 32].reset_index(drop=True), []
    for name in FEATURES:
        without.append(model.predict_proba(whole.assign(**{name: stand_ins[name].to_numpy()}))[:, 1].mean())
    logit = lambda p: np.log(p) - np.log1p(-p)  # noqa: E731
    wanted = logit(rows["predictions"][0][0]) - logit(np.array(without))
    assert np.abs(rows["scores"][0]) == pytest.approx(np.abs(wanted), abs=1e-3)


def test_a_file_and_a_frame_and_any_order_of_features_give_the_models_own_answers(tmp_path):
    frame = TEST.assign(ward=pd.Categorical(TEST["ward"], ["west", "north", "east"]))
    frame.loc[::7, "urea"] = np.nan
    frame.to_parquet(tmp_path / "typed.parquet")
    frame.to_csv(tmp_path / "text.csv", index=False, sep=";", decimal=",")
    by_category = HistGradientBoostingClassifier(max_iter=5).fit(frame[FEATURES], frame["died"])
    by_number = HistGradientBoostingClassifier(max_iter=5).fit(frame[NUMBERS].to_numpy(), frame["died"])
    cases = [
        (by_category, frame, FEATURES[::-1], by_category.predict_proba(frame[FEATURES])),
        (by_category, tmp_path / "typed.parquet", FEATURES, by_category.predict_proba(frame[FEATURES])),
        (by_number, tmp_path / "text.csv", NUMBERS, by_number.predict_proba(frame[NUMBERS].to_numpy())),
    ]
    for number, (model, table, features, wanted) in enumerate(cases):
        rows = checked(model, table, tmp_path / str(number), features).instances
        assert np.stack(rows["predictions"])[:, 0] == pytest.approx(wanted[rows["doc_id"].astype(int) - 1, 1], abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": NUMBERS}, "differ in 'ward'"),
        ({"features": [*FEATURES, "died"]}, "both a feature and a label"),
        ({"features": [*FEATURES[1:], "pulsee"]}, "pulsee"),
        ({"explanations": {"shap": np.zeros((7, 6))}}, r"shap: expected finite scores shaped \(120 rows, 6"),
        ({"text": "ward"}, "either the `text`"),
    ],
)
def test_a_mistake_is_named(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        checked(fitted(), TEST, tmp_path, **options)
