"""A results folder after an interrupted copy, and an audit that fails."""

import json
import shutil

import pandas as pd
import pytest

import raysweep
from tests.tables import assert_same_tables, run, tiny_space, trained


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    space = tiny_space(folder, audit={"sample": 8, "integration_steps": 2, "permutations": 5})
    run("tune", "--space", space, "--out", folder / "out")
    return space, folder / "out"


@pytest.fixture
def copy(whole, tmp_path):
    return shutil.copytree(whole[1], tmp_path / "out")


def cut(out, pattern):
    path = max(out.glob(pattern), key=lambda path: path.stat().st_size)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return path.relative_to(out).as_posix()


@pytest.mark.parametrize("table", ["instances", "trials", "verdicts", "leaderboard"])
def test_a_damaged_table_is_rebuilt_from_its_parts_even_for_another_sweep(whole, copy, table):
    name = cut(copy, f"{table}/part-*")
    assert len(raysweep.open_results(copy).table(table))
    assert name in run("tune", "--space", whole[0], "--out", copy, "--set=tasks.ward.split_seed=1")
    assert pd.read_parquet(copy / name).equals(pd.read_parquet(whole[1] / name))


@pytest.mark.parametrize(
    ("pattern", "retrained"),
    [
        ("parts/cohort/*/test.parquet", 0),
        ("parts/tokens/*/corpus.safetensors", 0),
        ("parts/attention/*/tokens.parquet", 0),
        ("parts/verdict/*/rows.parquet", 0),
        ("parts/trial/*/predictions.parquet", 1),
        ("parts/trial/*/done.json", 1),
        ("cache/*/*.tokens", 0),
    ],
)
def test_a_damaged_part_is_named_and_done_again(whole, copy, pattern, retrained):
    name = cut(copy, pattern)
    printed = run("tune", "--space", whole[0], "--out", copy)
    assert (name in printed, trained(printed)) == (True, retrained)
    assert_same_tables(copy, whole[1])
    assert name.startswith("cache") or (copy / name).with_name("done.json").exists()
    assert "or damaged" not in run("tune", "--space", whole[0], "--out", copy)
    if retrained:  # on a GPU it would now be another model
        assert "audited 0 shards" not in printed


@pytest.mark.parametrize("pattern", ["parts/cohort/*/test.parquet", "parts/trial/*/done.json", "sweeps/*.json"])
def test_the_report_names_what_is_damaged_and_the_way_on(copy, pattern):
    (*_, path) = sorted(copy.glob(pattern))
    path.write_bytes(path.read_bytes()[:40])
    printed = run("report", "--out", copy, expect=1)
    assert path.relative_to(copy).as_posix() in printed
    assert "raysweep.tune" in printed


def test_a_file_that_the_copy_never_reached_is_made_again_but_not_by_a_dry_run(whole, copy):
    (path := next(copy.glob("parts/gradient/*/tokens.parquet"))).unlink()
    run("tune", "--space", whole[0], "--out", copy, "--dry-run")
    assert path.with_name("done.json").exists()
    assert path.relative_to(copy).as_posix() in run("tune", "--space", whole[0], "--out", copy)
    assert path.exists()


def test_a_model_that_is_trained_again_is_audited_again(whole, copy):
    shutil.rmtree(max(copy.glob("parts/trial/*/weights.*"), key=lambda path: path.stat().st_size).parent)
    verdict = next(copy.glob("parts/verdict/*/done.json"))
    written, evidence = (
        verdict.stat().st_mtime_ns,
        {rows: rows.stat().st_mtime_ns for rows in copy.glob("parts/trial/*/rows.*")},
    )
    printed = run("tune", "--space", whole[0], "--out", copy)
    assert (trained(printed), "audited 0" in printed, verdict.stat().st_mtime_ns > written) == (1, False, True)
    assert sorted(rows.stat().st_mtime_ns > then for rows, then in evidence.items()) == [False, True]


def test_another_sweeps_part_is_left_to_be_copied_again(whole, copy):
    name = cut(copy, "parts/trial/*/weights.*")
    assert f"left for the sweep that needs it: {name}" in run(
        "tune", "--space", whole[0], "--out", copy, "--set=notes.seeds=1"
    )
    shutil.copy(whole[1] / name, copy / name)
    assert "trained 0 and audited 0" in run("tune", "--space", whole[0], "--out", copy)


def test_tokens_that_are_gone_are_made_again_and_spoilt_ones_are_named(whole, copy):
    (pack := next(copy.glob("cache/*/*.tokens"))).unlink()
    run("tune", "--space", whole[0], "--out", copy, "--set=tasks.ward.split_seed=1")
    pack.write_bytes(bytes(200) + pack.read_bytes()[200:])
    assert pack.name in run("tune", "--space", whole[0], "--out", copy, "--set=tasks.ward.split_seed=2", expect=1)


def test_an_audits_failure_is_stored_and_reported_until_it_passes(whole, copy, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("no room")

    shutil.rmtree(copy / "parts/gradient")
    with monkeypatch.context() as patch:
        patch.setattr("raysweep.jobs.audit.audit_documents", fail)
        run("tune", "--space", whole[0], "--out", copy, expect=1)
    cause, (record,) = "in its audit: RuntimeError: no room", copy.glob("parts/failure/*/done.json")
    assert "in fail" in json.loads(record.read_text())["traceback"]
    assert pd.read_parquet(copy / "trials")["error"].dropna().tolist() == [cause]
    assert any(cause in warning for warning in raysweep.open_results(copy).warnings)
    run("tune", "--space", whole[0], "--out", copy)
    assert (raysweep.open_results(copy).trials["error"].count(), record.exists()) == (0, False)
