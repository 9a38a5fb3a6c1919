"""Sweeps that are killed, interrupted, doubled or left without disk."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest

from tests import forked
from tests.tables import assert_same_tables, note_rows, run, run_alone, tiny_space, trained


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    space = tiny_space(
        folder,
        note_rows(400),
        notes={"encoders": ["bilstm", "cnn"], "seeds": [0, 1], "epochs": 6},
        audit={"sample": 8, "integration_steps": 2},
    )
    run("tune", "--space", space, "--out", folder / "out")
    return space, folder / "out"


def start(space, out, address="none", log="log", **environment):
    return forked.start(out.with_name(log), "tune", "--space", space, "--out", out, "--address", address, **environment)


def signal_once_there_is(pattern, sweep, out, number, count=1):
    """Returns the sweep's processes, and those that outlive it, having ended them."""
    while sum(path.name[0] != "." for path in out.glob(pattern)) < count:
        assert sweep.is_alive(), out.with_name("log").read_text()
        time.sleep(0.02)
    family = psutil.Process(sweep.pid).children(recursive=True)
    os.kill(sweep.pid, number)
    sweep.join(60)
    left = []
    for process in family:
        with suppress(psutil.NoSuchProcess):
            left += [process] * (process.status() != "zombie")
            process.kill()
    return family, left


def test_a_sweep_killed_three_times_ends_with_the_same_tables(undisturbed, tmp_path):
    space, expected = undisturbed
    out = tmp_path / "out"
    for moment in ("parts/tokens/*/*", "checkpoints/*", "parts/attention/*/*"):
        signal_once_there_is(moment, start(space, out), out, signal.SIGKILL)
        assert pd.read_parquet(out / "instances")["adversary_jsd"].count() < 4 * 60
    assert trained(run("tune", "--space", space, "--out", out)) > 0
    assert_same_tables(out, expected)


def test_two_sweeps_at_once_on_one_folder_give_the_same_tables(undisturbed, tmp_path):
    space, expected = undisturbed
    for log, sweep in {log: start(space, tmp_path / "out", log=log) for log in ("first", "second")}.items():
        sweep.join()
        assert sweep.exitcode == 0, (tmp_path / log).read_text()
    assert_same_tables(tmp_path / "out", expected)


def test_a_signal_keeps_what_is_done_leaves_nothing_behind_and_either_executor_carries_on(
    undisturbed, tmp_path, ray_folder
):
    space, expected = undisturbed
    out = tmp_path / "out"
    (tmp_path / "scratch").symlink_to(ray_folder)
    # Ray takes up a trial from its checkpoint, and is stopped with others still to do.
    for address, moment, count, number in (
        ("none", "checkpoints/*", 1, signal.SIGINT),
        ("local", "../scratch/*/session_2*/logs/raylet.out", 1, signal.SIGTERM),  # while Ray is starting
        ("local", "parts/trial/*/done.json", 3, signal.SIGTERM),
    ):
        sweep = start(space, out, address, RAY_TMPDIR=ray_folder)
        family, left = signal_once_there_is(moment, sweep, out, number, count)
        assert (len(family) > 3, left, sweep.exitcode) == (address == "local", [], 128 + number)
        output = (tmp_path / "log").read_text()
        assert "Finished work is kept" in output
        assert not re.search("Traceback|SIGTERM received", output)
        assert not list(Path(ray_folder).iterdir())
        assert "done" in set(pd.read_parquet(out / "trials")["status"])
    assert "and audited 0" not in run("tune", "--space", space, "--out", out)
    assert_same_tables(out, expected)


@pytest.mark.parametrize("address", ["local", "none"])
def test_a_full_disk_gives_one_message_and_a_store_that_opens(undisturbed, tmp_path, address):
    space, expected = undisturbed
    (small := tmp_path / "small").mkdir()
    # The regression is done beforehand, as Ray would start two more workers for it.
    run("tune", "--space", space, "--out", tmp_path / "begun", "--set", "notes.encoders=[]")
    script = """
        mount -t tmpfs -o size=$1 tmpfs "$0" && cp -a "$0/../begun" "$0/out" || exit 99
        shift; "$@"; status=$?
        cp -a "$0/out" "$0/.."; exit $status
    """
    # Room for the tokens and the regression, and not for every model.
    size = sum(path.stat().st_size // 4096 + 1 for path in expected.rglob("*.*")) * 4096 // 2
    on_small_disk = ["unshare", "--mount", "--map-root-user", "sh", "-c", script, small, str(size)]
    if not shutil.which("unshare") or subprocess.run(["unshare", "--mount", "--map-root-user", "true"]).returncode:
        pytest.skip("needs permission to make a mount namespace")
    output = run_alone(
        "tune", "--space", space, "--out", small / "out", "--address", address, prefix=on_small_disk, expect=1
    )
    assert output.count("No space left on device") == 1
    assert "Traceback" not in output
    assert set(pd.read_parquet(tmp_path / "out/trials")["status"]) == {"done"}
    assert trained(run("tune", "--space", space, "--out", tmp_path / "out")) < 5
    assert_same_tables(tmp_path / "out", expected)


@pytest.mark.parametrize(("space", "address"), [("demo", "none"), (None, "local")])
def test_a_full_temporary_folder_is_named(undisturbed, tmp_path, ray_folder, space, address):
    if not shutil.which("unshare") or subprocess.run(["unshare", "--mount", "--map-root-user", "true"]).returncode:
        pytest.skip("needs permission to make a mount namespace")
    script = 'mount -t tmpfs -o size=8k tmpfs "$0" && head -c 8192 /dev/zero > "$0/filler" && exec "$@"'
    prefix = ["unshare", "--mount", "--map-root-user", "sh", "-c", script, ray_folder]
    given = "--space", space or undisturbed[0], "--out", tmp_path / "out", "--address", address
    output = run_alone("tune", *given, prefix=prefix, expect=1, RAY_TMPDIR=ray_folder)
    assert f"{ray_folder}: the temporary folder is full" in output.lines[-1]
    assert "Traceback" not in output


def test_a_sweep_needs_neither_ray_nor_spacy_once_its_notes_are_tokenised(tmp_path):
    arguments = [tmp_path, tmp_path / "out", "--space", tiny_space(tmp_path, audit={"sample": 4})]
    lacking = "import sys; sys.modules |= dict.fromkeys(['ray', 'spacy', 'duckdb', 'optuna', 'openpyxl', 'meds'])"
    for step, first in (("tokenise", "pass"), ("run", lacking)):
        script = f"{first}; from analysis.on_gpu import main; main()"
        done = subprocess.run([sys.executable, "-c", script, step, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    assert "projection" in done.stdout


def test_a_signal_that_lands_in_a_destructor_still_stops_the_command():
    code = """
import os, signal, time
from raysweep._cli.terminal import run_command

class Handle:
    def __del__(self):
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(20)

def main():
    Handle()
    time.sleep(20)

run_command(main, "tune")
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (143, "")
