"""The commands, run as a user runs them."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from raysweep.families.pooled import load_classifier
from raysweep.jobs import load_manifest
from raysweep.models.batch import Batch
from raysweep.store.files import ArrowFiles
from raysweep.store.parts import Store
from raysweep.store.shards import read_analysis
from raysweep.units.notes import WORDS
from tests.tables import note_rows, run, run_alone, tiny_space, trained


def test_every_trial_and_test_document_has_its_row(swept):
    _, out, output = swept
    trials, instances = pd.read_parquet(out / "trials"), pd.read_parquet(out / "instances")
    assert trained(output) == len(trials) == 2 * (1 + 5 * 2)
    assert (trials["status"] == "done").all()
    assert (trials.query("encoder != 'bow'").groupby("config_id").size() == 2).all()
    assert trials.query("task == 'ward' and encoder == 'bow'")["roc_auc"].item() == 1
    assert not instances.duplicated(["trial_id", "doc_id"]).any()
    assert set(instances["trial_id"]) == set(trials["trial_id"])
    assert (instances.groupby("trial_id").size() == 30).all()
    applies = instances.set_index("attention")[
        ["gradient_tau", "permutation_delta", "adversary_jsd", "logodds_jsd"]
    ].notna()
    assert applies.groupby("attention").mean().T.to_dict("list") == {
        "additive": [1, 1, 1, 1],
        "dot": [1, 1, 1, 1],
        "logodds": [1, 1, 1, 0],
        "uniform": [0, 1, 1, 1],
        "none": [0, 0, 0, 0],
    }
    assert "The vectors hold" in output
    assert "Zyxwv" not in output
    assert not [path for path in (out, *out.rglob("*")) if path.stat().st_mode & 0o077]
    assert not list(out.glob("checkpoints/*"))


def test_no_stored_adversary_moves_the_stored_model_past_epsilon(swept):
    store = Store(ArrowFiles(str(swept[1])))
    manifest, changes = load_manifest(store, ""), []
    for trial in (trial for trial in manifest.cards if "adversary" in trial.analyses):
        model, corpus = load_classifier(store, trial.trial_id), WORDS.load(store, manifest.tasks[trial.task].inputs_id)
        predictions = store.table("trial", trial.trial_id, "predictions")["predictions"].to_pylist()
        for name in ("adversary", "search"):
            stored = read_analysis(store, name, trial.analyses[name], "tokens").to_pylist()
            for row, found, prediction in zip(corpus.rows("test"), stored, predictions, strict=True):
                states = model.encode(Batch.from_corpus(corpus, [row])).dense()[0]
                output = model.head(
                    torch.tensor(found[f"{name}_weights"]) @ states[found[f"{name}_positions"]]
                ).sigmoid()
                changes.append(np.abs(output.numpy() - prediction).max())
    assert 0.0099 < max(changes) <= 0.01


def test_a_second_run_does_only_what_is_missing(swept, tmp_path):
    space, original, _ = swept
    out = shutil.copytree(original, tmp_path / "out")
    again = ["tune", "--space", space, "--out", out]
    before = pd.read_parquet(out / "instances")
    shutil.rmtree(out / "instances")
    assert "trained 0 and audited 0 shards" in run(*again)
    pd.testing.assert_frame_equal(pd.read_parquet(out / "instances"), before)

    assert trained(run(*again, "--set", "audit.epsilon=0.05")) == 0
    after = pd.read_parquet(out / "instances")
    assert after["adversary_delta"].max() == pytest.approx(0.05, abs=1e-4)
    pd.testing.assert_series_equal(after["gradient_tau"], before["gradient_tau"])

    grown = [*again, "--set", "notes.seeds=[0,1,2]", "--set", "audit.analyses=[]"]
    assert "32 trials, 22 already done" in run(*grown, "--dry-run")
    assert trained(run(*grown)) == 10
    assert pd.read_parquet(out / "trials").query("seed == 2").shape[0] == 10


@pytest.mark.usefixtures("blank_figures")
def test_a_trial_that_goes_to_nan_fails_alone(tmp_path):
    space = tiny_space(tmp_path, notes={"encoders": [{"name": "cnn", "learning_rate": 1e30}, "projection"]})
    output = run("tune", "--space", space, "--out", tmp_path / "out", expect=1)
    trials = pd.read_parquet(tmp_path / "out/trials").set_index("encoder")
    assert trials["status"].to_dict() == {"bow": "done", "cnn": "failed", "projection": "done"}
    assert "learning_rate" in trials["error"]["cnn"]
    assert "Traceback" not in output
    assert "cnn, additive attention, seed 0 failed" in run("report", "--out", tmp_path / "out")


def test_bad_input_exits_with_2_before_ray_is_even_imported(tmp_path):
    rows = note_rows()
    rows[3]["sick"] = "maybe"
    arguments = ["tune", "--space", tiny_space(tmp_path, rows), "--out", tmp_path / "out"]
    output = run_alone(*arguments, expect=2, PYTHONPROFILEIMPORTTIME="1")
    assert not re.search(r"\| +ray$", output, re.MULTILINE)
    (message,) = (line for line in output.splitlines() if not line.startswith("import time"))
    assert "notes.csv, line 8, column 'sick'" in message
    assert not (tmp_path / "out").exists()


def test_a_sweep_in_one_process_imports_neither_ray_nor_matplotlib(tmp_path):
    arguments = [
        "tune",
        "--space",
        tiny_space(
            tmp_path, notes={"search": {"trials": 2, "ranges": {"batch_size": [8]}}}, audit={"analyses": ["adversary"]}
        ),
        "--out",
        tmp_path / "out",
        "--address",
        "none",
    ]
    output = run_alone(*arguments, PYTHONPROFILEIMPORTTIME="1")
    assert trained(output) == 4
    imported = set(re.findall(r"\| +(\w+)$", output, re.MULTILINE))
    assert {"torch", "optuna", "ray", "matplotlib"} & imported == {"torch", "optuna"}


def test_a_gpu_that_is_not_there_is_refused_in_one_process(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    arguments = ["tune", "--space", tiny_space(tmp_path), "--out", tmp_path / "out"]
    assert "The GPU here cannot be used" in run(*arguments, expect=2, RAYSWEEP_GPUS_PER_TRIAL="0.5")


def test_a_wrong_data_folder_never_falls_back_to_synthetic_data(tmp_path):
    assert "neither MIMIC" in run("tune", "--space", "demo", "--out", tmp_path / "out", "--data", tmp_path, expect=2)
