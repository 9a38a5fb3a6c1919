"""Going on when a GPU runs out of memory: with smaller micro-batches, or once a neighbour has let go."""

import re
import time
from collections.abc import Callable
from typing import TypeVar

import torch

T = TypeVar("T")

_LEAST = 16
_PAUSES = (1, 2, 4, 8, 15, *[30] * 9)  # in seconds: five minutes in all
_STEPS_BEFORE_GROWING = 8
# cuBLAS, cuDNN and the driver each say it in their own way. The last is of a card that takes one process at a time.
_SIGNS = re.compile(
    r"out of memory|_STATUS_(\w*ALLOC|NOT_INITIALIZED|INTERNAL_ERROR)|nable to find (an engine|a valid cuDNN algorithm)"
    "|busy or unavailable"
)


class NoRoom(torch.OutOfMemoryError):
    """Waiting has not helped."""


def lacks_memory(error: BaseException | None) -> bool:
    """A user's model's error may be its cause."""
    if error is None or isinstance(error, NoRoom):
        return False
    if isinstance(error, RuntimeError) and _SIGNS.search(str(error)):
        return True
    return lacks_memory(error.__context__)


class Patience:
    """Used as `with patience:` in a loop. It swallows a lack of memory, and `wait` then lets a neighbour finish."""

    def __init__(self) -> None:
        self._pauses, self._cause = iter(_PAUSES), ""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        # Only its words are kept: its traceback would keep the failed batch's tensors alive.
        self._cause = str(error).partition("\n")[0]
        return lacks_memory(error)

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
                found = work(self.tokens)
                self._steps += 1
                return found
            # Where the larger cap never fits, it is tried ever more rarely.
            self._steps_before_growing *= 2 if has_grown and self.tokens == before else 1
            if self.tokens > _LEAST:
                torch.cuda.empty_cache()
                self.tokens //= 2
            else:  # so size is not the trouble
                patience.wait()
                self.tokens = before
            self._steps = 0
