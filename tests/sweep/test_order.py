"""The order of a sweep's work, its time left, and what it need not do again."""

import os
import threading
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import raysweep
from analysis.simulated_cluster import Work, finishing_time
from raysweep.jobs.audit import Shard
from raysweep.space.load import Paths, load_space
from raysweep.sweep.agenda import Agenda
from raysweep.sweep.events import Progress
from raysweep.sweep.pace import Pace
from raysweep.sweep.repeats import state_of
from tests.tables import note_rows, run, tiny_space, trained, write_csv


def test_the_longest_chain_starts_first_and_a_task_waits_for_no_other():
    def trial(name, seconds, follows=None):
        return SimpleNamespace(trial_id=name, task=name[0], seconds=seconds, follows=follows)

    def add_next():
        agenda.add([trial("b-challenge", 9)], {})

    agenda = Agenda(lambda job: job.seconds, lambda job: job.task, lambda *_: None, add_next)
    agenda.add([trial("a-long", 8), trial("a-step", 1), trial("a-next", 8, "a-step"), trial("b-short", 2)], {"b": 9})
    started = [agenda.start_next() for _ in range(3)]
    assert [job.trial_id for job in started] == ["b-short", "a-step", "a-long"]
    assert (agenda.start_next(), agenda.left) == (None, 2)
    for job in started[:2]:
        agenda.ended(job, None)
    assert [agenda.start_next().trial_id for _ in range(2)] == ["b-challenge", "a-next"]
    assert agenda.left == 0


def test_a_simulated_sweep_ends_within_the_bounds_for_any_list_schedule():
    rng = np.random.default_rng(0)
    for workers in (1, 3, 16):
        costs = rng.lognormal(0, 1, 60)
        works = [Work(str(n), "abc"[n % 3], cost, cost, is_later=n > 50) for n, cost in enumerate(costs)]
        path = max(costs[:51][task::3].max() + costs[51:][task::3].max() for task in range(3))
        least = max(path, costs.sum() / workers)
        assert least - 1e-9 <= finishing_time(works, workers) <= costs.sum() / workers + path


def test_no_time_is_given_until_a_pace_is_known_and_then_it_only_counts_down():
    now, progress = [0], Progress()
    pace = progress.pace = Pace(lambda: now[0])
    pace.foresee(pace.training, {"a": 100})
    pace.foresee(pace.audits, {"a": 9000})  # thirty times too high
    assert pace.seconds_left is None
    now[0] = 50
    pace.spend(pace.training, "a", 25)
    now[0] = 60
    assert (pace.seconds_left, pace.share_done) == (140, None)
    assert progress.summary.endswith("left, and then the audits.")
    now[0] = 200
    pace.spend(pace.training, "a", 75)
    now[0] = 230
    pace.spend(pace.audits, "a", 900)
    assert (pace.seconds_left, pace.share_done) == (270, pytest.approx(230 / 500))
    now[0] = 900
    assert pace.seconds_left is None


def test_a_finished_sweep_reads_nothing_again_until_its_data_space_or_results_change(tmp_path, monkeypatch):
    monkeypatch.setattr("raysweep.sweep.repeats._COARSEST_CLOCK", 0)
    given = "tune", "--space", tiny_space(tmp_path, audit={"analyses": []}), "--out", tmp_path / "out"

    def reads(*more):
        return "test examples" in run(*given, *more)

    assert [reads(), reads()] == [True, False]
    assert len(raysweep.open_results(tmp_path / "out").trials) == 2
    assert [reads("--set", "margins.helps=0.2"), reads(), reads()] == [True, True, False]
    next(tmp_path.glob("out/parts/trial/*/done.json")).unlink()
    assert trained(run(*given)) == 1

    rows, before = note_rows(), (tmp_path / "notes.csv").stat()
    rows[0]["sick"] ^= 1
    os.utime(write_csv(tmp_path / "notes.csv", rows), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert trained(run(*given)) == 2


def test_a_change_behind_a_linked_folder_is_seen(tmp_path, monkeypatch):
    monkeypatch.setattr("raysweep.sweep.repeats._COARSEST_CLOCK", 0)
    space, path = load_space(str(tiny_space(tmp_path)))
    (data := tmp_path / "data").mkdir()
    (data / "all").symlink_to(tmp_path)
    before = state_of(space, Paths(path, None), [str(data)])
    write_csv(tmp_path / "notes.csv", note_rows(9))
    assert before not in (None, state_of(space, Paths(path, None), [str(data)]))


def test_sweeps_with_other_audits_of_one_model_take_turns(tmp_path, monkeypatch, caplog):
    """The second starts in the midst of the first's audit, which goes on once that one is seen to wait."""
    space, out = tiny_space(tmp_path, audit={"analyses": ["erasure"], "integration_steps": 2}), tmp_path / "out"
    second = threading.Thread(target=lambda: raysweep.run(space, out, overrides={"audit.sample": 4}))
    audit = Shard.run

    def interrupted(shard, *arguments):
        if second.ident is None:
            second.start()
            while "This one waits for it" not in caplog.text:
                assert second.is_alive()
                time.sleep(0.05)
        audit(shard, *arguments)

    monkeypatch.setattr(Shard, "run", interrupted)
    monkeypatch.setattr("raysweep.sweep.turns._PAUSE_SECONDS", (0.2, 0.4))
    first = raysweep.run(space, out, overrides={"audit.sample": 12})
    second.join()
    for table in ("drops", "leaderboard", "evidence"):
        published, latest = pd.read_parquet(out / table), raysweep.open_results(out).table(table)
        assert len(published) == len(latest)
    assert pd.read_parquet(out / "leaderboard")["patients"].max() <= 4 < first.leaderboard["patients"].max()
    assert pd.read_parquet(out / "drops").groupby("trial_id")["doc_id"].nunique().max() <= 4


def test_an_audit_that_stops_leaves_no_leaderboard_of_an_earlier_one_beside_its_rows(tmp_path, monkeypatch):
    given = "tune", "--space", tiny_space(tmp_path, audit={"analyses": ["erasure"]}), "--out", tmp_path / "out"
    run(*given, "--set", "audit.sample=4")
    assert len(pd.read_parquet(tmp_path / "out/leaderboard"))
    monkeypatch.setattr(Shard, "run", lambda *_: 1 / 0)
    run(*given, "--set", "audit.sample=6", expect=1)
    assert [len(pd.read_parquet(tmp_path / "out" / name)) for name in ("drops", "leaderboard", "verdicts")] == [0] * 3
