"""Figures and ids stay as they were recorded, however the code is arranged.

python -m tests.compatibility.test_golden    # records them again, after a change that is meant to move one
"""

import io
import json
import tarfile
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from raysweep.report.build import build_report
from tests.helpers import some
from tests.tables import run

HERE = Path(__file__).parent
STORES = "format-1", "1.1.0"


def reported_tables(store, folder):
    """The CSV files of a released store's report, but for the checklist, which is prose."""
    with tarfile.open(HERE / f"{store}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    build_report(str(folder / "out"), None)
    return {path.name: path.read_text() for path in folder.glob("out/report/tables/*.csv") if path.stem != "tripod_ai"}


def demo_ids(folder):
    lines = run("tune", "--space", "demo", "--set", "notes.vectors=null", "--dry-run", "--out", folder).lines
    return sorted(words[0] for line in lines if (words := line.split()) and len(words[0]) == 20)


def recorded():
    with tarfile.open(HERE / "golden.tar.xz") as archive:
        return json.load(archive.extractfile("golden.json"))


@pytest.mark.parametrize("store", STORES)
def test_a_released_store_reports_the_recorded_figures(tmp_path, store):
    found, wanted = reported_tables(store, tmp_path), recorded()[store]
    assert found.keys() == wanted.keys()
    for name in some(wanted):
        now, then = (
            pd.read_csv(io.StringIO(tables[name].replace(" (earlier rule)", ""))) for tables in (found, wanted)
        )
        pd.testing.assert_frame_equal(now[list(then)], then, rtol=1e-6, obj=name)


def test_the_demo_plans_the_recorded_trials(tmp_path):
    assert demo_ids(tmp_path) == some(recorded()["demo"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(HERE / "golden.tar.xz", "w:xz") as archive:
        golden = {store: reported_tables(store, Path(scratch, store)) for store in STORES}
        file = Path(scratch, "golden.json")
        file.write_text(json.dumps(golden | {"demo": demo_ids(Path(scratch, "demo"))}, sort_keys=True))
        archive.add(file, file.name)
