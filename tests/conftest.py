import gc
import os
import shutil
import tempfile
from pathlib import Path

import pytest
import torch
from threadpoolctl import threadpool_limits

pytest.register_assert_rewrite("tests.agreement", "tests.pages")
torch.set_num_threads(1)

_SLOW_FOLDERS = ("sweep", "report", "cluster", "compatibility", "cuda")


def pytest_configure():
    """One core for each of xdist's processes: a sweep then starts half the workers, which is most of its time."""
    if worker := os.environ.get("PYTEST_XDIST_WORKER"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[int(worker.removeprefix("gw")) % len(cores)]})
        # NumPy has already started a thread for each core, and they would spin against each other.
        threadpool_limits(1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a sweep go to one process, so that it runs once. The slow ones go first."""
    items.sort(key=lambda item: (item.path.stem != "test_manual", item.path.parent.name not in _SLOW_FOLDERS))
    for item in items:
        group = next(
            (name for name in ("swept", "private", "imported", "wide", "boxed") if name in item.fixturenames),
            item.path.stem,
        )
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_collection_finish():
    """Or Python would search the libraries' million objects for cycles, again and again."""
    gc.freeze()


@pytest.fixture(scope="session")
def real_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the open clinical data is not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def swept(tmp_path_factory):
    """A finished sweep, for reading only: (its space, its results folder, what it printed)."""
    from tests.tables import note_rows, run, tiny_space

    folder = tmp_path_factory.mktemp("swept")
    (folder / "vectors.txt").write_text("septic 1 2 3 4 5 6\nplan 0 1 0 1 0 1\n")
    table = {"path": "notes.csv", "text": "text", "group": "patient"}
    space = tiny_space(
        folder,
        note_rows(200),
        tasks={
            "ward": table | {"labels": ["sick"], "subgroups": ["old"]},
            "=<b>$x^$": table | {"labels": ["sick", "old"]},
        },
        notes={
            "encoders": [
                {"name": "bilstm", "attention": ["dot", "none"]},
                {"name": "cnn", "attention": "uniform"},
                "projection",
            ],
            "attention": ["additive", "logodds"],
            "seeds": [0, 1],
            "vectors": "vectors.txt",
        },
        audit={"adversary": "search", "search_steps": 20, "integration_steps": 2, "permutations": 10},
    )
    return space, folder / "out", run("tune", "--space", space, "--out", folder / "out")


@pytest.fixture
def blank_figures(monkeypatch):
    """Figures are drawn, but not laid out or saved, which is half of a report's time. Never where a test reads them."""
    monkeypatch.setattr("matplotlib.layout_engine.ConstrainedLayoutEngine.execute", lambda *_: None)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@pytest.fixture
def no_report(monkeypatch):
    """For the many checks whose report no test reads."""
    monkeypatch.setattr("raysweep.report.build.build_report", lambda *_, **__: None)


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("raysweep.models.patience.FIRST_PAUSE", 1e-4)


@pytest.fixture
def ray_folder():
    """A value for RAY_TMPDIR that is short enough for Ray's sockets, and is deleted even after a SIGKILL."""
    with tempfile.TemporaryDirectory(prefix="r", dir="/tmp", ignore_cleanup_errors=True) as folder:
        yield folder


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        # No name resolves, so Chromium's own calls home go nowhere.
        yield playwright.chromium.launch(executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def page(chromium):
    page, faults = chromium.new_page(), []
    page.set_default_timeout(60_000)
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on(
        "requestfailed", lambda request: "ABORTED" in request.failure or faults.append(request.url)
    )  # as on leaving
    page.on("request", lambda request: request.url.startswith("file:") or faults.append(request.url))
    yield page
    page.close()
    assert faults == []
