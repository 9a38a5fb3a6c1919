import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.tables import run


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
        aucs = [roc_auc_score(np.stack(own["labels"]), np.stack(own[column])) for _, own in rows.groupby("seed")]
        assert scores.loc[swapped, ["roc_auc", "roc_auc_sd"]].tolist() == pytest.approx(
            [np.mean(aucs), np.std(aucs, ddof=1)]
        )
        assert f"{np.mean(aucs):.3f} ± " in printed
    positive = rows[np.stack(rows["predictions"])[:, 0] >= 0.5]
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


def test_the_page_has_its_figures_and_users_text_stays_text(reported):
    folder = reported[0] / "report"
    page = (folder / "index.html").read_text()
    figures = re.findall(r'<img src="([^"]+)"', page)
    assert {name.split("/")[1][:7] for name in figures} >= {"figure1", "figure2", "figure4"}
    assert all(ElementTree.parse(folder / name).getroot().tag.endswith("svg") for name in figures)
    assert "=&lt;b&gt;$x^$" in page
    assert "<b>" not in page
    assert "SYNTHETIC" not in page
    assert "'=<b>$x^$" in set(pd.read_csv(folder / "tables/table2_scores.csv")["task"])
    assert not [path for path in folder.rglob("*.*") if b"Zyxwv" in path.read_bytes()]


def test_a_half_finished_store_gives_a_report_of_what_is_there(swept, tmp_path):
    out = shutil.copytree(swept[1], tmp_path / "out")
    shutil.rmtree(out / "parts/gradient")
    assert "are unfinished for 16 of the 22 trials" in run("report", "--out", out)
    assert (out / "report/tables/table2_scores.csv").exists()
    shutil.rmtree(out / "parts/trial")
    assert "are unfinished for 22 of the 22" in run("report", "--out", out)
    assert not (out / "report/tables/table2_scores.csv").exists()


def test_an_empty_folder_says_what_to_run(tmp_path):
    assert "python -m raysweep.tune" in run("report", "--out", tmp_path, expect=2)
