"""A sweep on a several-node Ray with logical GPUs, with faults thrown in. Prints what it saw, as JSON.

`test_several_nodes.py` runs this with Ray confined to loopback.
"""

import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import psutil
import ray
from ray.cluster_utils import Cluster

SMALL = {"object_store_memory": 80 * 2**20}


def wait_for(condition, sweep):
    while not (found := condition()):
        assert sweep.poll() is None, "the sweep ended early"
        time.sleep(0.1)  # Ray's workers have a lower priority than this
    return found


def groups(state):
    """The placement groups that ask for a GPU, which are the neural trials'."""
    table = ray.util.placement_group_table().values()
    return [group for group in table if group["state"] == state and group["bundles"][0].get("GPU")]


def auditing():
    return [p for p in psutil.Process().children(recursive=True) if title(p).startswith("ray::AuditActor.audit")]


def title(process):
    try:
        return " ".join(process.cmdline())
    except psutil.Error:
        return ""


def with_faults(cluster, sweep, out):
    seen = {"asked_before_any_gpu": wait_for(lambda: groups("PENDING"), sweep)[0]["bundles"][0]["GPU"]}
    # The first has cores for three trials and a GPU for two. The second has a core for one.
    nodes = [cluster.add_node(num_cpus=cores, num_gpus=1, **SMALL) for cores in (3, 1)]

    wait_for(lambda: len(groups("CREATED")) >= 3 and list(Path(out).glob("checkpoints/*.safetensors")), sweep)
    seen["trials_by_node"] = sorted(Counter(group["bundles_to_node_id"][0] for group in groups("CREATED")).values())
    wait_for(lambda: len(list(Path(out).glob("checkpoints/*.safetensors"))) >= 2, sweep)
    cluster.remove_node(nodes[0], allow_graceful=False)
    seen["trained_at_removal"] = len(list(Path(out).glob("parts/trial/*/done.json")))

    wait_for(auditing, sweep)[0].send_signal(signal.SIGKILL)
    return seen


def with_a_late_gpu(cluster, sweep, out):
    """It joins once training has begun on the head's one core, and has room for one trial."""
    wait_for(lambda: list(Path(out).glob("checkpoints/*.safetensors")), sweep)
    cluster.add_node(num_cpus=1, num_gpus=1, **SMALL)
    return {"given": wait_for(lambda: groups("CREATED"), sweep)[0]["bundles"][0]["GPU"]}


def main(story, space, out):
    assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False, **SMALL})
    try:
        ray.init(cluster.address, log_to_driver=False)
        command = [sys.executable, "-m", "raysweep.tune", "--space", space, "--out", out, "--address", cluster.address]
        sweep = subprocess.Popen(command, stdout=sys.stderr)
        seen = globals()[story](cluster, sweep, out)
        seen["exit"] = sweep.wait()
        print(json.dumps(seen))
    finally:
        started = psutil.Process().children(recursive=True)
        ray.shutdown()
        cluster.shutdown()
        for process in psutil.wait_procs(started, timeout=1)[1]:
            process.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
