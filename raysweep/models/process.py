"""Setting up a process to train or audit, and leaving a caller's own settings as they were."""

import csv
import os
import random
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from raysweep._util.allocator import keep_freed_memory
from raysweep.models import devices
from raysweep.models.custom.shipped_code import shipments_undone
from raysweep.models.fitting import denormals_flushed

if TYPE_CHECKING:
    from raysweep.jobs.base import Context

_FOR_GOOD = ExitStack()


@contextmanager
def state_kept() -> Iterator[None]:
    """Covers what the libraries and a user's model may touch. Threads are put back by each piece of work."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        stack.callback(csv.field_size_limit, csv.field_size_limit())
        stack.callback(setattr, sys, "excepthook", sys.excepthook)
        stack.callback(_set_environment, dict(os.environ))
        for number in (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ():
            if (handler := signal.getsignal(number)) is not None:
                stack.callback(signal.signal, number, handler)
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.enter_context(torch_as_usual())
        stack.enter_context(shipments_undone())
        yield


@contextmanager
def torch_as_usual() -> Iterator[None]:
    """Whatever modes the caller has set."""
    with ExitStack() as stack:
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(denormals_flushed(False))
        stack.enter_context(torch.autocast("cpu", enabled=False))
        stack.enter_context(torch.autocast("cuda", enabled=False))
        stack.enter_context(torch.autograd.set_detect_anomaly(False))
        stack.enter_context(devices.full_precision())
        yield


def _set_environment(values: Mapping[str, str]) -> None:
    for name in os.environ.keys() - values.keys():
        del os.environ[name]
    os.environ.update(values)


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


def prepare_process(threads: int, use_gpu: bool) -> str:
    """As `working`, for a process that does nothing else."""
    keep_freed_memory()
    return _FOR_GOOD.enter_context(working(threads, use_gpu))
