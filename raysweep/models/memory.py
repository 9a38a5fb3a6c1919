"""Where a model's answers are kept, each under a hash of what it was asked."""

import hashlib
from typing import Protocol

import numpy as np


class Memory(Protocol):
    def __contains__(self, key: bytes) -> bool: ...

    def __getitem__(self, key: bytes) -> np.ndarray: ...

    def __setitem__(self, key: bytes, values: np.ndarray) -> None: ...

    def sync(self, *, if_due: bool = False) -> None:
        """Keep what is new here, and take in what other workers have kept."""


def key_of(kind: str, text: str) -> bytes:
    return hashlib.sha256(f"{kind}:{text}".encode()).digest()[:16]
