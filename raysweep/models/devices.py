"""What differs between a CPU and a GPU, and going on when a GPU runs out of memory."""

import re
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from raysweep.arrays.corpus import BATCH_TOKEN_BYTES

GPU = "cuda"
MOST_RNN_STEPS = 65_535
"""That cuDNN takes at once."""
_MEMORY_FOR_BATCHES, _OF_A_PROCESS = 0.8, 1e9
_LEAST_TOKENS, _MOST_TOKENS = 2**12, 2**19  # the host holds an audit's results for them all
_LAST_IN_CUDA_12 = 7, 0  # Volta. CUDA 13 has no kernels for it, or for any card before it
_CUDA_12_BUILDS = "https://download.pytorch.org/whl/cu126"
T = TypeVar("T")

_SMALLEST_CAP = 16
_PAUSES = (1, 2, 4, 8, 15, *[30] * 9)  # in seconds: five minutes in all
_STEPS_BEFORE_GROWING = 8
# cuBLAS, cuDNN and the driver each say it in their own way. The last is of a card that takes one process at a time.
_SIGNS = re.compile(
    r"out of memory|_STATUS_(\w*ALLOC|NOT_INITIALIZED|INTERNAL_ERROR)|nable to find (an engine|a valid cuDNN algorithm)"
    "|busy or unavailable"
)


def upload(values: np.ndarray | Tensor, device: torch.device | str, dtype: torch.dtype | None = None) -> Tensor:
    """Without waiting for the device's earlier work. On a CPU it may share `values`' memory."""
    tensor = torch.as_tensor(values, dtype=dtype)
    # CUDA may wait before it copies from memory that is not pinned.
    return (tensor.pin_memory() if torch.device(device).type == "cuda" else tensor).to(device, non_blocking=True)


def widest(device: torch.device) -> torch.dtype:
    """Apple's GPUs have no float64."""
    try:
        torch.empty(0, dtype=torch.float64, device=device)
    except TypeError:
        return torch.float32
    return torch.float64


def is_native(device: str) -> bool:
    """Whether the device computes in bfloat16 without emulating it."""
    if device != "cpu":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(has for name, has in torch.cpu.get_capabilities().items() if name.endswith("bf16"))


def gpu_token_cap(share: float, weights: float = 0) -> int:
    """For work that has this share of the GPU, of which a model's weights take so many bytes."""
    memory = _MEMORY_FOR_BATCHES * (share * torch.cuda.get_device_properties().total_memory - _OF_A_PROCESS - weights)
    return int(np.clip(memory / BATCH_TOKEN_BYTES, _LEAST_TOKENS, _MOST_TOKENS))


def gpu_fault() -> str | None:
    """Why torch cannot compute on this machine's GPU, and what to do about it."""
    if not torch.cuda.is_available():
        if torch.version.cuda is None:
            return "This build of PyTorch is for CPUs alone. Install one with CUDA."
        return f"PyTorch finds no GPU. nvidia-smi must show a driver for CUDA {torch.version.cuda} or later."
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch says the same at length
        card = torch.cuda.get_device_properties()
    generation = card.major, card.minor
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    # Machine code runs on later cards of its own generation, and PTX on all later ones. AMD's builds list neither.
    runs = (
        (int(major), int(minor)) <= generation and (kind == "compute" or int(major) == card.major)
        for kind, major, minor in targets
    )
    if not targets or any(runs):
        return None
    version, way = torch.__version__.partition("+")[0], "Install a later PyTorch."
    if generation <= _LAST_IN_CUDA_12:
        way = f"Install its build for CUDA 12.6: pip install torch=={version}+cu126 --index-url {_CUDA_12_BUILDS}"
    return f"PyTorch {version} has no kernels for the {card.name} (compute capability {card.major}.{card.minor}). {way}"


@contextmanager
def full_precision() -> Iterator[None]:
    """TensorFloat-32 keeps three digits, too few to check an adversary against ε.

    torch has two sets of these flags. The older cannot be read once a caller has used the newer, and setting it leaves
    cuDNN to inherit from `torch.backends.fp32_precision`.
    """
    backends: Any = torch.backends
    parts = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    parts += [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
    with ExitStack() as stack:
        for part in parts:
            stack.callback(setattr, part, "fp32_precision", part.fp32_precision)
        with suppress(RuntimeError):
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        with suppress(RuntimeError):
            stack.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
        torch.set_float32_matmul_precision("highest")
        backends.cudnn.allow_tf32 = False
        for part in parts:
            part.fp32_precision = "ieee"
        yield


@contextmanager
def cudnn_only_if(allowed: bool) -> Iterator[None]:
    """`torch.backends.cudnn.flags` would reset the other flags, and fails once `fp32_precision` has been set."""
    before = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = before and allowed
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = before


class NoRoom(torch.OutOfMemoryError):
    """Waiting has not helped."""


def _lacks_memory(error: BaseException | None) -> bool:
    """A user's model's error may be its cause."""
    if error is None or isinstance(error, NoRoom):
        return False
    if isinstance(error, RuntimeError) and _SIGNS.search(str(error)):
        return True
    return _lacks_memory(error.__context__)


class Patience:
    """Used as `with patience:` in a loop. It swallows a lack of memory, and `wait` then lets a neighbour finish."""

    def __init__(self) -> None:
        self._pauses, self._cause = iter(_PAUSES), ""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        # Only its words are kept: its traceback would keep the failed batch's tensors alive.
        self._cause = str(error).partition("\n")[0]
        return _lacks_memory(error)

    def wait(self) -> None:
        torch.cuda.empty_cache()
        if (pause := next(self._pauses, None)) is None:
            raise NoRoom(
                f"the GPU had no room for {sum(_PAUSES) // 60} minutes. Raise resources.gpus_per_trial, so that fewer "
                f"trials share it, or lower the batch size of an autoencoder. {self._cause}"
            )
        time.sleep(pause)


def patiently(work: Callable[[], T]) -> T:
    """`work` must be safe to start again."""
    patience = Patience()
    while True:
        with patience:
            return work()
        patience.wait()


class TokenCap:
    """The most padded tokens in memory at once. It halves when memory runs out, and grows back."""

    def __init__(self, tokens: int) -> None:
        self.tokens = self._most = tokens
        self._steps, self._steps_before_growing = 0, _STEPS_BEFORE_GROWING

    def run(self, work: Callable[[int], T]) -> T:
        """`work` takes the cap, and must be safe to start again."""
        has_grown = self._steps >= self._steps_before_growing and self.tokens < self._most
        if has_grown:
            self.tokens, self._steps = min(2 * self.tokens, self._most), 0
        patience, before = Patience(), self.tokens
        while True:
            with patience:
                result = work(self.tokens)
                self._steps += 1
                return result
            # Where the larger cap never fits, it is tried ever more rarely.
            if has_grown and self.tokens == before:
                self._steps_before_growing *= 2
            if self.tokens > _SMALLEST_CAP:
                torch.cuda.empty_cache()
                self.tokens //= 2
            else:  # so size is not the trouble
                patience.wait()
                self.tokens = before
            self._steps = 0
