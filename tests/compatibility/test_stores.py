"""What each released format stored still opens, resumes and reports."""

import json
import tarfile
from pathlib import Path

import pandas as pd
import pytest

from raysweep.errors import InputError
from raysweep.report.build import build_report
from raysweep.store.parts import FORMAT
from tests.tables import run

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


def unpacked(folder, number):
    with tarfile.open(Path(__file__).parent / f"format-{number}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "out"


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_released_store_opens_resumes_and_reports(tmp_path, number):
    out = unpacked(tmp_path, number)
    before = {name: pd.read_parquet(out / name) for name in TABLES}
    assert all(len(table) and table["synthetic"].all() for table in before.values())
    (checkpoint,) = out.glob("checkpoints/*")
    first_epoch = checkpoint.read_bytes()
    build_report(str(out), None)
    assert "unfinished for 1 of" in (out / "report/index.html").read_text()

    stored = {path: path.read_bytes() for path in out.glob("parts/*/*/*")}
    assert "trained 1 and audited 1 shard." in run("tune", "--space", tmp_path / "space.yaml", "--out", out)
    assert stored == {path: path.read_bytes() for path in stored} != {}
    history = json.loads((out / "parts/trial" / checkpoint.stem / "done.json").read_text())["history"]
    assert json.dumps(history[:1]).encode() in first_epoch
    for name, old in before.items():
        now = pd.read_parquet(out / name)[list(old)]
        kept = now[now["encoder"] != "cnn"] if "encoder" in now else now
        pd.testing.assert_frame_equal(kept.reset_index(drop=True), old)
    build_report(str(out), None)
    assert "unfinished" not in (out / "report/index.html").read_text()
    assert "trained 0 and audited 0 shards" in run("tune", "--space", tmp_path / "space.yaml", "--out", out)
    assert set(pd.read_csv(out / "report/tables/verdicts.csv")["encoder"]) == {"bilstm", "cnn", "small"}


def test_a_store_of_a_newer_format_is_refused_by_name(tmp_path):
    out = unpacked(tmp_path, FORMAT)
    (out / "format.json").write_text(json.dumps({"format": FORMAT + 1}))
    message = f"{out}: these results are in format {FORMAT + 1}, and this raysweep reads up to format {FORMAT}"
    with pytest.raises(InputError, match=message):
        build_report(str(out), None)
    assert message in run("tune", "--space", tmp_path / "space.yaml", "--out", out, "--dry-run", expect=2)
