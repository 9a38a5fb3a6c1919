"""Doing the work in this process, one piece at a time and on as many threads as a worker has."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any

import torch

from raysweep._util.log import log
from raysweep.families.base import EnvOf, Shared
from raysweep.jobs.audit import Shard
from raysweep.jobs.base import Context, Inputs
from raysweep.models.devices import gpu_fault
from raysweep.models.process import on_device, working
from raysweep.space.schema import Resources
from raysweep.store.files import ArrowFiles, Files
from raysweep.sweep.events import Progress
from raysweep.sweep.executors import Queue, gpus_asked, refuse_gpu
from raysweep.sweep.work import Auditor, run_job


class LocalExecutor:
    def __init__(self, resources: Resources, progress: Progress) -> None:
        self._threads, self._progress, self._auditor = resources.cpus_per_trial, progress, Auditor()
        self.gpus = float(torch.cuda.is_available() if (asked := gpus_asked(resources)) is None else asked > 0)
        if self.gpus and (fault := gpu_fault()):
            raise refuse_gpu(fault)
        if asked is None and not self.gpus and torch.cuda.device_count():
            log.warning(f"This machine's GPU is not used. {gpu_fault()}")

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        return map(function, items)

    def share(self, files: ArrowFiles, inputs: Inputs) -> tuple[Files, Callable[[str], Any]]:
        @cache
        def packed(name: str) -> Callable[[], Any]:
            """As in Ray's object store, so that no trial can change what the next is given."""
            if isinstance(value := inputs[name](), Shared):
                return lambda: value
            arrays: list[pickle.PickleBuffer] = []
            content = pickle.dumps(value, 5, buffer_callback=arrays.append)
            return partial(pickle.loads, content, buffers=[array.raw().toreadonly() for array in arrays])

        return files, lambda name: packed(name)()

    def spread(self, context: Context, function: Callable[[list[Any], EnvOf], None], items: list[Any]) -> None:
        with working(1, self.gpus > 0) as device:
            function(items, on_device(context, device, 1).env)

    def train(self, context: Context, queue: Queue, *, gpu: bool) -> None:
        while job := queue.start_next():
            with working(self._threads, gpu and self.gpus > 0) as device:
                for result in run_job(job, on_device(context, device, 1)):
                    self._progress.epoch_ended(job.title, result)
                    if not queue.goes_on(job, result):
                        break
            queue.ended(job, None)

    def audit(self, context: Context, shard: Shard, on_end: Callable[[Shard, str | None], None], *, gpu: bool) -> None:
        with working(self._threads if shard.card.is_heavy else 1, gpu and self.gpus > 0) as device:
            error = self._auditor.audit(shard, on_device(context, device, 1))
        on_end(shard, error)

    def finish_audits(self) -> None:
        """Each was done when it was asked for."""
