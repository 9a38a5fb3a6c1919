"""Both commands against an S3 server on loopback."""

import io

import boto3
import pandas as pd
import pytest
from moto.server import ThreadedMotoServer

from tests.tables import run, run_alone, tiny_space, trained

KEYS = {"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing"}


@pytest.fixture
def endpoint(monkeypatch, caplog):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    caplog.set_level("ERROR", "werkzeug")
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    yield f"127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


def test_sweep_resume_and_report(endpoint, tmp_path):
    keys = {name.lower(): value for name, value in KEYS.items()}
    s3 = boto3.resource("s3", endpoint_url=f"http://{endpoint}", region_name="us-east-1", **keys)
    bucket, options = s3.create_bucket(Bucket="study"), f"?endpoint_override={endpoint}&scheme=http&region=us-east-1"
    space, out = tiny_space(tmp_path), f"s3://study/results{options}"
    assert trained(run("tune", "--space", space, "--out", out, **KEYS)) == 2
    bucket.objects.filter(Prefix="results/parts/adversary/").delete()
    output = run_alone("tune", "--space", space, "--out", out, "--set", "notes.seeds=[0,1]", **KEYS)
    assert "trained 1 and audited 2 shards" in output
    bucket.put_object(Key="results/report/mine.csv", Body=b"")
    assert "Report: s3://study/results/report/index.html" in run("report", RAYSWEEP_OUT=out, **KEYS)

    stored = {item.key: item.get()["Body"].read() for item in bucket.objects.all() if not item.key.endswith("/")}
    tables = [pd.read_parquet(io.BytesIO(stored[key])) for key in stored if key.startswith("results/instances/")]
    assert pd.concat(tables)["adversary_jsd"].count() == 2 * 16
    assert b"Table 1" in stored["results/report/index.html"]
    assert not [key for key in stored if "/." in key or "checkpoints/" in key]
    assert "results/report/mine.csv" in stored

    output = run("tune", "--space", space, "--out", f"s3://missing/results{options}", expect=1, **KEYS)
    assert "Error: s3://missing/results: could not" in output
    assert "Traceback" not in output
    assert "hunter2" not in run("report", "--out", f"s3://me:hunter2@study/results{options}", expect=2)
