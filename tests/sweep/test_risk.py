"""A risk is a risk, a flag has one definition, and what a model did not read is said."""

import shutil
from random import Random

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import raysweep
from raysweep.report.build import build_report
from tests.agreement import kept_cases
from tests.helpers import some
from tests.tables import note_rows

pytestmark = pytest.mark.usefixtures("blank_figures")

TASK = {"text": "text", "labels": ["sick"], "group": "patient"}
SMALL = {"encoders": "projection", "attention": "additive", "epochs": 3, "min_documents": 3, "learning_rate": 0.05}
SMALL |= {"embedding_size": 8, "hidden_size": 8, "attention_size": 4}


def swept(out, frame, task=(), notes=(), **audit):
    space = {"tasks": {"ward": TASK | dict(task)}, "notes": SMALL | dict(notes), "challenge": {"models": "none"}}
    return raysweep.run(space | {"audit": {"analyses": []} | audit}, out, frame)


def rare_outcome(count, seed):
    """A quarter of those who are septic are sick, and few others."""
    rng, frame = Random(seed), pd.DataFrame(note_rows(count, seed))
    is_septic = [septic == 1 and rng.random() < 0.3 for septic in frame["sick"]]
    texts = frame["text"].where(is_septic, frame["text"].str.replace("septic", "well"))
    sick = [int(rng.random() < (0.25 if septic else 0.02)) for septic in is_septic]
    return frame.assign(text=texts, sick=sick, patient=range(count))


@pytest.fixture(scope="module")
def rare(tmp_path_factory):
    out = tmp_path_factory.mktemp("rare")
    return out, swept(
        out,
        rare_outcome(4000, 0),
    )


def test_the_mean_risk_is_the_prevalence_where_the_models_own_output_is_far_over_it(rare):
    (out, results), new = rare, rare_outcome(3000, 1)
    for trial in some(results.trials["trial_id"]):
        found = raysweep.predict(trial, new, out=out)
        assert found["risk"].str[0].mean() == pytest.approx(new["sick"].mean(), abs=0.02)
        assert found["predictions"].str[0].mean() > 4 * new["sick"].mean()


def test_the_risk_is_an_unweighted_logistic_regression_on_the_validation_rows_alone(rare):
    (out, results), frame = rare, rare_outcome(4000, 0)
    trial = results.trials["trial_id"][0]
    splits = results.store.arrays("tokens", results.manifest.tasks["ward"].inputs_id, "corpus")["splits"]
    found = raysweep.predict(trial, frame, out=out)
    log_odds, truth = logit(np.stack(found["predictions"])), frame["sick"][splits == 1].to_numpy()
    # Each row is entered twice, weighted by Platt's target and by what that leaves.
    targets = np.where(truth, truth.sum() + 1, 1) / (np.where(truth, truth.sum(), (1 - truth).sum()) + 2)
    twice = np.tile(log_odds[splits == 1], (2, 1)), np.repeat([1, 0], len(truth)), np.append(targets, 1 - targets)
    oracle = LogisticRegression(C=1e12, tol=1e-10).fit(*twice)
    assert found["risk"].str[0].to_numpy() == pytest.approx(oracle.predict_proba(log_odds)[:, 1], abs=1e-4)


def test_the_tables_the_report_and_predict_flag_the_same_patients(rare, tmp_path):
    out = shutil.copytree(rare[0], tmp_path / "out")
    threshold = rare[1].instances.query("encoder == 'projection'")["predictions"].str[0].quantile(0.7001)
    results = swept(
        out, rare_outcome(4000, 0), {"threshold": float(threshold)}, analyses=["permutation", "erasure"], sample=60
    )
    build_report(str(out), None)
    trial = results.trials.query("encoder == 'projection'").iloc[0]
    stored = results.instances.query("trial_id == @trial.trial_id")
    found = raysweep.predict(trial.trial_id, rare_outcome(4000, 0), out=out).set_index("doc_id").loc[stored["doc_id"]]
    flagged = stored["predicted_positive"].str[0].to_numpy(bool)
    for rows in (stored, found):
        assert np.array_equal(rows["predicted_positive"].str[0], flagged)
        assert np.array_equal(rows["risk"].str[0] >= rows["risk_threshold"].str[0], flagged)
    assert np.stack(found["risk"]) == pytest.approx(np.stack(stored["risk"]), abs=1e-6)
    assert flagged.sum() != (stored["predictions"].str[0] >= 0.5).sum()
    counted = pd.read_csv(out / "report/tables/counterfactuals.csv").set_index("predicted")["documents"]
    assert counted.to_dict() == {"Negative": (~flagged).sum(), "Positive": flagged.sum()}
    for note in some(kept_cases(out / "report")[trial.config_id]):
        assert ("raises a flag" in note["said"]) == flagged[note["key"]]
        risk = stored["risk"].iloc[note["key"]][0]
        assert f"a risk of {'under 1%' if risk < 0.005 else f'{risk:.0%}'}" in note["said"]
    first = stored.iloc[0]
    assert f"risk {first.risk[0]:.2f}" in results.show(trial.trial_id, first.doc_id).caption


@pytest.mark.parametrize("threshold", [None, 0.3])
def test_a_model_with_no_skill_gives_everyone_the_rate_and_flags_as_its_audit_did(tmp_path, threshold):
    frame = pd.DataFrame(note_rows(120)).assign(split=["validation"] * 60 + ["test"] * 60)

    def backwards(texts):
        return [0.9 - 0.8 * ("septic" in text) for text in texts]

    overrides = ["split=split", "audit.analyses=[]", *([f"threshold={threshold}"] if threshold else [])]
    results = raysweep.check(
        backwards, frame, text="text", label="sick", group="patient", out=tmp_path, overrides=overrides
    )
    found = raysweep.predict(results.trials["trial_id"][0], frame[60:], out=tmp_path, model=backwards)
    assert np.stack(found["risk"]) == pytest.approx(frame["sick"][:60].mean(), abs=0.01)
    for rows in (found, results.instances):
        assert rows["predicted_positive"].str[0].tolist() == frame["sick"][60:].eq(0).tolist()
        assert np.array_equal(rows["risk"].str[0] >= rows["risk_threshold"].str[0], rows["predicted_positive"].str[0])


def test_by_default_a_stage_is_a_word_and_markup_is_stripped_in_training_and_at_predict(tmp_path):
    frame = pd.DataFrame(note_rows(200))
    plain = frame["text"].str.replace("septic|\n", " ", regex=True) + frame["sick"].map({0: " pT1", 1: " pT4"})
    marked = plain.mask(frame.index % 2 == 0, "<p><b>" + plain + "</b></p>").mask(
        frame.index % 4 == 1, r"{\rtf1 " + plain + "}"
    )
    results = swept(tmp_path, frame.assign(text=marked), notes={"encoders": []}, analyses=["erasure"])
    assert results.trials["roc_auc"].item() == 1
    words = results.store.table("tokens", results.manifest.tasks["ward"].inputs_id, "vocabulary")["word"].to_pylist()
    assert not {"<", "{", "p><b"}.intersection(words)
    of_plain, of_marked = (
        raysweep.predict(results.trials["trial_id"][0], frame.assign(text=texts), out=tmp_path, method="coefficient")
        for texts in (plain, marked)
    )
    assert of_marked["risk"].str[0].to_numpy() == pytest.approx(of_plain["risk"].str[0].to_numpy())
    assert (of_plain["text"].notna().sum(), of_marked["text"].notna().sum()) == (0, 150)
    assert {row.text[row.starts[-1] : row.ends[-1]] for row in of_marked.dropna().itertuples()} == {"pT1", "pT4"}


def test_predict_says_how_much_of_each_note_was_read_and_finds_an_id_that_repeats_far_away(tmp_path, caplog):
    results = swept(tmp_path, pd.DataFrame(note_rows(120)).assign(note=range(120)), {"id": "note"}, {"max_tokens": 30})
    new = pd.DataFrame({"note": [*range(600), 0], "text": ["plan " * 120, *["rest today."] * 600]})
    found = raysweep.predict(results.trials["trial_id"][0], new, out=tmp_path)
    assert found["words_read"].tolist() == [0.25, *[1] * 600]
    assert "read only part of 1 of the 601 notes, and as little as 25%" in caplog.text
    assert "Some rows share an id: 1 repeat" in caplog.text


def test_what_to_show_gives_each_label_its_own_score(tmp_path):
    results = swept(tmp_path, pd.DataFrame(note_rows(200)), {"labels": ["sick", "old"]}, analyses=["erasure"], sample=4)
    build_report(str(tmp_path), None)
    for row in some(pd.read_csv(tmp_path / "report/tables/recommendations.csv").itertuples()):
        own, place = results.instances.query("trial_id == @row.trial_id"), ["sick", "old"].index(row.label)
        assert row.roc_auc == pytest.approx(roc_auc_score(own["labels"].str[place], own["predictions"].str[place]))


@pytest.mark.parametrize("units", ["sentences", "words"])
def test_what_a_black_box_leans_on_is_what_it_reads_or_nothing(tmp_path, units):
    def rule(texts):
        return [0.5 + 0.4 * ("7.5," in text) - 0.4 * ("calm," in text) for text in texts]

    texts = [
        f"Seen on the ward {'ab'[n % 2] * (n + 3)}. The level is {['calm', '7.5'][n % 2]}, at the bed."
        for n in range(80)
    ]
    frame = pd.DataFrame({"text": texts, "sick": [0, 1] * 40, "patient": range(80)})
    results = raysweep.check(
        rule, frame, text="text", label="sick", group="patient", out=tmp_path, overrides=[f"units={units}"]
    )
    assert results.recommendations["recommendation"].item() != "show nothing"
    terms = set(results.leanings(results.trials["trial_id"][0])["term"])
    assert terms == ({"[number]", "calm"} if units == "words" else set())
    assert ("What does it lean on?" in (tmp_path / "report/evidence.html").read_text()) == (units == "words")
