"""What a trial asks for, whether any node can ever give it, and whether that is a GPU or a core alone."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
import torch
import yaml
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raysweep._util.log import log
from raysweep.errors import InputError
from raysweep.models.devices import gpu_fault
from raysweep.space.schema import Resources
from raysweep.sweep.agenda import needs_two_cores
from raysweep.sweep.executors import gpus_asked, refuse_gpu
from raysweep.sweep.on_ray.session import Session

Needs = dict[str, float]
_DEFAULT_SHARE = 0.25
_JOINING_SECONDS, _FRESH_SECONDS = 180, 1

Shape = Mapping[str, float]


@dataclass
class Placement:
    cpus: int
    """For each trial."""
    gpu_share: Callable[[], float]
    totals: Callable[[], Mapping[str, float]]
    """The cluster's resources, as they are now."""
    gpus_may_join: bool
    """Then trials are not all handed to CPUs at once, while there is no GPU."""
    may_have_two: Callable[[], bool] = lambda: False
    """Whether a long trial may be given two cores."""
    on_gpus: int = 0
    on_cpus: float = 0

    def take(self, *, is_small: bool, seconds: float = 0, work_left: float = 0) -> Needs | None:
        """None if the trial should wait, and be asked about again. The last two are estimates, for one core."""
        share, cores, slots = self._room()
        # A request that waits is what wakes an autoscaler.
        if share and not (is_small and 0 < slots <= self.on_gpus):
            self.on_gpus += 1
            return {"CPU": self.cpus, "GPU": share}
        if self.on_cpus >= cores - slots if share else self.gpus_may_join and self.on_cpus > cores:
            return None
        times = 2 if needs_two_cores(seconds, work_left, cores) and self.may_have_two() else 1
        self.on_cpus += times
        return {"CPU": times * self.cpus, "GPU": 0}

    @property
    def cores_wanted(self) -> float:
        """The cores that the trials which were placed would have, if nothing else ran."""
        _, cores, slots = self._room()
        return self.cpus * min(cores, min(self.on_gpus, slots) + self.on_cpus)

    def _room(self) -> tuple[float, float, float]:
        """A trial's share of a GPU, and how many trials fit on the cores and on the GPUs."""
        share, totals = self.gpu_share(), self.totals()
        cores = totals.get("CPU", 0) // self.cpus
        return share, cores, min(cores, totals.get("GPU", 0) * int(1 / share + 1e-9)) if share else 0

    def release(self, needs: Needs) -> None:
        self.on_gpus -= needs["GPU"] > 0
        self.on_cpus -= 0 if needs["GPU"] else needs["CPU"] / self.cpus


def launch_config(session: Session) -> dict[str, Any]:
    """The file that `ray up` started this cluster from, or nothing."""
    path = Path.home() / "ray_bootstrap_config.yaml"
    return (yaml.safe_load(path.read_bytes()) or {}) if not session.private and path.exists() else {}


def head_is_temporary(config: Mapping[str, Any]) -> bool:
    return config.get("provider", {}).get("type", "local") != "local"


class ClusterView:
    """The nodes that are up, looked at again as they come and go."""

    def __init__(self, resources: Resources, config: Mapping[str, Any], *, private: bool) -> None:
        _await_listed_machines(config)
        self._asked, self._config, self._seen = gpus_asked(resources), config, -math.inf
        self._nodes: list[dict[str, Any]] = []
        # What `ray up` may start is known beforehand, and what Slurm or KubeRay may is not.
        self.gpus_may_join = self._asked is None and not private and not head_is_temporary(config)
        if not resources.wait_for_nodes:
            check_request(resources.cpus_per_trial, self.gpu_share(), self._shapes())
        if self.gpu_share():
            self._check_cards()
        elif self.gpus_may_join:
            log.info("No GPU is up, so work starts on CPUs. A GPU that joins will be used.")

    def gpu_share(self) -> float:
        """What was asked for, else a share of a GPU if a node has one or can be started with one."""
        if self._asked is not None:
            return self._asked
        return _DEFAULT_SHARE if any(shape.get("GPU") for shape in self._shapes()) else 0

    def totals(self) -> dict[str, float]:
        return {kind: sum(node["Resources"].get(kind, 0) for node in self._alive()) for kind in ("CPU", "GPU")}

    def has_two_cores_together(self) -> bool:
        return any(node["Resources"].get("CPU", 0) >= 2 for node in self._alive())

    def _shapes(self) -> list[Shape]:
        return possible_nodes([node["Resources"] for node in self._alive()], self._config)

    def _alive(self) -> list[dict[str, Any]]:
        if time.monotonic() - self._seen > _FRESH_SECONDS:
            self._nodes, self._seen = [node for node in ray.nodes() if node["Alive"]], time.monotonic()
        return self._nodes

    def _check_cards(self) -> None:
        """A node that joins later, or that has no driver, is found by its first trial."""
        probe = ray.remote(num_cpus=0, max_calls=1)(_missing_kernels)
        calls = {
            node["NodeManagerHostname"]: probe.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            ).remote()
            for node in self._alive()
            if node["Resources"].get("GPU")
        }
        for name, call in calls.items():
            with suppress(ray.exceptions.RayError):
                if fault := ray.get(call):
                    raise refuse_gpu(fault, f"of {name}")


def _missing_kernels() -> str | None:
    return gpu_fault() if torch.cuda.is_available() else None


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


def _await_listed_machines(config: Mapping[str, Any]) -> None:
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
