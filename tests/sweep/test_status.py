"""`status`, beside a live sweep, after a kill and at the end."""

import json
import subprocess
import sys
import time

import raysweep
from raysweep.families.pooled import Pooled
from raysweep.store import standing
from raysweep.sweep import events
from tests import forked
from tests.tables import command_line, note_rows, run, tiny_space


def status(out):
    return json.loads(run("status", "--out", out, "--json"))


def counts(found):
    return found["state"], *(found[name] for name in ("done", "running", "failed", "waiting"))


def test_during_a_sweep_after_a_kill_and_at_the_end(tmp_path, monkeypatch):
    notes = {"encoders": ["bilstm"], "seeds": [0, 1], "epochs": 100_000}
    space, out = tiny_space(tmp_path, note_rows(), notes=notes, audit={"analyses": []}), tmp_path / "out"
    given = "--space", space, "--out", out, "--address", "none"
    sweep = forked.start(tmp_path / "log", "tune", *given)
    try:
        while not (any(out.glob("checkpoints/*")) and "bilstm" in str(status(out)["working_on"])):
            assert sweep.is_alive()
            time.sleep(0.2)
        assert counts(found := status(out)) == ("running", 1, 1, 0, 1)
        assert [one["encoder"] for one in found["best"]] == ["bow"]
        assert ["still running" in one for one in raysweep.open_results(out).warnings if "trials" in one] == [True]
    finally:
        sweep.kill()
        sweep.join()
    assert counts(status(out)) == ("stopped", 1, 0, 0, 2)
    assert "run the same command again" in run("status", "--out", out)
    assert "command again" in raysweep.open_results(out).warnings[-1]

    monkeypatch.setattr(standing, "_system", lambda: "another machine")
    assert status(out)["state"] == "running"
    monkeypatch.setattr(standing, "_SILENT_SECONDS", 0)
    assert status(out)["state"] == "stopped"

    run("tune", *given, "--set", "notes.epochs=2")
    found, trials = status(out), raysweep.open_results(out).trials
    assert (counts(found), found["seconds_left"], found["shards_done"]) == (
        ("finished", 3, 0, 0, 0),
        0,
        found["shards"],
    )
    assert found["best"][0]["validation_roc_auc"] == trials.query("encoder != 'bow'")["validation_roc_auc"].mean()


def test_a_failure_is_named_with_its_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(Pooled, "fit", lambda *_: 1 / 0)
    run("tune", "--space", tiny_space(tmp_path, audit={"analyses": []}), "--out", tmp_path / "out", expect=1)
    assert counts(status(tmp_path / "out")) == ("failed", 1, 0, 1, 0)
    assert "projection, additive attention, seed 0 failed (ZeroDivision" in run("status", "--out", tmp_path / "out")


def test_it_imports_nothing_slow_and_reads_a_search(tmp_path):
    search = {"search": {"trials": 2, "ranges": {"learning_rate": [0.01, 0.1]}}}
    run("tune", "--space", tiny_space(tmp_path, notes=search, audit={"analyses": []}), "--out", tmp_path / "out")
    command = [sys.executable, "-X", "importtime", *command_line("status", "--out", tmp_path / "out", "--json")[1:]]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert counts(json.loads(done.stdout)) == ("finished", 3, 0, 0, 0)
    assert not {line.split()[-1] for line in done.stderr.splitlines()} & {"torch", "scipy", "sklearn", "ray"}


def test_a_long_audit_is_not_silent(caplog, monkeypatch):
    progress = events.Progress()
    progress.expect(4)
    progress.is_audited("id", "ward: bert")
    with caplog.at_level("INFO", "raysweep"):
        progress.beat()
        monkeypatch.setattr(events, "_QUIET_SECONDS", -1)
        progress.beat()
    assert caplog.messages == ["Auditing ward: bert. 0 of 4 trials ended."]
