"""What a trial or an audit actor is handed, and how its process is set up."""

import ctypes
import platform
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from raysweep.store.manifest import SeriesEntry, TaskEntry
from raysweep.store.parts import Store

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@dataclass(frozen=True)
class Workplace:
    store: Store
    tasks: Mapping[str, TaskEntry]
    series: Mapping[str, SeriesEntry]
    fetch: Callable[[str], Any]
    """Gives a task's data, by its part's id, from the object store."""
    token_cap: int


def prepare_process(threads: int, use_gpu: bool) -> torch.device:
    torch.set_num_threads(threads)
    threadpool_limits(threads)
    if platform.libc_ver()[0] == "glibc":
        # glibc returns each batch's large buffers to the kernel, and faulting them back in costs a quarter of training.
        library = ctypes.CDLL(None)
        library.mallopt(_M_MMAP_MAX, 0)
        library.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    # TensorFloat-32 keeps three digits, too few to check an adversary against ε.
    torch.backends.cudnn.allow_tf32 = False
    return torch.device("cuda" if use_gpu and torch.cuda.is_available() else "cpu")
