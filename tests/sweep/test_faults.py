"""Sweeps that are killed, interrupted, doubled or left without disk."""

import shutil
import signal
import subprocess
import time
from contextlib import suppress

import pandas as pd
import psutil
import pytest

from tests.tables import clean_environment, command_line, note_rows, run, run_alone, tiny_space, trained

KEYS = {"trials": ["trial_id"], "instances": ["trial_id", "doc_id"]}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    space = tiny_space(folder, note_rows(400), notes={"encoders": ["bilstm", "cnn"], "seeds": [0, 1], "epochs": 6})
    run("tune", "--space", space, "--out", folder / "out")
    return space, folder / "out"


def assert_same_tables(out, expected):
    for table, keys in KEYS.items():
        found, wanted = (
            pd.read_parquet(folder / table)
            .drop(columns="seconds", errors="ignore")
            .sort_values(keys, ignore_index=True)
            for folder in (out, expected)
        )
        assert len(found)
        assert not found.duplicated(keys).any()
        pd.testing.assert_frame_equal(found, wanted, check_exact=True)


def start(space, out, ray_folder, address):
    return psutil.Popen(
        command_line("tune", "--space", space, "--out", out, "--address", address),
        env=clean_environment(RAY_TMPDIR=ray_folder),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # As on a terminal, even if the tests were started in the background.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def signal_once_there_is(pattern, sweep, out, number):
    """Returns the sweep's processes that outlive it, having ended them."""
    while not any(path.name[0] != "." for path in out.glob(pattern)):
        assert sweep.poll() is None, sweep.stdout.read()
        time.sleep(0.01)
    family = sweep.children(recursive=True)
    assert family or sweep.args[-1] == "none"  # only Ray has processes of its own
    sweep.send_signal(number)
    sweep.wait(60)
    left = []
    for process in family:
        with suppress(psutil.NoSuchProcess):
            left += [process] * (process.status() != "zombie")
            process.kill()
    return left


def test_a_sweep_killed_three_times_and_finished_on_ray_ends_with_the_same_tables(undisturbed, tmp_path, ray_folder):
    space, expected = undisturbed
    out = tmp_path / "out"
    for moment in ("parts/tokens/*/*", "checkpoints/*", "parts/attention/*/*"):
        signal_once_there_is(moment, start(space, out, ray_folder, "none"), out, signal.SIGKILL)
        assert pd.read_parquet(out / "instances")["adversary_jsd"].count() < 4 * 60
    assert trained(run_alone("tune", "--space", space, "--out", out)) > 0
    assert_same_tables(out, expected)


def test_two_sweeps_at_once_on_one_folder_give_the_same_tables(undisturbed, tmp_path, ray_folder):
    space, expected = undisturbed
    for sweep in [start(space, tmp_path / "out", ray_folder, "none") for _ in range(2)]:
        output = sweep.communicate()[0]
        assert sweep.returncode == 0, output
    assert_same_tables(tmp_path / "out", expected)


@pytest.mark.parametrize("address", ["local", "none"])
def test_ctrl_c_keeps_what_is_done_and_leaves_nothing_running(undisturbed, tmp_path, ray_folder, address):
    out = tmp_path / "out"
    sweep = start(undisturbed[0], out, ray_folder, address)
    assert not signal_once_there_is("checkpoints/*", sweep, out, signal.SIGINT)
    output = sweep.stdout.read()
    assert sweep.returncode == 130
    assert "Finished work is kept" in output
    assert "Traceback" not in output
    assert "done" in set(pd.read_parquet(out / "trials")["status"])
    assert trained(run("tune", "--space", undisturbed[0], "--out", out)) > 0
    assert_same_tables(out, undisturbed[1])


@pytest.mark.parametrize("address", ["local", "none"])
def test_a_full_disk_gives_one_message_and_a_store_that_opens(undisturbed, tmp_path, address):
    space, expected = undisturbed
    (small := tmp_path / "small").mkdir()
    script = (
        'mount -t tmpfs -o size=$1 tmpfs "$0" || exit 99; shift; "$@"; status=$?; cp -a "$0/out" "$0/.."; exit $status'
    )
    # Room for the tokens and the regression, and not for every model.
    size = sum(path.stat().st_size // 4096 + 1 for path in expected.rglob("*.*")) * 4096 // 2
    on_small_disk = ["unshare", "--mount", "--map-root-user", "sh", "-c", script, small, str(size)]
    if not shutil.which("unshare") or subprocess.run([*on_small_disk, "mkdir", small / "out"]).returncode:
        pytest.skip("needs permission to make a mount namespace")
    output = run_alone(
        "tune", "--space", space, "--out", small / "out", "--address", address, prefix=on_small_disk, expect=1
    )
    assert output.count("No space left on device") == 1
    assert "Traceback" not in output
    assert set(pd.read_parquet(tmp_path / "out/trials")["status"]) == {"done"}
    assert trained(run("tune", "--space", space, "--out", tmp_path / "out")) < 5
    assert_same_tables(tmp_path / "out", expected)
