"""The real `ray up`, with `configs/clusters/ssh.yaml`, on the hosts that `hosts.sh` makes."""

import json
import shlex
import sys
from pathlib import Path

import psutil
import yaml

from tests.cluster.on_hosts import CHECKOUT, HEAD, KEY, WORKERS, call, needs_hosts, on
from tests.tables import tiny_space

pytestmark = needs_hosts


def test_a_sweep_runs_on_a_head_and_two_workers_that_share_no_disk(tmp_path):
    assert "default" not in call("ip", "route") + on(HEAD, "ip route")
    config = yaml.safe_load((CHECKOUT / "configs/clusters/ssh.yaml").read_text())
    config["provider"] |= {"head_ip": HEAD, "worker_ips": WORKERS}
    config["auth"] = {"ssh_user": "root", "ssh_private_key": KEY}
    # One core a worker and none on the head, so that both workers are needed.
    config["head_start_ray_commands"][-1] += " --num-cpus=0 --object-store-memory=200000000"
    config["worker_start_ray_commands"][-1] += " --num-cpus=1 --object-store-memory=200000000"
    (cluster := tmp_path / "ssh.yaml").write_text(yaml.safe_dump(config))

    def ray(command, *arguments, **options):
        fresh = ["--no-config-cache"] * (command in ("up", "exec", "rsync-up"))
        return call(Path(sys.executable).with_name("ray"), command, cluster, *arguments, *fresh, **options)

    ray("up", "--yes")
    (study := tmp_path / "study").mkdir()
    tiny_space(study, notes={"seeds": list(range(12)), "encoders": ["bilstm"], "epochs": 8})
    call(Path(sys.executable).with_name("ray"), "rsync-up", cluster, f"{study}/", "study/")
    tune = "python -m raysweep.tune --space study/space.yaml"
    assert "no node that is up or can be started" in ray(
        "exec", f"{tune} --set resources.gpus_per_trial=1; test $? = 2"
    )
    output = ray("exec", f"{tune} && python -m raysweep.report")
    assert f"Joining the Ray cluster at {HEAD}" in output
    assert "26 of 26 trials finished" in output
    assert "Table 1" in on(HEAD, "cat results/report/papers.html")

    for kind in ("trial", "adversary"):
        script = f"import glob, json; print(json.dumps([json.load(open(f)) for f in glob.glob('results/parts/{kind}/*/done.json')]))"  # noqa: E501
        records = json.loads(on(HEAD, f"raysweep-venv/bin/python -c {shlex.quote(script)}"))
        assert len(records) >= 12, kind
        assert {record["node"] for record in records} == {"worker1", "worker2"}, kind
    for worker in WORKERS:
        assert on(worker, "ls") == "raysweep-checkout\nraysweep-venv\n"
        assert "raysweep-checkout" in on(worker, "raysweep-venv/bin/python -c 'import raysweep; print(raysweep)'")
    assert not on(HEAD, "grep -rl Zyxwv /tmp || true")
    assert ":8265" not in on(HEAD, "ss -ltn")

    for worker in WORKERS:  # as the guide says: `ray down` leaves a lab's workers running
        on(worker, "raysweep-venv/bin/ray stop")
    ray("down", "--yes")
    assert not [p.info for p in psutil.process_iter(["name"]) if p.info["name"].startswith(("ray", "gcs_server"))]
