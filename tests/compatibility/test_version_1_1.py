"""A store with every kind of trial that version 1.1 had opens whole, reports, predicts and resumes."""

import json
import shutil
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import raysweep
from raysweep.errors import InputError
from raysweep.jobs import TABLES
from raysweep.jobs.base import Trial
from raysweep.report.build import build_report
from tests.compatibility.test_ids import PINNED, plan_of
from tests.helpers import some
from tests.tables import run, trained

pytestmark = pytest.mark.usefixtures("blank_figures")

UPGRADE = ["notes.tokens=paper", "notes.vectors=null"]
"""The changelog's steps."""
AUDITED_AGAIN = {"theirs: llama", "theirs: rule"}
"""As the changelog says of language models and black boxes."""


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).parent / "1.1.0.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    yield folder
    sys.modules.pop("released", None)


@pytest.fixture
def folder(unpacked, tmp_path):
    return Path(shutil.copytree(unpacked, tmp_path / "copy"))


def in_order(rows):
    keys = [name for name in rows if rows[name].dtype == "str" or name in ("seed", "step", "fold")]
    return rows.sort_values(keys, ignore_index=True)


def test_every_table_opens_as_it_was_written_and_reports(folder):
    results, filled = raysweep.open_results(folder / "out"), set()
    later = {"subgroup_leaderboard", "evidence", "statements"}
    assert all(results.table(name).empty for name in later)
    for name in TABLES.keys() - later:
        written = pd.read_parquet(folder / "out" / name)
        pd.testing.assert_frame_equal(in_order(results.table(name)[list(written)]), in_order(written), obj=name)
        filled |= {name} if len(written) else set()
    assert filled >= {"cross_validation", "external", "external_instances", "shortcuts", "retrain", "temporal"}
    assert set(results.trials["encoder"]) >= {"bert", "llama", "rule", "Lactate", "retain", "summary", "projection"}
    for rows in (results.instances, results.external_instances):
        assert np.isfinite(np.stack(rows["risk"])).all()
    site = build_report(str(folder / "out"), None)
    assert "earlier rule" in (folder / "out/report/index.html").read_text()
    assert results.finished
    assert [card.task for card in site.panels] == ["ward", "folded", "theirs", "icu", "their icu", "embedded"]
    page = (folder / "out/report/index.html").read_text()
    assert page.count("“Attention” means") == page.count("gives each word, hour, or variable.") == 1


def test_every_model_predicts_as_it_did(unpacked):
    places = {"bert": "bert", "llama": "llama", "rule": ".", "Lactate": "."}
    trials = raysweep.open_results(unpacked / "out").trials.set_index("trial_id")
    for (trial, table), wanted in some(pd.read_parquet(unpacked / "predicted.parquet").groupby(["trial_id", "table"])):
        place = places.get(trials["encoder"][trial])
        found = raysweep.predict(trial, unpacked / table, out=unpacked / "out", model=place and unpacked / place)
        assert found["doc_id"].tolist() == wanted["doc_id"].tolist()
        assert np.stack(found["predictions"]) == pytest.approx(np.stack(wanted["predictions"]), abs=1e-5)
        assert np.array_equal(np.stack(found["predicted_positive"]), np.stack(wanted["predicted_positive"]))


def test_its_models_of_notes_and_of_series_are_asked_for_evidence(unpacked):
    trials = raysweep.open_results(unpacked / "out").trials.set_index("trial_id")["encoder"]
    tables = pd.read_parquet(unpacked / "predicted.parquet").groupby("trial_id")["table"].first()
    for trial in (
        trials[trials == encoder].index.intersection(tables.index)[0] for encoder in ("projection", "retain")
    ):
        rows = raysweep.predict(trial, unpacked / tables[trial], out=unpacked / "out", evidence=True)
        is_flagged, is_asked = np.stack(rows["predicted_positive"])[:, 0], rows["evidence"] != "not flagged"
        assert is_asked[is_flagged].all()
        assert rows["evidence_reason"].str.len().min() > 20


def test_its_autoencoder_embeds_as_it_did(unpacked, tmp_path):
    trial = raysweep.open_results(unpacked / "out").temporal["trial_id"][0]
    keys = "--set", "source=events", "--set", "group=patient", "--set", "time=hour"
    places = "--data", unpacked / "south.csv", "--to", tmp_path / "new.parquet", "--out", unpacked / "out"
    run("embed", "--trial", trial, *places, *keys)
    found, wanted = (pd.read_parquet(path) for path in (tmp_path / "new.parquet", unpacked / "embedded.parquet"))
    pd.testing.assert_frame_equal(found, wanted, atol=1e-5)


def test_a_value_with_a_unit_is_refused_since_its_own_units_were_not_stored(unpacked):
    trial = raysweep.open_results(unpacked / "out").trials.query("encoder == 'summary'")["trial_id"].iloc[0]
    with pytest.raises(InputError, match=r"unit was not stored.* train it again"):
        raysweep.predict(trial, pd.read_csv(unpacked / "south.csv").assign(unit="umol/L"), out=unpacked / "out")


def test_its_ids_are_as_pinned_and_sweeping_again_trains_nothing(folder):
    stored = json.loads(next(folder.glob("out/sweeps/*.json")).read_text())["titles"]
    assert stored == PINNED["version 1.1"]
    planned = plan_of(folder / "space.yaml").manifest.of(Trial)
    assert {job.title for job in planned if job.id not in stored and "by cell" not in job.title} == AUDITED_AGAIN
    parts = {path: path.read_bytes() for path in some(folder.glob("out/parts/*/*/*"))}
    options = (part for step in UPGRADE for part in ("--set", step))
    assert trained(run("tune", "--space", folder / "space.yaml", "--out", folder / "out", *options)) == 0
    assert parts == {path: path.read_bytes() for path in parts}
    assert set(raysweep.open_results(folder / "out").manifest.jobs) >= {
        key for key, title in stored.items() if title not in AUDITED_AGAIN
    }
