"""What the stages need of an executor, in this process or on Ray. Which one runs a trial bears on no result."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

from raysweep.errors import InputError
from raysweep.families.base import EnvOf
from raysweep.jobs.audit import Shard
from raysweep.jobs.base import Context, Inputs
from raysweep.models.custom.shipped_code import shipments_undone
from raysweep.space.load import validated
from raysweep.space.schema import Resources
from raysweep.store.files import ArrowFiles, Files
from raysweep.sweep.events import Progress
from raysweep.sweep.on_ray.session import ray_session
from raysweep.sweep.work import Runnable

_GPUS_VARIABLE = "RAYSWEEP_GPUS_PER_TRIAL"
IN_PROCESS = "none"


class Queue(Protocol):
    """Trials to run. It may choose each from the results so far."""

    @property
    def left(self) -> int: ...

    def start_next(self) -> Runnable | None:
        """None if nothing can start until another has ended."""

    def cpu_seconds(self, job: Any) -> float:
        """A rough estimate."""

    def goes_on(self, job: Any, result: dict[str, Any]) -> bool:
        """Take in an epoch's result."""

    def ended(self, job: Any, error: str | None) -> None:
        """`error` says that its worker was lost. A trial's own failure is in the store."""


class Executor(Protocol):
    @property
    def gpus(self) -> float:
        """What work that wants a GPU is given of one, for now."""

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """In any order."""

    def share(self, files: ArrowFiles, inputs: Inputs) -> tuple[Files, Callable[[str], Any]]:
        """How workers reach the results folder, and a context's `fetch`."""

    def spread(self, context: Context, function: Callable[[list[Any], EnvOf], None], items: list[Any]) -> None:
        """Divide the items among calls of `function`."""

    def train(self, context: Context, queue: Queue, *, gpu: bool) -> None:
        """Returns once the queue is empty. Audits go on meanwhile."""

    def audit(self, context: Context, shard: Shard, on_end: Callable[[Shard, str | None], None], *, gpu: bool) -> None:
        """Now, or by the end of `finish_audits`. `on_end` is told why the shard failed, if it did."""

    def finish_audits(self) -> None: ...


def refuse_gpu(fault: str, where: str = "here") -> InputError:
    return InputError(f"The GPU {where} cannot be used. {fault} Or set resources.gpus_per_trial=0, to do without it.")


def gpus_asked(resources: Resources) -> float | None:
    """The space's figure, else the machine's."""
    if resources.gpus_per_trial is None and _GPUS_VARIABLE in os.environ:
        resources = validated(Resources, {"gpus_per_trial": os.environ[_GPUS_VARIABLE]}, _GPUS_VARIABLE)
    return resources.gpus_per_trial


@contextmanager
def open_executor(address: str | None, resources: Resources, scratch: Path, progress: Progress) -> Iterator[Executor]:
    if address and address.lower() == IN_PROCESS:
        from raysweep.sweep.local import LocalExecutor

        with shipments_undone():
            yield LocalExecutor(resources, progress)
        return
    with ray_session(address, scratch) as session:
        from raysweep.sweep.on_ray.executor import RayExecutor

        with closing(RayExecutor(resources, session, progress)) as executor:
            yield executor
