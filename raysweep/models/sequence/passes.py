"""Dividing sequences into passes that fit in memory, and reading attention out of a pass."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from raysweep.models.sequence.network import Pass

# Past this length, a sequence's attention matrices outweigh its states.
_MATRIX_LENGTH = 128


def in_passes(sequences: Sequence[np.ndarray], token_cap: int, *, matrices: bool) -> Iterator[np.ndarray]:
    """Places in `sequences`, with equal lengths together. With `matrices`, few long ones share a pass."""
    lengths = np.array([*map(len, sequences)])
    order = np.argsort(lengths, kind="stable")
    costs = (lengths * np.maximum(lengths / _MATRIX_LENGTH, 1) if matrices else lengths)[order]
    start, load = 0, 0.0
    for place, cost in enumerate(costs):
        if load and load + cost > token_cap:
            yield order[start:place]
            start, load = place, 0
        load += cost
    yield from [order[start:]] * bool(load)


def by_sequence(found: Pass, runs: Sequence[Sequence[Tensor]] | None = None) -> list[list[Tensor]]:
    """Each sequence's layers of the pass's attention, or of anything laid out as that is."""
    return [list(layers) for run in runs or found.attention for layers in zip(*run, strict=True)]


@torch.no_grad()
def through_attention(read: Tensor, layers: Sequence[Tensor], slopes: Sequence[Tensor]) -> dict[str, Tensor]:
    """Each piece's scores, from how much the head reads each position, each layer's attention, and its gradient."""
    means = [heads.mean(dim=0) for heads in layers]
    weighted = [heads * slope for heads, slope in zip(layers, slopes, strict=True)]
    return {
        "attention": _through(read, means[-1]),
        "rollout": _carried_back(read, means) / 2 ** len(means),
        "for": _carried_back(read, [one.relu().mean(dim=0) for one in weighted]),
        "against": _carried_back(read, [one.neg().relu().mean(dim=0) for one in weighted]),
    }


def _through(row: Tensor, matrix: Tensor) -> Tensor:
    """A matrix of one row is the classified position's."""
    return matrix[0] if len(matrix) == 1 else row @ matrix


def _carried_back(row: Tensor, matrices: Sequence[Tensor]) -> Tensor:
    """`row` × (I + M) for each layer's M, from the last to the first. No two matrices are ever multiplied."""
    for matrix in reversed(matrices):
        row = row + _through(row, matrix)
    return row
