import numpy as np
import pandas as pd
import pytest

from raysweep.store.files import ArrowFiles
from raysweep.store.parts import Store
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
    assert controls["prior"].value_counts().to_dict() == {"pca": 2, "shuffled": 2}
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
    assert "Table 1 of paper B" in run("report", "--out", out)
    expected = pd.read_parquet(out / "temporal").groupby(["prior", "lambda"])["observer_r2"].agg(["mean", "std"])
    found = pd.read_csv(out / "report/tables/temporal_table1.csv").set_index(["prior", "lambda"]).sort_index()
    assert len(found) == 3
    assert found[["observer_r2", "observer_r2_sd"]].to_numpy() == pytest.approx(expected.to_numpy())
    assert len(list(out.glob("report/figures/temporal1_*.svg"))) == 9
    assert len(list(out.glob("report/figures/*patient*"))) == 3
    run("report", "--out", out, "--aggregate")
    assert not list(out.glob("report/**/*patient*"))
