"""A pool of Ray actors that audit shards of test documents."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

import ray

from raysweep._util.log import log
from raysweep.errors import StorageError
from raysweep.jobs.audit import Shard
from raysweep.jobs.base import Context
from raysweep.models.process import on_device, prepare_process
from raysweep.sweep.work import Auditor

_ATTEMPTS = 5
_IDLE_SECONDS = 10
# Actors asked for beyond those that have started: demand for the autoscaler, without flooding the scheduler.
_MOST_STARTING = 16


@ray.remote
class AuditActor:
    def __init__(self, context: Context, gpus: float) -> None:
        self._context, self._auditor = on_device(context, prepare_process(1, gpus > 0), gpus), Auditor()

    def ready(self) -> None:
        pass

    def audit(self, shard: Shard) -> str | None:
        return self._auditor.audit(shard, self._context)


class AuditPool:
    """Actors start as resources come free. They leave when they are idle, or when a trial needs their place."""

    def __init__(self, context: Context, gpus: float, on_shard: Callable[[Shard, str | None], None]) -> None:
        self._context, self._gpus, self._on_shard = context, gpus, on_shard
        self._queue: deque[Shard] = deque()
        self._calls: dict[ray.ObjectRef, tuple[Any, Shard | None]] = {}
        """An actor's call in flight: a shard, or None while it starts."""
        self._idle: list[tuple[Any, float]] = []
        self._failed_starts = 0

    @property
    def busy(self) -> bool:
        return bool(self._queue) or self.working

    @property
    def working(self) -> bool:
        return any(shard for _, shard in self._calls.values())

    def submit(self, shard: Shard) -> None:
        self._queue.append(shard)

    def poll(self, timeout: float = 0, *, make_room: bool = False) -> None:
        """Collect what has finished, and hand out what is waiting. To `make_room`, actors leave as their shards end."""
        while self._calls and (finished := ray.wait(list(self._calls), timeout=timeout)[0]):
            self._collect(finished[0])
            timeout = 0
        while self._queue and self._idle and not make_room:
            (actor, _), shard = self._idle.pop(), self._queue.popleft()
            self._calls[actor.audit.remote(shard)] = actor, shard
        while self._idle and (make_room or time.monotonic() - self._idle[0][1] > _IDLE_SECONDS):
            ray.kill(self._idle.pop(0)[0])
        starting = [call for call, (_, shard) in self._calls.items() if shard is None]
        wanted = 0 if make_room else min(len(self._queue), _MOST_STARTING)
        for call in starting[wanted:]:
            ray.kill(self._calls.pop(call)[0])
        for _ in range(wanted - len(starting)):
            options = AuditActor.options(num_cpus=1, num_gpus=self._gpus)  # type: ignore[attr-defined]
            actor = options.remote(self._context, self._gpus)
            self._calls[actor.ready.remote()] = actor, None

    def close(self) -> None:
        for actor, _ in (*self._idle, *self._calls.values()):
            ray.kill(actor)
        self._idle, self._calls = [], {}

    def _collect(self, call: ray.ObjectRef) -> None:
        actor, shard = self._calls.pop(call)
        try:
            error = ray.get(call)
        except ray.exceptions.RayError as lost:
            if isinstance(cause := getattr(lost, "cause", None), StorageError):
                raise cause from None
            ray.kill(actor)
            if shard:
                log.warning(f"The worker that audited {shard.card.title} was lost. That part of its audit restarts.")
            self._retry(shard)
            return
        self._failed_starts = 0
        if error:
            ray.kill(actor)  # after a CUDA error, it would fail every shard in the queue
        else:
            self._idle.append((actor, time.monotonic()))
        if shard and error and not shard.attempts:
            self._retry(shard)
        elif shard:
            self._on_shard(shard, error)

    def _retry(self, shard: Shard | None) -> None:
        if shard is None:
            self._failed_starts += 1
            while self._failed_starts >= _ATTEMPTS * _MOST_STARTING and self._queue:
                self._on_shard(self._queue.popleft(), "No audit actor could be started.")
            return
        shard.attempts += 1
        if shard.attempts < _ATTEMPTS:
            self._queue.appendleft(shard)
        else:
            self._on_shard(shard, f"Its audit actor died {_ATTEMPTS} times; it may lack memory.")
