"""Setting up a process that trains or audits."""

import ctypes
import platform

import torch
from threadpoolctl import threadpool_limits

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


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
