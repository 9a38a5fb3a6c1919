"""Setting up a process to train or audit."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from threadpoolctl import threadpool_limits

from raysweep._util.allocator import keep_freed_memory


@contextmanager
def working(threads: int, use_gpu: bool) -> Iterator[str]:
    """Gives the device, and puts the process's threads back afterwards."""
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.enter_context(threadpool_limits(threads))
        torch.set_num_threads(threads)
        if use_gpu := use_gpu and torch.cuda.is_available():
            # TensorFloat-32 keeps three digits, too few to check an adversary against ε.
            torch.backends.cudnn.allow_tf32 = False
        yield "cuda" if use_gpu else "cpu"


_FOR_GOOD = ExitStack()


def prepare_process(threads: int, use_gpu: bool) -> str:
    """As `working`, for a process that does nothing else."""
    keep_freed_memory()
    return _FOR_GOOD.enter_context(working(threads, use_gpu))
