"""What version 1.0 stored still opens, resumes and reports."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import raysweep
from raysweep.audit.variants import MEASURES
from raysweep.errors import InputError
from raysweep.report.build import build_report
from raysweep.store.parts import FORMAT
from raysweep.verdict.terms import RULE
from tests.helpers import some
from tests.tables import run

pytestmark = pytest.mark.usefixtures("blank_figures")

TABLES = (
    "trials",
    "instances",
    "label_instances",
    "explanations",
    "verdicts",
    "challenges",
    "searches",
    "temporal",
    "controls",
)


AS_IT_WAS = "--set", "notes.tokens=paper", "--set", "notes.vectors=null"
AUDITED_AGAIN = ("permutation", "unique", "sample_weight", "integrated_tau", "loo_tau")


def unpacked(folder):
    with tarfile.open(Path(__file__).parent / "format-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "out"


@pytest.fixture(scope="module")
def swept_again(tmp_path_factory):
    """(the folder, what was printed). The store's CNN was stopped part of the way on purpose, and is left out."""
    out = unpacked(folder := tmp_path_factory.mktemp("swept_again"))
    finished = "--set", "notes.encoders=[bilstm]"
    return folder, run("tune", *AS_IT_WAS, "--space", folder / "space.yaml", "--out", out, *finished)


def assert_kept(name, now, old):
    """Verdicts are given anew. Erasure runs again, on baselines too, and on a sample by calibrated class."""
    if name == "verdicts":
        now, old = (table[["config_id", "label", "question", "margin"]] for table in (now, old))
    again = [column for column in old if column.startswith(AUDITED_AGAIN) or column.endswith(MEASURES)]
    pd.testing.assert_frame_equal(now.drop(columns=again), old.drop(columns=again))
    for column in set(again) - {"sample_weight"}:
        rows = old[column].notna() & now[column].notna()
        found, wanted = (table.loc[rows, column].explode().to_numpy(float) for table in (now, old))
        sampled = np.isfinite(found + wanted)
        assert sampled.any() == old[column].explode().notna().any(), column
        assert found[sampled] == pytest.approx(wanted[sampled], abs=1e-5), column


def test_a_store_of_version_1_0_opens_resumes_and_reports(swept_again, tmp_path):
    out = unpacked(tmp_path)
    before = {name: pd.read_parquet(out / name) for name in TABLES}
    assert all(len(table) and table["synthetic"].all() for table in before.values())
    (checkpoint,) = out.glob("checkpoints/*")
    first_epoch = checkpoint.read_bytes()
    build_report(str(out), None)
    assert "unfinished for 1 of" in (out / "report/index.html").read_text()

    stored = {path: path.read_bytes() for path in out.glob("parts/*/*/*")}
    shutil.copytree(swept_again[0] / "out", out, dirs_exist_ok=True, ignore=shutil.ignore_patterns("report"))
    assert "trained 1 and audited" in run("tune", *AS_IT_WAS, "--space", tmp_path / "space.yaml", "--out", out)
    assert stored == {path: path.read_bytes() for path in stored} != {}
    history = json.loads((out / "parts/trial" / checkpoint.stem / "done.json").read_text())["history"]
    assert json.dumps(history[:1]).encode() in first_epoch
    for name, old in before.items():
        now = pd.read_parquet(out / name)[list(old)]
        kept = now[now["encoder"] != "cnn"] if "encoder" in now else now
        kept = kept[kept["prior"] != "untrained"] if name == "controls" else kept
        assert_kept(name, kept.reset_index(drop=True), old)
    build_report(str(out), None)
    assert "unfinished" not in (out / "report/index.html").read_text()
    assert "trained 0 and audited 0 shards" in run("tune", *AS_IT_WAS, "--space", tmp_path / "space.yaml", "--out", out)
    assert set(pd.read_csv(out / "report/tables/verdicts.csv")["encoder"]) == {"bilstm", "cnn", "small"}


def test_version_1s_answers_are_marked_and_sweeping_again_replaces_them_with_no_training(swept_again, tmp_path):
    out = unpacked(tmp_path)
    printed, old = run("report", "--out", out), raysweep.open_results(out)
    assert (set(old.verdicts["rule"]), len(old.leaderboard), len(old.drops)) == ({1}, 0, 0)
    answers = pd.read_csv(out / "report/tables/verdicts.csv")["answer"]
    assert {answer.endswith("(earlier rule)") for answer in answers if answer != "not asked"} == {True}
    row = old.instances.query("encoder == 'small'").iloc[0]
    shown = old.show(row.trial_id, row.doc_id, old.manifest.tasks[row.task].labels[0]).caption
    for text in (printed, shown, *((out / "report" / page).read_text() for page in ("index.html", "methods.txt"))):
        assert "earlier rule" in text

    out, printed = swept_again[0] / "out", swept_again[1]
    assert "This run trained 0 and" in printed
    new = raysweep.open_results(out)
    assert set(new.verdicts["rule"]) == set(pd.read_parquet(out / "verdicts")["rule"]) == {RULE}
    assert set(new.leaderboard["trial_id"]) == set(new.trials["trial_id"]) <= set(old.trials["trial_id"])
    assert "earlier rule" not in run("report", "--out", out)


def test_a_store_of_a_newer_format_is_refused_by_name(tmp_path):
    out = unpacked(tmp_path)
    (out / "format.json").write_text(json.dumps({"format": FORMAT + 1}))
    message = f"{out}: these results are in format {FORMAT + 1}, and this raysweep reads up to format {FORMAT}"
    with pytest.raises(InputError, match=message):
        build_report(str(out), None)
    assert message in run("tune", *AS_IT_WAS, "--space", tmp_path / "space.yaml", "--out", out, "--dry-run", expect=2)


def test_a_model_of_version_1_0_predicts_what_it_stored(tmp_path):
    results = raysweep.open_results(out := unpacked(tmp_path))
    rows = results.instances.query("encoder in ('bilstm', 'bow')")
    for (trial, task), stored in some(rows.groupby(["trial_id", "task"])):
        table = tmp_path / Path(results.manifest.space["tasks"][task]["path"]).name
        found = raysweep.predict(trial, table, out=out).set_index("doc_id").loc[stored["doc_id"]]
        assert np.stack(found["predictions"]) == pytest.approx(np.stack(stored["predictions"]), abs=1e-5)
        assert np.isfinite(np.stack(found["risk"])).all()
