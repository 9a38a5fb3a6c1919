"""Joining a Ray cluster, or starting a private one that makes no connection beyond loopback."""

import logging
import os
import secrets
import site
import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

from raysweep._util.log import log
from raysweep._util.scratch import scratch_folder
from raysweep.errors import InputError

_TOKEN = secrets.token_hex(32)  # one a process, since Ray keeps the first that it reads
_LONGEST_FOLDER = 43  # bytes. A socket's path has at most 107, and Ray's own part takes the rest
MOST_WAITING = 8
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray can send one report even when they are off, so that goes to a closed loopback port.
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it answers SIGTERM with a native trace and an abort
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    # Enough to wake an autoscaler, and too few to hold up a long trial that is planned later.
    "TUNE_MAX_PENDING_TRIALS_PG": str(MOST_WAITING),
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # Tune's own state is disposable
}


@dataclass(frozen=True)
class Session:
    private: bool
    scratch: Path
    """It holds Tune's state and a private Ray's spilled objects; and that Ray's logs too, if its path is short."""


@contextmanager
def ray_session(address: str | None, scratch: Path) -> Iterator[Session]:
    """Ray reads its settings when it is imported, so nothing may import it before this."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        raise InputError(
            "This process is connected to Ray already. Call ray.shutdown() first, or use the address none."
        )
    address = _cluster_address(address)
    has_room = address is not None or len(bytes(scratch)) <= _LONGEST_FOLDER
    with (
        ExitStack() as levels,
        nullcontext(scratch) if has_room else scratch_folder("/tmp") as sockets,
        _environment(_QUIET),
        _private_ray(scratch, sockets) if address is None else _joined_ray(address),
    ):
        for noisy in map(logging.getLogger, ("ray", "ray.tune", "ray.train", "ray._private.worker")):
            levels.callback(noisy.setLevel, noisy.level)
            noisy.setLevel(logging.CRITICAL)
        yield Session(address is None, scratch)


def _connect(address: str, **options: Any) -> None:
    """SIGTERM stays the caller's to answer. Ray's own answer ends its services in the midst of whatever is running."""
    import ray

    # The second would print a lost node's last log lines and state. A sweep says in its own words what restarts.
    with patch.object(ray._private.utils, "set_sigterm_handler"), patch("ray._private.worker.listen_error_messages"):
        ray.init(address, **options)


@contextmanager
def _joined_ray(address: str) -> Iterator[None]:
    import ray

    log.info(f"Joining the Ray cluster at {address}.")
    try:
        _connect(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ray.exceptions.AuthenticationError) as error:
        raise InputError(f"The Ray cluster at {address} could not be joined: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _private_ray(scratch: Path, sockets: Path) -> Iterator[None]:
    if "ray" in sys.modules and sys.modules["ray"]._private.ray_constants.ENABLE_RAY_CLUSTER:
        raise InputError("Ray was imported before raysweep could confine it to loopback. Start a new process.")
    loopback = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
    }
    # Without this file in its HOME, the head asks the cloud providers' metadata addresses where it is running.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    private_home = {"HOME": str(scratch), "PYTHONUSERBASE": site.getuserbase()}
    for name, file in (("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")):
        private_home[name] = os.environ.get(name, str(Path.home() / ".aws" / file))
    earlier, services = set(psutil.Process().children()), None
    with _environment(loopback):
        import ray

        try:
            with _environment(private_home):
                _connect(
                    "local",
                    num_cpus=_allotted_cores(),
                    include_dashboard=False,
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                    _temp_dir=str(sockets),
                    object_spilling_directory=str(scratch),
                )
            services = set(psutil.Process().children()) - earlier  # any later child is the caller's
            yield
        finally:
            started = set(psutil.Process().children()) - earlier if services is None else services
            family = _descendants(started)
            try:
                ray.shutdown()
            finally:
                _end(family | started)


def _descendants(processes: set[psutil.Process]) -> set[psutil.Process]:
    found = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found.update(process.children(recursive=True))
    return found


def _end(processes: set[psutil.Process]) -> None:
    """They are halted first: one that is starting may have a child by the time that it is killed."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.suspend()
    for process in (processes := processes | _descendants(processes)):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(list(processes), timeout=2)


def _allotted_cores() -> int | None:
    """Ray counts the machine's cores or its container's, and overlooks a share given by Slurm or `taskset`."""
    limits = [len(os.sched_getaffinity(0))] if hasattr(os, "sched_getaffinity") else []
    # Where Slurm binds no job to its cores, only this says how many it has.
    limits += [int(granted)] if (granted := os.environ.get("SLURM_CPUS_ON_NODE")) else []
    return min((limit for limit in limits if limit != os.cpu_count()), default=None)


def _cluster_address(asked: str | None) -> str | None:
    """The cluster to join, or None for a private Ray."""
    asked = asked or os.environ.get("RAY_ADDRESS")
    if asked == "local":
        return None
    if asked and "://" in asked:
        raise InputError(
            f"--address {asked}: raysweep cannot work through Ray Client or the dashboard, since it reads the data and "
            "keeps the results where it runs. Run it on the cluster's head with --address auto: through `ray attach`, "
            "`kubectl exec` or `ray job submit -- raysweep tune …`."
        )
    if asked and asked != "auto":
        if not _answers(asked):
            raise InputError(f"--address {asked}: no Ray head answers there. Give its HOST:PORT, on one of its nodes.")
        return asked
    record = Path(os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp", "ray", "ray_current_cluster")
    # Another user's cluster on a shared machine must never be handed these patients' notes unasked.
    recorded = record.read_text().strip() if record.exists() and record.stat().st_uid == os.getuid() else None
    if recorded and _answers(recorded):
        return recorded
    if asked:
        raise InputError("--address auto: this machine belongs to no running Ray cluster.")
    if recorded:
        log.warning(
            f"This machine's Ray cluster at {recorded} does not answer, so the sweep runs on this machine alone."
        )
    return None


def _answers(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, ValueError, OverflowError):
        return False
    return True


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
