import json
import secrets
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

from raysweep.errors import InputError
from tests.tables import clean_environment, note_rows, run, tiny_space

AWS = yaml.safe_load((Path(__file__).parents[2] / "cluster.yaml").read_text())


def on_several_nodes(story, space, launched_by, ray_folder, **variables):
    """What the story saw, and what the sweep printed."""
    # The regression is done beforehand, as Ray would start two more workers for it.
    run("tune", "--space", space, "--out", space.with_name("out"), "--set", "notes.encoders=[]")
    # What `ray up` would leave on the head. It also keeps Ray from asking cloud metadata addresses where it runs.
    space.with_name("ray_bootstrap_config.yaml").write_text(yaml.safe_dump(launched_by))
    environment = clean_environment(
        HOME=str(space.parent),
        RAY_TMPDIR=ray_folder,
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/",
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        CUDA_VISIBLE_DEVICES="0",
        **variables,
    )
    command = [sys.executable, Path(__file__).with_name("several_nodes.py"), story, space, space.with_name("out")]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1]), done.stderr


def test_a_gpu_that_joins_late_is_given_work(tmp_path, ray_folder):
    notes = {"encoders": ["bilstm"], "seeds": list(range(5)), "epochs": 12, "attention": ["none"]}
    space = tiny_space(tmp_path, note_rows(400), notes=notes, audit={"analyses": []})
    seen, printed = on_several_nodes("with_a_late_gpu", space, {}, ray_folder)
    assert seen == {"given": 0.25, "exit": 0}, printed
    assert printed.count("cannot be used, so trials there run on its CPU") == 1  # its GPU is only a logical one


def test_trials_pack_by_gpu_share_and_outlive_a_node_and_an_actor(tmp_path, ray_folder):
    notes, out = {"encoders": ["bilstm"], "seeds": list(range(4)), "epochs": 15}, tmp_path / "out"
    space = tiny_space(tmp_path, note_rows(400), notes=notes, audit={"analyses": ["gradient", "adversary"]})
    seen, printed = on_several_nodes("with_faults", space, AWS, ray_folder, RAYSWEEP_GPUS_PER_TRIAL="0.5")
    assert seen.pop("trained_at_removal") < 3
    assert seen == {"asked_before_any_gpu": 0.5, "trials_by_node": [1, 2], "exit": 0}, printed
    assert "which `ray down` deletes" in printed
    assert "was lost. It restarts from its last epoch." in printed
    assert "That part of its audit restarts." in printed
    assert "state-dump" not in printed
    instances = pd.read_parquet(out / "instances").query("encoder == 'bilstm'")
    assert instances[["gradient_tau", "adversary_jsd"]].notna().all(axis=None)
    assert instances.groupby("trial_id")["doc_id"].agg(["size", "nunique"]).to_numpy().tolist() == [[60, 60]] * 4
    records = [json.loads(path.read_text()) for path in out.glob("parts/trial/*/done.json")]
    records = [record for record in records if "encoder" in record]
    assert sorted(record["encoder"] for record in records) == ["bilstm"] * 4 + ["bow"]
    for record in records:
        assert record["encoder"] == "bow" or [scores["epoch"] for scores in record["history"]] == list(range(1, 16))


def test_a_request_that_no_node_can_ever_meet_is_refused():
    from raysweep.sweep.on_ray.resources import check_request, possible_nodes

    shapes = possible_nodes([{"CPU": 4.0}], AWS)
    check_request(8, 1, shapes)
    check_request(16, 0, shapes)
    with pytest.raises(InputError, match=r"asks for 16 CPU and 0\.25 GPU.*8 CPU and 1 GPU; 16 CPU and 0 GPU"):
        check_request(16, 0.25, shapes)
    for config in ({}, AWS | {"max_workers": 0}):
        with pytest.raises(InputError, match="wait_for_nodes"):
            check_request(1, 0.25, possible_nodes([{"CPU": 4.0}], config))
