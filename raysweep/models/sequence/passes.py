"""Dividing sequences into passes that fit in memory, and the last layer's attention of one that has been made."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from raysweep.models.sequence.windows import SPECIAL

# Past this length, a sequence's attention matrices outweigh its states.
_MATRIX_LENGTH = 128
_WEIGHTS_AT_ONCE = 2**22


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


@dataclass(frozen=True)
class LastLayer:
    attention: Tensor  # (heads, queries, pieces), from the positions that the head reads
    owners: np.ndarray
    """For each piece, its unit or SPECIAL."""
    resumed: Callable[[Tensor], Tensor]

    @torch.no_grad()
    def permuted(self, orders: np.ndarray) -> Tensor:
        """(orders, outputs), when in each head the units trade their attention.

        Pieces keep their parts of a unit's, and special tokens keep theirs.
        """
        is_word = self.owners != SPECIAL
        units, words = np.unique(self.owners[is_word], return_inverse=True)
        # Special tokens are one more word, which trades with none.
        words_of, sources = np.full(len(is_word), len(units)), np.full((len(orders), len(is_word)), len(units))
        # An order of the whole document gives one of this sequence's units.
        words_of[is_word], sources[:, is_word] = words, orders[:, units].argsort(axis=1).argsort(axis=1)[:, words]
        by_piece, places = self.attention.float().clamp(min=1e-30), self._tensor(words_of)
        by_word = by_piece.new_zeros(*by_piece.shape[:2], len(units) + 1).index_add_(2, places, by_piece)
        parts, at_once = by_piece / by_word[..., places], max(1, _WEIGHTS_AT_ONCE // by_piece.numel())
        return torch.cat(
            [
                self.resumed((by_word[..., some].permute(2, 0, 1, 3) * parts).to(self.attention.dtype))
                for some in self._tensor(sources).split(at_once)
            ]
        )

    def _tensor(self, places: np.ndarray) -> Tensor:
        return torch.as_tensor(places, device=self.attention.device)
