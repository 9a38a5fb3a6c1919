"""Doing the work on Ray: trials under Tune, audits in pools of actors, and inputs in the object store."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raysweep._util.log import log
from raysweep.families.base import EnvOf
from raysweep.jobs.audit import Shard
from raysweep.jobs.base import Context, Inputs
from raysweep.models.process import on_device, prepare_process
from raysweep.space.schema import Resources
from raysweep.store.files import ArrowFiles, Files
from raysweep.sweep.events import Progress
from raysweep.sweep.executors import Queue
from raysweep.sweep.on_ray.audit_pool import AuditPool
from raysweep.sweep.on_ray.resources import ClusterView, Placement, head_is_temporary, launch_config
from raysweep.sweep.on_ray.session import Session
from raysweep.sweep.on_ray.tuning import run_trials

_ITEMS_PER_CALL = 32
_QUIET_SECONDS, _STARVED_SECONDS = 60, 2


@ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=3)
class _Gateway:
    def __init__(self, location: str) -> None:
        self._files = ArrowFiles(location)

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._files, method)(*arguments)


class _HeadFiles:
    def __init__(self, location: str) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        options = {"scheduling_strategy": here, "max_concurrency": 8}
        self._gateway = _Gateway.options(**options).remote(location)  # type: ignore[attr-defined]

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return ray.get(self._gateway.call.remote(method, *arguments))
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None

    def read(self, path: str) -> bytes:
        return self._call("read", path)

    def write(self, path: str, content: bytes | bytearray) -> None:
        self._call("write", path, content)

    def exists(self, path: str) -> bool:
        return self._call("exists", path)

    def existing(self, paths: Iterable[str]) -> set[str]:
        return self._call("existing", list(paths))

    def names(self, folder: str) -> list[str]:
        return self._call("names", folder)

    def remove(self, path: str) -> None:
        self._call("remove", path)


def files_for_workers(files: ArrowFiles) -> Files:
    return _HeadFiles(files.location) if files.is_local else files


class RayExecutor:
    def __init__(self, resources: Resources, session: Session, progress: Progress) -> None:
        self._resources, self._session, self._progress = resources, session, progress
        self._config = launch_config(session)
        self._cluster = ClusterView(resources, self._config, private=session.private)
        self._pools: dict[float, AuditPool] = {}
        self._last_work = self._last_full = time.monotonic()

    @property
    def gpus(self) -> float:
        return self._cluster.gpu_share()

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        return cluster_map(function, items)

    def share(self, files: ArrowFiles, inputs: Inputs) -> tuple[Files, Callable[[str], Any]]:
        if files.is_local and head_is_temporary(self._config):
            log.warning(
                f"{files.location} is on the head's disk, which `ray down` deletes. Unless that is a mounted volume, "
                "use --out s3://BUCKET/FOLDER, or copy the results off first."
            )
        return files_for_workers(files), partial(_fetch, {name: ray.put(load()) for name, load in inputs.items()})

    def spread(self, context: Context, function: Callable[[list[Any], EnvOf], None], items: list[Any]) -> None:
        calls = min(len(items), max(int(ray.cluster_resources().get("CPU", 1)), len(items) // _ITEMS_PER_CALL))
        remote = ray.remote(num_cpus=1, num_gpus=(gpus := self.gpus), max_calls=1)(_call)
        pending = [remote.remote(function, items[first::calls], context, gpus) for first in range(calls)]
        try:
            while pending:
                done, pending = ray.wait(pending, timeout=0.1)
                ray.get(done)
                self._poll(True, make_room=True)  # or the regressions' audit actors could hold every core for good
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None

    def train(self, context: Context, queue: Queue, *, gpu: bool) -> None:
        self._last_work = time.monotonic()
        if queue.left:
            resources, cluster = self._resources, self._cluster
            placement = Placement(
                resources.cpus_per_trial,
                lambda: self.gpus * gpu,
                cluster.totals,
                gpu and cluster.gpus_may_join,
                lambda: "cpus_per_trial" not in resources.model_fields_set and cluster.has_two_cores_together(),
            )
            run_trials(
                queue,
                context,
                placement,
                resources.small_trial_seconds,
                self._session.scratch,
                self._progress,
                partial(self._while_training, placement),
            )

    def audit(self, context: Context, shard: Shard, on_end: Callable[[Shard, str | None], None], *, gpu: bool) -> None:
        gpus = self.gpus * gpu
        self._pools.setdefault(gpus, AuditPool(context, gpus, on_end)).submit(shard)

    def finish_audits(self) -> None:
        while any(pool.busy for pool in self._pools.values()):
            self._poll(False, timeout=0.1)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()

    def _while_training(self, placement: Placement, running: float) -> None:
        """`running` counts trials' cores. Audits come in small pieces, so they are best left to fill a sweep's end."""
        if running >= placement.cores_wanted:
            self._last_full = time.monotonic()
        is_starved = time.monotonic() - self._last_full > _STARVED_SECONDS or running == 0 < placement.cores_wanted
        self._poll(running > 0, make_room=is_starved)

    def _poll(self, running: bool, **options: Any) -> None:
        """Say so when work has found no node for a while, as when spot machines are sold out."""
        for pool in list(self._pools.values()):  # a shard that ends may open another
            pool.poll(**options)
        if running or any(pool.working for pool in self._pools.values()):
            self._last_work = time.monotonic()
        elif time.monotonic() - self._last_work > _QUIET_SECONDS:
            log.info("Waiting for a node with room. `ray status` shows what is asked for, and what is starting.")
            self._last_work = time.monotonic()


def cluster_map(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Map over the cluster, drawing items only as fast as it takes them."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2:  # not worth starting a worker for
        yield from map(function, first)
        return
    remote: Any = ray.remote(lambda item: function(item))  # Ray refuses a partial
    pending: list[Any] = []
    for item in chain(first, items):
        pending.append(remote.remote(item))
        if len(pending) > 2 * ray.cluster_resources().get("CPU", 1):
            done, pending = ray.wait(pending)
            yield ray.get(done[0])
    for call in pending:
        yield ray.get(call)


def _fetch(shared: dict[str, ray.ObjectRef], name: str) -> Any:
    """Every node takes each input from the object store once."""
    return ray.get(shared[name])


def _call(function: Callable[..., None], items: list[Any], context: Context, gpus: float) -> None:
    function(items, on_device(context, prepare_process(1, gpus > 0), gpus).env)
