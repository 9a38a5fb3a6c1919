"""Where work is done: in this process, or on Ray."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from raysweep.models.custom.shipped_code import shipments_undone
from raysweep.space.schema import Resources
from raysweep.sweep.events import Progress
from raysweep.sweep.executors.base import Executor
from raysweep.sweep.executors.local import LocalExecutor
from raysweep.sweep.executors.on_ray.session import ray_session

IN_PROCESS = "none"


@contextmanager
def open_executor(address: str | None, resources: Resources, scratch: Path, progress: Progress) -> Iterator[Executor]:
    if address and address.lower() == IN_PROCESS:
        with shipments_undone():
            yield LocalExecutor(resources, progress)
        return
    with ray_session(address, scratch) as session:
        from raysweep.sweep.executors.on_ray.executor import RayExecutor

        with closing(RayExecutor(resources, session, progress)) as executor:
            yield executor
