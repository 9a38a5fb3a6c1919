"""What a trial asks for, and whether any node can ever give it."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ray
import yaml

from raysweep._util.log import log
from raysweep.errors import InputError
from raysweep.space.schema import Resources
from raysweep.sweep.executors.base import gpus_asked
from raysweep.sweep.executors.on_ray.session import Session

_DEFAULT_SHARE = 0.25
_JOINING_SECONDS = 180

Shape = Mapping[str, float]


def launch_config(session: Session) -> dict[str, Any]:
    """The file that `ray up` started this cluster from, or nothing."""
    path = Path.home() / "ray_bootstrap_config.yaml"
    return (yaml.safe_load(path.read_bytes()) or {}) if not session.private and path.exists() else {}


def head_is_temporary(config: Mapping[str, Any]) -> bool:
    return config.get("provider", {}).get("type", "local") != "local"


def gpus_per_trial(resources: Resources, config: Mapping[str, Any]) -> float:
    """What was asked for, else a share of a GPU if a node has one or can be started with one."""
    everyone_is_up = _await_listed_machines(config)
    shapes = possible_nodes([node["Resources"] for node in ray.nodes() if node["Alive"]], config)
    if (gpus := gpus_asked(resources)) is None:
        gpus = _DEFAULT_SHARE if any(shape.get("GPU") for shape in shapes) else 0
        if not (gpus or everyone_is_up):
            log.warning(
                "No GPU is up, so none will be used. To wait for one, set resources.gpus_per_trial and wait_for_nodes."
            )
    if not resources.wait_for_nodes:
        check_request(resources.cpus_per_trial, gpus, shapes)
    return gpus


def possible_nodes(alive: list[Shape], config: Mapping[str, Any]) -> list[Shape]:
    """The resources of each node that is up, and of each kind that the autoscaler may start."""
    limit = config.get("max_workers", 0)
    kinds = [
        kind.get("resources", {})
        for name, kind in config.get("available_node_types", {}).items()
        if min(limit, kind.get("max_workers", 0 if name == config.get("head_node_type") else limit))
    ]
    return [*alive, *filter(None, kinds)]


def check_request(cpus: int, gpus: float, shapes: list[Shape]) -> None:
    sizes = {(shape.get("CPU", 0), shape.get("GPU", 0)) for shape in shapes}
    if not any(cpus <= has_cpus and gpus <= has_gpus for has_cpus, has_gpus in sizes):
        offers = "; ".join(f"{has_cpus:g} CPU and {has_gpus:g} GPU" for has_cpus, has_gpus in sorted(sizes))
        raise InputError(
            f"A trial asks for {cpus} CPU and {gpus:g} GPU, and no node that is up or can be started has that much "
            f"(they have {offers}). Lower resources.cpus_per_trial or resources.gpus_per_trial or, if a larger node "
            "will join, set resources.wait_for_nodes=true."
        )


def _await_listed_machines(config: Mapping[str, Any]) -> bool:
    """`ray up` returns before a lab's own machines have joined, and until then nothing says which have GPUs."""
    listed = len(config.get("provider", {}).get("worker_ips", ()))
    expected, deadline = 1 + min(listed, config.get("max_workers", listed)), time.monotonic() + _JOINING_SECONDS

    def missing() -> int:
        return expected - sum(node["Alive"] for node in ray.nodes())

    if missing() > 0:
        log.info(f"Waiting up to {_JOINING_SECONDS // 60} minutes for the cluster's workers to join.")
    while missing() > 0 and time.monotonic() < deadline:
        time.sleep(1)
    if missing() > 0:
        log.warning(f"Starting without {missing()} of the {expected - 1} workers. `ray status` says where they stand.")
    return missing() <= 0
