"""Ray Data's part: a stream of work through actors that each set themselves up once."""

import logging
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa
import ray
import ray.data

from raysweep._util.log import log
from raysweep.errors import InputError, StorageError
from raysweep.models.process import prepare_process
from raysweep.space.schema import Resources
from raysweep.sweep.on_ray.resources import ClusterView, launch_config
from raysweep.sweep.on_ray.session import Session

SetUp = Callable[[], Callable[[Any], Any]]
_MOST_LOSSES = 5


def _block(item: Any) -> pa.Table:
    return pa.table({"item": pa.array([pickle.dumps(item)], pa.large_binary())})


class _Worker:
    def __init__(self, set_up: "ray.ObjectRef[SetUp]", gpus: float) -> None:
        prepare_process(1, gpus > 0)
        self._work = ray.get(set_up)()

    def __call__(self, block: pa.Table) -> pa.Table:
        try:
            return _block(self._work(pickle.loads(block["item"][0].as_py())))
        except (InputError, StorageError) as error:  # or Ray would wrap it in a traceback
            return _block(error)


def waiting(items: Iterable[Any]) -> list[Any]:
    """In the object store, which spills to the temporary folder."""
    return [ray.put(_block(item)) for item in items]


def streamed(session: Session, set_up: SetUp, blocks: list[Any]) -> Iterator[Any]:
    """The result for each of the `waiting` items, in order."""
    done, losses = 0, 0
    while done < len(blocks):
        try:
            for result in _until_a_loss(session, set_up, blocks[done:]):
                yield result
                done, losses = done + 1, 0
        except ray.exceptions.RayActorError:
            if (losses := losses + 1) == _MOST_LOSSES:
                raise InputError(f"A worker was lost {losses} times on one part. It may lack memory.") from None
            log.warning("A worker was lost. The parts that are not yet written restart.")


def _until_a_loss(session: Session, set_up: SetUp, blocks: list[Any]) -> Iterator[Any]:
    cluster = ClusterView(Resources(), launch_config(session), private=session.private)
    gpus, totals = cluster.gpu_share(), cluster.totals()
    slots = min(totals["CPU"], totals["GPU"] / gpus) if gpus else totals["CPU"]
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # importing it has set that again
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # pyproject.toml keeps to a Ray that has it
    results = ray.data.from_arrow_refs(blocks).map_batches(
        _Worker,
        fn_constructor_args=(ray.put(set_up), gpus),
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=max(1, min(len(blocks), int(slots)))),
        batch_size=None,
        batch_format="pyarrow",
        num_cpus=1,
        num_gpus=gpus,
        max_restarts=0,  # or Ray prints an error about its own arguments for each worker
    )
    for block in results.iter_batches(batch_size=1, batch_format="pyarrow"):
        if isinstance(result := pickle.loads(block["item"][0].as_py()), Exception):
            raise result
        yield result
