"""The batch scripts under Debian's Slurm, on the hosts that `hosts.sh` makes."""

import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

from tests.cluster.on_hosts import CHECKOUT, WORKERS, call, needs_hosts, on
from tests.tables import note_rows, tiny_space

pytestmark = needs_hosts
# Too long for Ray's sockets, as many a site's is.
SCRATCH = "/mnt/a-scratch-folder-of-this-node-for-this-very-job"
# The hosts have a network of their own, so they need no munge.
SETTINGS = """ClusterName=test
SlurmctldHost={controller}(10.77.0.1)
AuthType=auth/none
CredType=cred/none
AuthInfo=cred_expire=5
SlurmUser=root
PluginDir={plugins}
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/controller.pid
SlurmctldLogFile={folder}/controller.log
SlurmdSpoolDir=/mnt/spool
SlurmdPidFile=/mnt/slurmd.pid
SlurmdLogFile={folder}/%n.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
SchedulerParameters=sched_interval=1
NodeName=worker1 NodeAddr={workers[0]} CPUs=2 RealMemory=64000
NodeName=worker2 NodeAddr={workers[1]} CPUs=2 RealMemory=64000
PartitionName=all Nodes=ALL Default=YES
"""


def until(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.2)
    return found


@pytest.fixture(scope="module")
def slurm():
    """A folder that every host sees."""
    programs, folder = Path(os.environ["WORK"], "programs/usr"), Path(os.environ["WORK"], "slurm")
    (folder / "state").mkdir(parents=True)
    values = {"controller": socket.gethostname().partition(".")[0], "plugins": next(programs.glob("lib/*/slurm-wlm"))}
    (settings := folder / "slurm.conf").write_text(SETTINGS.format(folder=folder, workers=WORKERS, **values))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", str(settings))
        controller = subprocess.Popen([programs / "sbin/slurmctld-wlm", "-D"], stderr=subprocess.DEVNULL)
        for host in WORKERS:
            daemon = f"{programs}/sbin/slurmd-wlm -f {settings} -d {programs}/sbin/slurmstepd-wlm"
            on(host, f"rm -rf /tmp/ray; mkdir /mnt/spool {SCRATCH}; {daemon}")  # `ray up` may have run there
        until(lambda: call("sinfo", "--noheader", "--format=%D %t").strip() == "2 idle", 60)
        yield folder
        controller.terminate()


class Job:
    def __init__(self, folder, script, options, arguments=(), epochs=40):
        folder.mkdir()
        notes = {"seeds": list(range(6)), "encoders": ["bilstm"], "epochs": epochs}
        space, self.out, self.log = (
            tiny_space(folder, note_rows(400), notes=notes, audit={"analyses": []}),
            folder / "out",
            folder / "log",
        )
        command = "sbatch", "--parsable", f"--output={self.log}", "--cpus-per-task=1", "--mem=0", *options
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        given = CHECKOUT / "configs/slurm" / script, "--space", space, "--out", self.out, *arguments
        self.id = call(*command, *given, PATH=path, SLURM_TMPDIR=SCRATCH).strip()

    def field(self, name):
        return re.search(rf"\b{name}=(\S+)", call("scontrol", "show", "job", self.id))[1]

    def is_training(self):
        assert self.field("JobState") != "FAILED", self.log.read_text()
        return any(time.time() - path.stat().st_mtime < 1 for path in self.out.glob("checkpoints/*.safetensors"))

    def await_requeue(self, count):
        until(lambda: (self.field("Restarts"), self.field("JobState")) == (str(count), "PENDING"))
        self.assert_tidy()
        assert self.log.read_text().count("Finished work is kept") >= count, self.log.read_text()

    def assert_tidy(self):
        assert not re.search("Traceback|SIGTERM received|Aborted", self.log.read_text()), self.log.read_text()
        for host in WORKERS:
            left = on(host, f"ls -d {SCRATCH}/* /tmp/rs* /tmp/ray* 2>/dev/null; pgrep -l 'ray|gcs' || true")
            assert not left, self.log.read_text()

    def finished(self):
        until(lambda: self.field("JobState") in ("COMPLETED", "FAILED"))
        assert self.field("JobState") == "COMPLETED", self.log.read_text()
        self.assert_tidy()
        trials = pd.read_parquet(self.out / "trials")
        assert trials["status"].tolist() == ["done"] * 7
        return trials


def test_one_node_stops_before_its_time_limit_and_carries_on(slurm):
    job = Job(slurm / "one", "one-node.sbatch", [], epochs=120)
    until(job.is_training)
    assert on(WORKERS[int(job.field("BatchHost")[-1]) - 1], f"ls {SCRATCH}/*/raysweep-*")
    call("scontrol", "update", f"job={job.id}", "TimeLimit=2")  # so that the warning of two minutes is due
    job.await_requeue(1)
    call("scontrol", "update", f"job={job.id}", "TimeLimit=60")
    job.finished()


def test_one_node_without_ray_carries_on_after_pre_emption(slurm):
    job = Job(slurm / "alone", "one-node.sbatch", [], ["--address", "none"])
    until(job.is_training)
    call("scontrol", "requeue", job.id)
    job.await_requeue(1)
    job.finished()


def test_several_nodes_need_a_token_and_carry_on_after_both(slurm):
    job = Job(slurm / "several", "several-nodes.sbatch", ["--nodes=2"], epochs=80)
    until(job.is_training)
    address = re.search(r"cluster at (\S+)\.", job.log.read_text())[1]
    assert "token" in call(Path(sys.executable).with_name("ray"), "status", "--address", address, expect=1).lower()
    call("scancel", "--batch", "--signal=USR1", job.id)
    job.await_requeue(1)
    until(job.is_training)
    call("scontrol", "requeue", job.id)
    job.await_requeue(2)
    assert set(job.finished()["node"]) == {"worker1", "worker2"}
