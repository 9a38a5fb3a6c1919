"""Cross-validation and external tables, from a space to the report."""

from random import Random

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

import raysweep
from raysweep._util.arrays import calibration_slope
from raysweep.errors import InputError
from raysweep.report.build import build_report
from raysweep.verdict.bootstrap import Bootstrap, interval
from tests.agreement import assert_agrees
from tests.helpers import some
from tests.series import TASK, events
from tests.tables import note_rows, run, tiny_space, trained, write_csv

QUICK = {"integration_steps": 2, "permutations": 3}


def other_hospital(count=200):
    """It has new words, and a fifth of its labels are wrong."""
    rng = Random(1)
    return [
        row
        | {
            "patient": f"x{row['patient']}",
            "text": f"zork blat {row['text']}",
            "sick": row["sick"] ^ (rng.random() < 0.2),
        }
        for row in note_rows(count, seed=1)
    ]


def test_an_external_table_retrains_nothing_and_is_scored_as_predict_scores_it(tmp_path, page):
    space, out = tiny_space(tmp_path, rows := note_rows(700), audit=QUICK), tmp_path / "out"
    before = raysweep.run(space, out)
    theirs = pd.DataFrame([*other_hospital(), rows[0]])
    theirs.rename(columns={"text": "note"}).to_csv(tmp_path / "other.csv", index=False)
    external = "tasks.ward.external={other: {path: other.csv, text: note}}"
    printed = run("tune", "--space", space, "--out", out, "--set", external)
    results = raysweep.open_results(out)
    assert (trained(printed), results.external_instances["doc_id"].nunique()) == (0, 200)
    theirs = theirs[:200]  # the last is also in the task's own table
    for table in ("trials", "instances", "verdicts", "leaderboard"):
        pd.testing.assert_frame_equal(results.table(table), before.table(table))
    for row in some(pd.read_parquet(out / "external").itertuples()):
        risks = np.stack(raysweep.predict(row.trial_id, theirs, out=out)["predictions"])[:, 0]
        wanted = [score(theirs["sick"], risks) for score in (roc_auc_score, average_precision_score, brier_score_loss)]
        assert [row.roc_auc, row.pr_auc, row.brier] == pytest.approx(wanted, abs=1e-3)
        assert (row.table, row.unknown_share > 0.05) == ("other", True)

    site = build_report(str(out), None)
    scores, explained = (
        pd.read_csv(out / f"report/tables/{name}.csv") for name in ("external", "external_explanations")
    )
    scores = scores.set_index(["table", "encoder"])
    assert scores.xs("bow", level="encoder")["roc_auc"].tolist() == pytest.approx([1, 0.8], abs=0.05)
    assert scores.loc["other", "roc_auc"].to_dict() == pytest.approx(
        results.external.set_index("encoder")["roc_auc"].to_dict()
    )
    assert explained.query("encoder == 'bow'").set_index("table")["answer"].to_dict() == {
        "internal": "yes",
        "other": "yes",
    }
    assert "On the external table “other”" in str(site.panels[0].scores)
    assert "external data of other (200 examples)" in site.methods.about(["external"])
    assert_agrees(page, out)


def test_an_aggregate_report_hides_an_external_table_with_a_small_class(tmp_path):
    few = [row | {"sick": int(number < 4)} for number, row in enumerate(other_hospital(60))]
    write_csv(tmp_path / "other.csv", few)
    space = tiny_space(tmp_path, note_rows(400), {"external": {"other": "other.csv"}}, audit={"analyses": []})
    raysweep.run(space, tmp_path / "out")
    site = build_report(str(tmp_path / "out"), None, aggregate=True)
    scores = pd.read_csv(tmp_path / "out/aggregate-1/tables/external.csv").set_index("table")[
        ["roc_auc", "observed_rate"]
    ]
    assert scores.isna().all(axis=1).groupby("table").agg(set).to_dict() == {"internal": {False}, "other": {True}}
    assert "external" not in str(site.panels[0].scores)


def test_five_folds_audit_each_patient_once_and_give_a_small_cohort_a_verdict(tmp_path, page):
    write_csv(tmp_path / "other.csv", other_hospital())
    task = {"folds": 5, "subgroups": ["old"], "external": {"other": "other.csv"}}
    space, out = tiny_space(tmp_path, rows := note_rows(200), task, notes={"epochs": 8}, audit=QUICK), tmp_path / "out"
    assert "over 5 folds" in run("tune", "--space", space, "--out", out)
    results = raysweep.open_results(out)
    pooled = results.cross_validation.set_index("encoder")
    for encoder, its in results.instances.groupby("encoder"):
        assert sorted(its["doc_id"].astype(int)) == list(range(1, 201))
        assert (its.groupby("group_id")["fold"].nunique().max(), its["fold"].nunique()) == (1, 5)
        wanted = roc_auc_score(np.stack(its["labels"])[:, 0], np.stack(its["predictions"])[:, 0])
        assert pooled.loc[encoder, "roc_auc"] == pytest.approx(wanted)
    for cohort_id in results.trials["cohort_id"]:
        sizes = results.store.record("cohort", cohort_id)["splits"]
        assert (sum(size["patients"] for size in sizes.values()), sizes["validation"]["patients"] > 5) == (100, True)
    assert results.recommendations.set_index("encoder").loc["bow", "recommendation"] != "show nothing"
    first = pooled.loc["bow", "fold_trial_ids"][0]
    assert set(results.external["trial_id"]) >= {first}
    assert raysweep.predict(first, pd.DataFrame(rows), explain=True, out=out)["recommended"].any()
    with pytest.raises(InputError, match=f"Name one fold's model: {first}"):
        raysweep.predict(pooled.loc["bow", "trial_id"], pd.DataFrame(rows), out=out)
    assert "septic" in results.show(first, 1).text or not rows[0]["sick"]
    for options in ({}, {"aggregate": True}):
        assert "5-fold cross-validation by patient" in build_report(str(out), None, **options).methods.about(["sizes"])
    assert_agrees(page, out)
    assert trained(run("tune", "--space", space, "--out", out)) == 0


def test_on_labels_shuffled_by_patient_the_pooled_interval_covers_chance(tmp_path):
    rng, rows = Random(3), note_rows(400)
    label_of = {row["patient"]: int(rng.random() < 0.4) for row in rows}
    # Each patient has a word of their own, so a patient in two splits would be learnt by heart.
    own = {patient: "".join(rng.choices("abcdefgh", k=9)) for patient in label_of}
    rows = [row | {"sick": label_of[row["patient"]], "text": f"{own[row['patient']]} {row['text']}"} for row in rows]
    space = tiny_space(tmp_path, rows, {"folds": 5}, notes={"min_documents": 1}, audit={"analyses": []})
    for row in some(raysweep.run(space, tmp_path / "out").cross_validation.itertuples()):
        assert row.low < 0.5 < row.high < row.low + 0.4


def test_folds_widen_an_interval_by_nadeau_and_bengios_factor():
    rng = np.random.default_rng(0)
    truth, risks = rng.integers(0, 2, 600), rng.random((1, 600))
    widths = [
        np.ptp(interval(Bootstrap(np.arange(600), 1, np.random.default_rng(0), folds).roc_auc(truth, risks), 0, 1))
        for folds in (0, 5)
    ]
    assert widths[1] / widths[0] == pytest.approx(np.sqrt((1 / 5 + 1 / 4) / (1 / 5)), rel=0.08)


@pytest.mark.usefixtures("blank_figures")
def test_series_have_folds_and_external_tables_too(tmp_path):
    events(90).to_csv(tmp_path / "ours.csv", index=False)
    theirs = events(50, seed=1).query("variable != 'sodium'")
    theirs.assign(patient=theirs["patient"] + 1000).to_csv(tmp_path / "theirs.csv", index=False)
    task = TASK | {"path": "ours.csv", "folds": 2, "external": {"other": "theirs.csv"}}
    sections = {"series": {"epochs": 1, "encoders": ["gru"], "hidden_size": 8}, "audit": QUICK | {"sample": 8}}
    results = raysweep.run({"tasks": {"icu": task}} | sections, tmp_path / "out", tmp_path)
    assert results.finished
    assert results.cross_validation.query("encoder == 'summary'")["roc_auc"].min() > 0.95
    assert results.external.query("encoder == 'summary'")["roc_auc"].min() > 0.9
    assert any("No patient has sodium" in warning for warning in results.warnings)
    assert "external" in [one.name for one in build_report(str(tmp_path / "out"), None).exhibits]


def test_the_calibration_slope_finds_risks_that_are_too_extreme():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(size=20_000)
    truth = rng.random(20_000) < expit(log_odds)
    assert calibration_slope(truth, expit(2 * log_odds + 1)) == pytest.approx(0.5, abs=0.03)
    assert np.isnan(calibration_slope(log_odds > 0, expit(log_odds)))


def test_an_external_tables_labels_do_not_calibrate_a_model_that_has_no_validation_rows(tmp_path):
    (tmp_path / "box.py").write_text(
        "def risks(texts):\n    return [0.2 + 0.5 * ('septic' in one) + len(one) / 999 for one in texts]\n"
    )
    theirs = pd.DataFrame(other_hospital(60))
    theirs.to_csv(tmp_path / "true.csv")
    theirs.assign(sick=1 - theirs["sick"]).to_csv(tmp_path / "flipped.csv")
    task = {"models": [{"function": "box:risks"}], "external": {name: f"{name}.csv" for name in ("true", "flipped")}}
    results = raysweep.run(tiny_space(tmp_path, task=task, audit={"analyses": []}), tmp_path / "out")
    rows = results.external_instances
    assert (len(slopes := set(np.stack(rows["calibration_slope"])[:, 0])), min(slopes) > 1) == (1, True)
    scored = raysweep.predict(results.trials["trial_id"][0], theirs, out=tmp_path / "out")
    assert (
        np.stack(scored["predicted_positive"]) == np.stack(rows.query("table == 'true'")["predicted_positive"])
    ).all()


@pytest.mark.usefixtures("blank_figures")
def test_an_aggregate_report_leaves_out_what_rests_on_one_small_fold(tmp_path):
    further = {"challenge": {"lambda_adversary": [0.01]}, "retrain": {"steps": 2, "methods": ["attention"]}}
    space = tiny_space(tmp_path, note_rows(100), {"folds": 5}, audit={"analyses": ["erasure"]} | QUICK, **further)
    raysweep.run(space, out := str(tmp_path / "out"))
    captions = [
        {one.name: one.caption for one in build_report(out, None, aggregate=asked).exhibits} for asked in (False, True)
    ]
    for name in ("trained_adversary", "diagnostic_mlp", "retrain", "retrain_curves"):
        assert ("first fold" in captions[0][name], name in captions[1]) == (True, False)


def test_a_default_report_holds_no_clinical_term(tmp_path):
    rows = [row | {"text": row["text"].replace("septic", "jsmith7")} for row in note_rows(700)]
    results = raysweep.run(tiny_space(tmp_path, rows, notes={"tokens": "clinical"}, audit=QUICK), tmp_path / "out")
    assert (results.telltales["word"].tolist(), "jsmith" in str(results.warnings)) == (["jsmith7"], False)
    for show_text in (False, True):
        content = b"".join(build_report(str(tmp_path / "out"), None, show_text=show_text).files().values())
        assert (b"jsmith" in content, b"[term]" in content) == (show_text, not show_text)
