import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from raysweep.jobs import load_manifest
from raysweep.report.exhibits.comparisons import score_tables
from raysweep.report.exhibits.notes_tables import gradient_tables
from raysweep.results.stored import SweepResults
from raysweep.store.files import ArrowFiles
from raysweep.store.parts import Store
from tests.helpers import some
from tests.tables import note_rows, run


@pytest.fixture(scope="module")
def reported(swept, tmp_path_factory):
    out = shutil.copytree(swept[1], tmp_path_factory.mktemp("report") / "out")
    return out, run("report", RAYSWEEP_OUT=str(out))


def test_the_tables_equal_a_calculation_from_the_parquet_files(reported):
    out, printed = reported
    rows = pd.read_parquet(out / "instances").query("task == 'ward' and encoder == 'bilstm' and attention == 'dot'")
    model = "task == 'ward' and encoder == 'bilstm' and attention == 'dot'"
    scores = pd.read_csv(out / "report/tables/table2_scores.csv").query(model).set_index("logodds_at_test")
    for swapped, column in ((False, "predictions"), (True, "logodds_predictions")):
        aucs = [
            roc_auc_score(np.stack(of_seed["labels"]), np.stack(of_seed[column])) for _, of_seed in rows.groupby("seed")
        ]
        assert scores.loc[swapped, ["roc_auc", "roc_auc_sd"]].tolist() == pytest.approx(
            [np.mean(aucs), np.std(aucs, ddof=1)]
        )
        assert f"{np.mean(aucs):.3f} (" in printed
    positive = rows[np.stack(rows["predicted_positive"])[:, 0]]
    (found,) = (
        pd.read_csv(out / "report/tables/table1_gradients.csv")
        .query(f"{model} and predicted == 'Positive'")
        .itertuples()
    )
    assert (found.documents, found.tau_mean, found.tau_sd, found.significant_share) == pytest.approx(
        (
            len(positive),
            positive["gradient_tau"].mean(),
            positive["gradient_tau"].std(),
            (positive["gradient_p"] <= 0.05).mean(),
        )
    )


def pooled(rows, column):
    """(seeds, documents, labels)"""
    return np.array([np.stack(of_seed[column]) for _, of_seed in rows.groupby("seed")])


def test_every_models_scores_and_differences_equal_scikit_learn(reported):
    out = reported[0]
    models = dict(list(pd.read_parquet(out / "instances").groupby("config_id")))

    def table(name):
        return pd.read_csv(out / f"report/tables/{name}.csv")

    def score(config, measure=roc_auc_score):
        rows = models[config]
        return np.mean([*map(measure, pooled(rows, "labels"), pooled(rows, "predictions"))])

    scores = table("table2_scores").query("not logodds_at_test").merge(table("calibration"))
    assert len(scores) == len(models) == 2 * (1 + 5)
    for row in scores.itertuples():
        errors = pooled(models[row.config_id], "predictions") - pooled(models[row.config_id], "labels")
        wanted = score(row.config_id), score(row.config_id, average_precision_score), np.square(errors).mean()
        assert (row.roc_auc, row.pr_auc, row.brier) == pytest.approx(wanted)
        assert row.brier_low < row.brier < row.brier_high
    regressions = scores.query("encoder == 'bow'").set_index("task")["config_id"]
    differences = table("paired_differences").query("against == 'Regression'")
    assert len(differences) == 2 * 5
    assert differences["difference"].tolist() == pytest.approx(
        [score(row.config_id) - score(regressions[row.task]) for row in differences.itertuples()]
    )
    erasure = table("erasure")
    assert erasure.groupby(["encoder", "attention"])["ranking"].size().to_dict() == {
        ("bow", "none"): 2 * 3,
        ("bilstm", "none"): 2 * 3,
        ("bilstm", "dot"): 2 * 6,  # it has no leave-one-out
        **dict.fromkeys([("cnn", "uniform"), ("projection", "additive"), ("projection", "logodds")], 2 * 7),
    }
    for row in erasure.itertuples():
        sample = models[row.config_id].dropna(subset="sample_weight")
        values, weights = (np.stack(sample[name]) for name in (f"{row.ranking}_sufficiency", "sample_weight"))
        assert row.sufficiency == pytest.approx(np.nansum(values * weights) / np.nansum(weights))
    overall = table("counterfactuals").query("predicted == 'Overall'")
    assert len(overall) == 4  # the models with attention, in the task with two labels
    for row in overall.itertuples():
        names = ["permutation_delta", "adversary_jsd", "search_jsd"]
        assert [getattr(row, name) for name in names] == pytest.approx(models[row.config_id][names].mean().tolist())


def test_subgroups_equal_a_calculation_and_rare_ones_are_pooled(reported):
    out, source = reported[0], pd.DataFrame(note_rows(200))
    found = pd.read_csv(out / "report/tables/subgroups.csv").query("encoder != 'bow'")
    rows = pd.read_parquet(out / "instances").query("config_id == @found.config_id.iloc[0]")
    rows["old"] = source["old"].to_numpy()[rows["doc_id"].astype(int) - 1]
    sizes = rows.groupby("old")["group_id"].nunique()
    rows["value"] = rows["old"].astype(str).where(rows["old"].map(sizes) >= 11, "(the rest, pooled)")
    assert set(found["value"]) == set(rows["value"]) >= {"(the rest, pooled)"}
    for row in found.itertuples():
        subgroup = rows[rows["value"] == row.value]
        aucs = [*map(roc_auc_score, pooled(subgroup, "labels"), pooled(subgroup, "predictions"))]
        assert (row.patients, row.roc_auc) == pytest.approx((subgroup["group_id"].nunique(), np.mean(aucs)))


def test_the_first_screen_status_and_the_summary_name_the_same_best_model(swept, reported):
    trials = pd.read_parquet(reported[0] / "trials").query("task == 'ward' and attention in ('additive', 'dot')")
    merits = trials.groupby("config_id")["validation_roc_auc"].mean()
    linked = re.search(r"evidence\.html#(\w+)-faithful", (reported[0] / "report/index.html").read_text())[1]
    assert merits[linked] == merits.max()
    first = trials.query("config_id == @linked and seed == 0")["trial_id"].item()
    assert first in run("status", "--out", reported[0])
    assert f"best model of ward:\n    python -m raysweep.predict --trial {first}" in swept[2]


def test_every_link_leads_somewhere_and_users_text_stays_text(reported):
    folder = reported[0] / "report"
    for path in some(folder.glob("*.html")):
        page = path.read_text()
        for file, anchor in some(re.findall(r'(?:href|src)="(?!data:)([^"#?]+)[^"#]*#?([^"]*)"', page)):
            assert (folder / file).exists(), file
            assert not anchor or f'id="{anchor}"' in (folder / file).read_text(), anchor
        assert "<b>" not in page
        assert "SYNTHETIC" not in page
    figures = list(folder.glob("figures/*.svg"))
    assert {path.name[:7] for path in figures} >= {"figure1", "figure2", "figure3", "figure4"}
    assert not [path for path in figures if ElementTree.parse(path).findall(".//{*}b")]
    assert "=&lt;b&gt;$x^$" in (folder / "index.html").read_text()
    assert "'=<b>$x^$" in set(pd.read_csv(folder / "tables/table2_scores.csv")["task"])
    escaped = r"=\textless{}b\textgreater{}$\$$x\textasciicircum{}$\$$"
    assert escaped in (folder / "tables/table2_scores.tex").read_text()
    assert {path.stem for path in folder.glob("tables/*.csv")} == {path.stem for path in folder.glob("tables/*.tex")}


def test_the_methods_name_only_what_ran(reported):
    methods = (reported[0] / "report/methods.txt").read_text()
    assert "the BiLSTM encoder with dot or no attention" in methods
    assert "20 steps of gradient search" in methods
    assert "trained adversaries" not in methods


def test_published_values_stand_only_beside_a_comparable_task(swept):
    store = Store(ArrowFiles(str(swept[1])))
    manifest = load_manifest(store, "")

    def tables():
        return [*score_tables(results := SweepResults(store, manifest)), *gradient_tables(results)]

    assert not [table for table in tables() if "Jain" in " ".join(table.shown)]
    manifest.tasks["ward"].published = "mortality"
    frames = {table.name: table.frame for table in tables()}
    scores, gradients = frames["table2_scores"], frames["table1_gradients"]
    assert scores.dropna(subset="published_roc_auc")[["task", "encoder", "published_roc_auc"]].to_numpy().tolist() == [
        ["ward", "bow", 0.82],
        ["ward", "bilstm", 0.74],
    ]
    assert set(gradients["published"].dropna()) == {0.76}


@pytest.mark.parametrize("example", ["attention_when_wrong", "length_and_replaceability"])
def test_the_worked_examples_run(swept, example):
    command = [sys.executable, "-m", f"analysis.{example}", swept[1]]
    assert "projection" in subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)


@pytest.mark.usefixtures("blank_figures")
def test_a_half_finished_store_gives_a_report_of_what_is_there(swept, tmp_path):
    out = shutil.copytree(swept[1], tmp_path / "out")
    shutil.rmtree(out / "parts/gradient")
    assert "are unfinished for 16 of the 40 trials" in run("report", "--out", out)
    assert (out / "report/tables/table2_scores.csv").exists()
    for kind in ("trial", "tokens", "attention"):
        shutil.rmtree(out / "parts" / kind)
    assert "are unfinished for 40 of the 40" in run("report", "--out", out)
    assert not (out / "report/tables/table2_scores.csv").exists()


def test_an_empty_folder_says_what_to_run(tmp_path):
    assert "python -m raysweep.tune" in run("report", "--out", tmp_path, expect=2)
