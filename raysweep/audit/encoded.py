"""A batch encoded once, for all the analyses to share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from raysweep.arrays import as_float64
from raysweep.audit.measures import as_distribution, output_change
from raysweep.notes.classifier import Classifier
from raysweep.notes.corpus import Batch


@dataclass(frozen=True)
class Document:
    position: int
    """Its place in the test set, which seeds its randomness: results depend on neither shard nor batch."""
    ids: Tensor  # (tokens,)
    attention: np.ndarray  # (tokens,)
    token_logits: np.ndarray  # (tokens, labels)
    states: Tensor  # (tokens, hidden)
    head: nn.Linear

    @property
    def logits(self) -> np.ndarray:
        return self.attention @ self.token_logits

    def generator(self, seed: int) -> np.random.Generator:
        return np.random.default_rng([seed, self.position])

    @torch.no_grad()
    def largest_change(self, attention: np.ndarray) -> float:
        """The largest Δŷ over labels under `attention`, from the model's states and head rather than token logits."""
        both = torch.tensor(np.stack([attention, self.attention]), device=self.states.device)
        pooled = (both @ self.states.double()).to(self.states.dtype)
        return float(output_change(*as_float64(self.head(pooled))).max())


@dataclass(frozen=True)
class Encoded:
    model: Classifier
    batch: Batch
    documents: list[Document]
    word_scores: np.ndarray | None
    """The regression's score for each word, if log odds are to be swapped in."""


@torch.no_grad()
def encode(model: Classifier, batch: Batch, positions: Sequence[int], word_scores: np.ndarray | None = None) -> Encoded:
    states = model.encode(batch)
    attention = as_float64(model.attend(states, batch))
    token_logits, dense = as_float64(states.map(model.head).dense()), states.dense()
    documents = [
        Document(
            int(position),
            batch.ids[row, :length],
            as_distribution(attention[row, :length], "attention"),
            token_logits[row, :length],
            dense[row, :length],
            model.head,
        )
        for row, (position, length) in enumerate(zip(positions, batch.lengths.tolist(), strict=True))
    ]
    return Encoded(model, batch, documents, word_scores)
