import json
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from raysweep import open_results
from raysweep.data.series import load_stays
from raysweep.jobs.base import Context
from raysweep.jobs.embedding import Embedding
from raysweep.report.exhibits.temporal import temporal_exhibits
from raysweep.report.exhibits.temporal_checks import finding, prior_test_tables
from raysweep.results.stored import SweepResults
from raysweep.store.files import ArrowFiles
from raysweep.store.parts import Store, table_path
from raysweep.temporal.evaluation import measure
from tests.helpers import some
from tests.tables import hourly_rows, hourly_space, run, trained, write_csv


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hourly")
    return folder, folder / "out", run("tune", "--space", hourly_space(folder), "--out", folder / "out")


def aware_trials(out):
    trials = pd.read_parquet(out / "temporal").query("prior == 'aware' and `lambda` == 1").sort_values("fold")
    assert len(trials) == 2
    return trials


def test_the_grid_and_its_controls_are_stored(swept):
    folder, out, output = swept
    temporal, controls = pd.read_parquet(out / "temporal"), pd.read_parquet(out / "controls")
    assert temporal.groupby(["prior", "lambda"]).size().to_dict() == {
        ("agnostic", 1): 2,
        ("aware", 0): 2,
        ("aware", 1): 2,
    }
    assert (
        temporal[["reconstruction_r2", "observer_r2", "prior_mass", "encoder_mass", "probe_roc_auc"]]
        .notna()
        .all(axis=None)
    )
    assert controls["prior"].value_counts().to_dict() == {"pca": 2, "shuffled": 2, "untrained": 2}
    assert "untrained" in output[output.index("Embeddings: means") :]
    assert "left out of the model and of R²: empty." in output
    assert trained(run("tune", "--space", folder / "hourly.yaml", "--out", out)) == 0


def test_each_fold_is_scaled_without_its_held_out_patients(swept):
    out, rows = swept[1], pd.DataFrame(hourly_rows()).replace("", np.nan)
    patients = (
        Store(ArrowFiles(str(out))).table("series", next(out.glob("parts/series/*")).name, "patients").to_pandas()
    )
    for trial, config, fold in aware_trials(out)[["trial_id", "config_id", "fold"]].to_numpy():
        held_out = set(pd.read_parquet(out / f"embeddings/{config}/fold-{fold}.parquet")["patient_id"])
        rest = [patient for patient in patients["patient_id"] if patient not in held_out]
        training = rows[rows["patient"].isin(set(rest) - set(rest[::10]))]
        assert Store(ArrowFiles(str(out))).arrays("trial", trial, "scaling")["median"][0] == pytest.approx(
            training["pulse"].median()
        )


def test_a_stored_model_embeds_new_patients_as_it_did_the_held_out_ones(swept, tmp_path):
    out = swept[1]
    trials = aware_trials(out)
    stored = [
        pd.read_parquet(out / f"embeddings/{row.config_id}/fold-{row.fold}.parquet") for row in trials.itertuples()
    ]
    assert list(stored[0]) == ["patient_id", "hour", "time", "synthetic", "heart", "kidney"]
    assert sorted(pd.concat(stored)["patient_id"]) == sorted(row["patient"] for row in hourly_rows())
    new = write_csv(tmp_path / "new.csv", [dict(reversed(row.items())) for row in hourly_rows()])
    arguments = ["--out", out, "--data", new, "--to", tmp_path / "e.parquet", "--set", "group=patient"]
    run("embed", "--trial", trials["trial_id"].iloc[0], *arguments)
    again = stored[0][["patient_id", "hour"]].merge(pd.read_parquet(tmp_path / "e.parquet"))
    pd.testing.assert_frame_equal(again, stored[0], atol=1e-6)


def test_the_report_equals_the_table(swept):
    out = swept[1]
    assert "Table 1 in the embedding paper" in run("report", "--out", out)
    expected = pd.read_parquet(out / "temporal").groupby(["prior", "lambda"])["observer_r2"].agg(["mean", "std"])
    found = pd.read_csv(out / "report/tables/temporal_table1.csv").set_index(["prior", "lambda"]).sort_index()
    assert len(found) == 3
    assert found[["observer_r2", "observer_r2_sd"]].to_numpy() == pytest.approx(expected.to_numpy())
    assert len(list(out.glob("report/figures/temporal1_*.svg"))) == 9
    assert len(list(out.glob("report/figures/*patient*.svg"))) == 3
    run("report", "--out", out, "--aggregate")
    assert [path.name for path in some(out.glob("aggregate-1/**/*")) if "patient" in path.name] == []


def exhibits(results):
    return {exhibit.name: exhibit for exhibit in (*temporal_exhibits(results), *prior_test_tables(results))}


@pytest.mark.parametrize("recipe", ["tuned", "plain"])
def test_the_untrained_row_is_of_the_model_that_the_aware_trial_starts_from(tmp_path, recipe):
    changes = [f"--set=temporal.{change}" for change in (f"recipe={recipe}", "epochs=1", "lambda_agnostic=[]")]
    run("tune", "--space", hourly_space(tmp_path), "--out", tmp_path / "out", *changes)
    results = SweepResults.open(str(tmp_path / "out"))
    store, rows = results.store, results.controls.query("prior == 'untrained'").set_index("fold")
    context = Context(store, {}, results.manifest.series, lambda name: load_stays(store, name), 0)
    trials = [trial for trial in results.manifest.of(Embedding) if (trial.prior, trial.strength) == ("aware", 1)]
    assert len(trials) == len(rows) == 2
    for trial in trials:
        fit, fold = trial.trainer(context), trial._split(context)
        scores = measure(fit.model, fold.held_out, fold.measured, fit.log_prior)[0]
        assert rows.loc[trial.fold, list(scores)].to_dict() == pytest.approx(scores)
    assert (rows[["prior_mass", "encoder_mass"]].mean() > 0.95).tolist() == [recipe == "tuned"] * 2
    shown = exhibits(results)
    for name in ("temporal_table1", "temporal_controls", "temporal1_figure5_aware", "temporal1_dependence"):
        assert "Untrained row" in shown[name].caption
        assert ("there from the start" in shown[name].caption) == (recipe == "tuned")


def test_a_store_without_the_cheap_controls_reports_and_gains_them_without_training(swept, tmp_path):
    out = shutil.copytree(swept[1], tmp_path / "out")
    path = max(out.glob("sweeps/*.json"))
    manifest = json.loads(path.read_text())
    for entry in [one for one in manifest["jobs"] if one.get("prior") in ("untrained", None)]:
        manifest["jobs"].remove(entry)
        shutil.rmtree(out / "parts/trial" / entry["trial_id"])
        (out / table_path("controls", entry["trial_id"])).unlink(missing_ok=True)
    shutil.rmtree(out / "prior_tests")
    path.write_text(json.dumps(manifest))
    assert set(pd.read_parquet(out / "controls")["prior"]) == {"pca", "shuffled"}
    run("report", "--out", out, "--aggregate")
    page = (max(out.glob("aggregate-*")) / "papers.html").read_text()
    assert "has no Untrained row" in page
    assert "temporal_prior_test" not in page

    assert trained(run("tune", "--space", swept[0] / "hourly.yaml", "--out", out)) == 0
    for name in ("controls", "prior_tests"):
        now, first = (pd.read_parquet(one / name).drop(columns="seconds", errors="ignore") for one in (out, swept[1]))
        pd.testing.assert_frame_equal(now, first)


def test_a_prior_of_two_pairs_is_too_small_to_test(swept):
    rows = open_results(swept[1]).table("prior_tests").set_index("measure")
    assert rows.loc["coherence", "prior_score"] > rows.loc["coherence", "shuffled_mean"]
    # Four variables pair off in three ways, and the prior's is the best.
    assert rows.loc["coherence", "p_value"] == rows.loc["coherence", "least_p_value"] == pytest.approx(1 / 3, abs=0.05)
    cells = exhibits(SweepResults.open(str(swept[1])))["temporal_prior_test"].cells
    assert [row[-1].split(":")[0] for row in cells] == ["The test cannot tell"] * 2


@pytest.mark.parametrize("name", ["coherence", "reconstruction"])
def test_a_finding_follows_its_p(name):
    found = [finding(SimpleNamespace(measure=name, p_value=p, least_p_value=0.001)) for p in (0.05, 0.051)]
    assert ["no evidence" in sentence for sentence in found] == [False, True]


def test_the_papers_figures_are_marked_as_neither_ours_nor_synthetic(swept):
    results = SweepResults.open(str(swept[1]))
    results.manifest.series["icu"].synthetic = True
    shown = exhibits(results)
    assert "SYNTHETIC" in shown["temporal_table1"].heading
    assert "SYNTHETIC" not in shown["temporal_published"].heading
    ours = results.temporal.query("prior == 'aware'").groupby("lambda")["observer_r2"].mean()
    assert shown["temporal_published"].cells[2:] == [
        ["Observer R²", "As published (other data)", "0.997", "0.861", "0.672", "0.461", "0.434", "0.386"],
        ["Observer R²", "This sweep: icu (synthetic)", f"{ours[0]:.3f}", f"{ours[1]:.3f}", *"––––"],
    ]
    assert shown["temporal_published"].frame["synthetic"].tolist() == [False, True] * 2
