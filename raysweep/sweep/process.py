"""Setting up a process to train or audit."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from threadpoolctl import threadpool_limits

from raysweep._util.allocator import keep_freed_memory
from raysweep.models import devices

if TYPE_CHECKING:
    from raysweep.jobs.base import Context


@contextmanager
def working(threads: int, use_gpu: bool) -> Iterator[str]:
    """Gives the device, and puts the process's settings back afterwards."""
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.enter_context(threadpool_limits(threads))
        torch.set_num_threads(threads)
        stack.enter_context(devices.full_precision())
        yield devices.GPU if use_gpu and not devices.gpu_fault() else "cpu"


def on_device(context: "Context", device: str, share: float) -> "Context":
    """With a token cap that suits a `share` of this GPU, unless the space gives one."""
    if device == "cpu" or not context.sizes_token_cap:
        return replace(context, device=device)
    return replace(context, device=device, token_cap=devices.gpu_token_cap(share), gpu_share=share)


_FOR_GOOD = ExitStack()


def prepare_process(threads: int, use_gpu: bool) -> str:
    """As `working`, for a process that does nothing else."""
    keep_freed_memory()
    return _FOR_GOOD.enter_context(working(threads, use_gpu))
