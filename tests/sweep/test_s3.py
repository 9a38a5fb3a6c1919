"""Both commands against an S3 server on loopback."""

import io
import pickle

import pandas as pd
import pyarrow as pa
import pytest

from raysweep.space.load import Paths, load_space
from raysweep.store.files import ArrowFiles
from raysweep.store.parts import parquet_bytes
from raysweep.store.snapshot import Snapshot
from raysweep.sweep.events import Progress
from raysweep.sweep.repair import cut_short
from raysweep.sweep.run import planned_sweep
from tests.forked import run_on_ray
from tests.slow_s3 import KEYS, imitation, tables_in
from tests.tables import run, tiny_space, trained

pytestmark = pytest.mark.usefixtures("blank_figures")


@pytest.fixture
def s3(monkeypatch):
    for name, value in (KEYS | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)
    with imitation() as server:
        yield server


def test_sweep_resume_and_report(s3, tmp_path):
    bucket, options = s3.bucket, s3.options
    space, out = tiny_space(tmp_path, audit={"analyses": ["gradient", "adversary"]}), f"s3://study/results{options}"
    assert trained(run("tune", "--space", space, "--out", out, **KEYS)) == 2
    bucket.objects.filter(Prefix="results/parts/adversary/").delete()
    output = run_on_ray("--space", space, "--out", out, "--set", "notes.seeds=[0,1]", **KEYS)
    assert "trained 1 and audited 2 shards" in output
    bucket.put_object(Key="results/report/mine.csv", Body=b"")
    assert "Report: s3://study/results/report/index.html" in run("report", RAYSWEEP_OUT=out, **KEYS)

    stored = {item.key: item.get()["Body"].read() for item in bucket.objects.all() if not item.key.endswith("/")}
    tables = [pd.read_parquet(io.BytesIO(stored[key])) for key in stored if key.startswith("results/instances/")]
    assert pd.concat(tables)["adversary_jsd"].count() == 2 * 16
    assert b"Table 1" in stored["results/report/papers.html"]
    assert not [key for key in stored if "/." in key or "checkpoints/" in key]
    assert "results/report/mine.csv" in stored

    output = run("tune", "--space", space, "--out", f"s3://missing/results{options}", expect=1, **KEYS)
    assert "Error: s3://missing/results: could not" in output
    assert "Traceback" not in output
    assert "hunter2" not in run("report", "--out", f"s3://me:hunter2@study/results{options}", expect=2)


def test_a_flaky_store_gives_the_local_tables_and_a_finished_sweep_resumes_in_few_requests(s3, tmp_path):
    audit = {"analyses": ["erasure"], "integration_steps": 2}
    space = tiny_space(tmp_path, audit=audit, challenge={"lambda_adversary": [0]})
    out = f"s3://study/results{s3.options}"
    run("tune", "--space", space, "--out", tmp_path / "out")
    s3.refused_share = 0.1
    first = run("tune", "--space", space, "--out", out, **KEYS)
    assert s3.refused > 10
    assert not [request for request in s3.requests if "copy" in request or "uploads" in request]
    s3.refused_share, s3.requests = 0, []
    again = run("tune", "--space", space, "--out", out, **KEYS)
    assert len(s3.requests) < 10, s3.requests
    assert again[again.index("Each encoder") : again.index("Sweep 2")] in first
    stored = tables_in(out)
    for name, rows in tables_in(str(tmp_path / "out")).items():
        pd.testing.assert_frame_equal(stored[name], rows)

    # The seal holds only while nothing has changed.
    (table, *_), (part, *_) = (
        list(s3.bucket.objects.filter(Prefix=f"results/{one}")) for one in ("drops/p", "parts/erasure")
    )
    for lost in (table, part):
        lost.delete()
        run("tune", "--space", space, "--out", out, **KEYS)
        assert lost.key in {item.key for item in s3.bucket.objects.all()}
    run("tune", "--space", space, "--out", out, "--set", "margins.faithful=0.9", **KEYS)
    assert set(tables_in(out)["verdicts"].query("question == 'faithful'")["margin"]) == {0.9}


def test_a_worker_retries_as_the_head_does_and_asks_about_many_files_at_once(s3):
    files = pickle.loads(pickle.dumps(ArrowFiles(f"s3://study/results{s3.options}")))
    s3.refuse_next = 5
    files.write("a/0", b"kept")
    assert (files.read("a/0"), s3.refused) == (b"kept", 5)
    s3.seconds = 0.05
    assert files.existing(f"a/{number}" for number in range(8)) == {"a/0"}
    assert s3.most_at_once > 1


def test_a_sweep_that_listed_the_folder_before_another_finished_loses_nothing(s3, tmp_path):
    space, out = tiny_space(tmp_path, audit={"analyses": []}), f"s3://study/results{s3.options}"
    run("tune", "--space", space, "--out", out, **KEYS)
    loaded, path = load_space(str(space), ["audit.analyses=[adversary]"])
    with planned_sweep(loaded, Paths(path, None), out) as late:
        run("tune", "--space", space, "--out", out, "--set", "audit.analyses=[adversary]", **KEYS)
        late.run("none", Progress())
    assert tables_in(out)["instances"]["adversary_jsd"].count() == 16

    files = ArrowFiles(out)
    for before, after in ((1, 999), (999, 1)):
        files.write("cache/one.parquet", parquet_bytes(pa.table({"n": range(before)})))
        listed = Snapshot(files)
        files.write("cache/one.parquet", parquet_bytes(pa.table({"n": range(after)})))
        assert cut_short(listed, ["cache"]) == []
