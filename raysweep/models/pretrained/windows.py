"""Where a batch's pieces go in a transformer's windows, worked out on the host so that one look-up moves them all."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


def windows_of(lengths: np.ndarray, width: int, room: int) -> tuple[np.ndarray, np.ndarray]:
    """Each window's start and size, in documents that are padded to `width` and laid end to end."""
    offsets = np.arange(0, width, room)
    sizes = (lengths[:, None] - offsets).clip(0, room)
    return (np.arange(len(lengths))[:, None] * width + offsets)[sizes > 0], sizes[sizes > 0]


@dataclass(frozen=True)
class Framed:
    """Groups of windows, each with its special tokens and padded to the group's longest, laid end to end."""

    sources: np.ndarray
    """For each place, a row in a table of the batch's pieces, then the special tokens, and then a blank."""
    real: list[np.ndarray]
    """For each group, (windows, places): False at padding."""
    places: np.ndarray
    """For each of the batch's pieces, its place. The batch's padding has the one after the last."""

    @classmethod
    def of(
        cls,
        starts: np.ndarray,
        sizes: np.ndarray,
        groups: Sequence[np.ndarray],
        pieces: int,
        opening: int,
        specials: int,
    ) -> "Framed":
        by_group, real = [], []
        for group in groups:
            size, columns = sizes[group, None], np.arange(sizes[group].max() + specials)
            special = np.where(columns < opening, columns, np.minimum(columns - size, specials))
            is_own = (columns >= opening) & (columns < opening + size)
            by_group.append(np.where(is_own, starts[group, None] + columns - opening, pieces + special).ravel())
            real.append(columns < size + specials)
        sources = np.concatenate(by_group)
        places = np.full(pieces, len(sources))
        places[sources[sources < pieces]] = np.flatnonzero(sources < pieces)
        return cls(sources, real, places)
