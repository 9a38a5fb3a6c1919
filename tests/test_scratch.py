"""Nothing that held notes outlives its run."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from raysweep._util.scratch import scratch_folder

CALLER = """import sys
from raysweep._util.scratch import scratch_folder
with scratch_folder() as folder:
    (folder / "notes").write_text("a note")
    print(folder, flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def caller(tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_TMPDIR", raising=False)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with subprocess.Popen(
        [sys.executable, "-c", CALLER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as own:
        assert os.path.dirname(own.stdout.readline()) == str(tmp_path)  # noqa: PTH120
        yield own


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_callers_folder_goes_with_it(caller, tmp_path, number):
    assert len([*tmp_path.glob("*/notes")]) == 1
    caller.send_signal(number)
    for _ in range(600):
        if not any(tmp_path.iterdir()):
            return
        time.sleep(0.05)
    pytest.fail("the folder is still there")


def test_the_next_run_removes_what_a_power_cut_left_and_nothing_of_a_live_run(caller, tmp_path):
    (tmp_path / "raysweep-mine").mkdir()
    with scratch_folder():
        assert len([*tmp_path.glob("*/notes")]) == 1
    for process in (*psutil.Process(caller.pid).children(), caller):
        process.kill()
    caller.wait()
    assert len([*tmp_path.glob("*/notes")]) == 1
    with scratch_folder():
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["raysweep-mine"]
