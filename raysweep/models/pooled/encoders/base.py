"""The contract between an encoder and the rest of a classifier."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn


def look_up(rows: Tensor, index: Tensor) -> Tensor:
    """rows[index], by the route whose backward pass is quickest on a CPU."""
    source = rows[:, 0] if rows.shape[1] == 1 else rows
    return source.index_select(0, index.flatten()).view(*index.shape, rows.shape[1])


@dataclass(frozen=True)
class States:
    """A vector for each token of a batch. Tokens may share rows, so that work is done once per distinct word."""

    rows: Tensor  # (rows, size), or (documents, tokens, size) when there is no index
    index: Tensor | None = None  # (documents, tokens)

    def map(self, function: Callable[[Tensor], Tensor]) -> "States":
        return States(function(self.rows), self.index)

    def dense(self) -> Tensor:
        """(documents, tokens, size)"""
        return self.rows if self.index is None else look_up(self.rows, self.index)


@dataclass(frozen=True)
class Embedded:
    """A batch's embeddings: token t of document d is vectors[index[d, t]] × scale[d, t].

    The gradient with respect to `scale` is gradient × input. An encoder that starts with a linear map can apply that
    once per distinct word and scale afterwards.
    """

    vectors: Tensor  # (distinct words, size)
    index: Tensor  # (documents, tokens)
    mask: Tensor  # (documents, tokens): False at padding, which must not reach a real token's state
    scale: Tensor | None = None  # (documents, tokens); None is all ones
    lengths: np.ndarray | None = None  # (documents,): the mask's, if the host has them


class Encoder(nn.Module, ABC):
    reach: int | None = None
    """How many tokens to either side a state depends on; None if there is no limit."""

    def __init__(self, embedding_size: int, hidden_size: int) -> None:
        super().__init__()

    @abstractmethod
    def forward(self, embedded: Embedded) -> States: ...

    @abstractmethod
    def pool(self, states: States, mask: Tensor) -> Tensor:
        """(documents, hidden): a document's summary when there is no attention."""
