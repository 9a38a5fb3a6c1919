"""Doing the work in this process, one piece at a time and on as many threads as a worker has."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any

import torch

from raysweep.errors import InputError
from raysweep.space.schema import Resources
from raysweep.store.files import ArrowFiles, Files
from raysweep.sweep.events import Progress
from raysweep.sweep.executors.base import Queue, gpus_asked
from raysweep.sweep.process import working
from raysweep.sweep.work import Auditor, Shard, run_job
from raysweep.trials.base import Inputs, Shared
from raysweep.trials.context import Context


class LocalExecutor:
    def __init__(self, resources: Resources, progress: Progress) -> None:
        self._threads, self._progress, self._auditor = resources.cpus_per_trial, progress, Auditor()
        if (asked := gpus_asked(resources)) and not torch.cuda.is_available():
            raise InputError("A trial asks for a GPU, and PyTorch finds none here. Set resources.gpus_per_trial=0.")
        self.gpus = float(asked != 0 and torch.cuda.is_available())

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

    def spread(self, context: Context, function: Callable[[list[Any], Context, str], None], items: list[Any]) -> None:
        with working(1, self.gpus > 0) as device:
            function(items, context, device)

    def train(self, context: Context, queue: Queue, *, gpu: bool) -> None:
        while job := queue.start_next():
            with working(self._threads, gpu and self.gpus > 0) as device:
                for result in run_job(job, context, device):
                    self._progress.epoch_ended(job.title, result)
                    if not queue.goes_on(job, result):
                        break
            queue.ended(job, None)

    def audit(self, context: Context, shard: Shard, on_end: Callable[[Shard, str | None], None], *, gpu: bool) -> None:
        with working(self._threads if shard.trial.costly_to_read else 1, gpu and self.gpus > 0) as device:
            error = self._auditor.audit(shard, context, device)
        on_end(shard, error)

    def finish_audits(self) -> None:
        """Each was done when it was asked for."""
