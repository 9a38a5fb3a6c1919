"""Units that are each several of a model's own symbols: a word's pieces, or a sentence's characters."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Spelling:
    """Units that are spelt alike share an id, so a unit keeps its spelling wherever erasure moves it."""

    symbols: np.ndarray
    bounds: np.ndarray  # (unit ids + 1,): unit i is symbols[bounds[i]:bounds[i + 1]]

    @classmethod
    def of(cls, runs: Iterable[np.ndarray]) -> "Spelling":
        runs = list(runs)
        return cls(np.concatenate(runs).astype(np.int32), np.cumsum([0, *map(len, runs)]))

    def spell(self, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The units' symbols end to end, and for each symbol the place of its unit."""
        starts = self.bounds[units]
        sizes = self.bounds[units + 1] - starts
        owners = np.arange(len(units)).repeat(sizes)
        return self.symbols[np.arange(len(owners)) + (starts + sizes - sizes.cumsum())[owners]], owners
