"""Going on with smaller micro-batches when a GPU runs out of memory."""

from collections.abc import Callable
from typing import TypeVar

import torch

T = TypeVar("T")

_LEAST = 16


class TokenCap:
    """The most padded tokens in memory at once. It halves, for good, each time that memory runs out."""

    def __init__(self, tokens: int) -> None:
        self.tokens = tokens

    def run(self, work: Callable[[int], T]) -> T:
        """`work` takes the cap, and must be safe to start again."""
        while True:
            try:
                return work(self.tokens)
            except RuntimeError as error:
                # cuBLAS, cuDNN and the driver each say it in their own way.
                if self.tokens <= _LEAST or not ("out of memory" in str(error) or "ALLOC" in str(error)):
                    raise
            # Outside the handler, whose traceback keeps the failed batch's tensors alive.
            torch.cuda.empty_cache()
            self.tokens //= 2
