"""A batch encoded once, for all the analyses to share."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from raysweep.arrays import as_float64
from raysweep.audit.gradients import Gradients
from raysweep.audit.measures import as_distribution, output_change
from raysweep.notes.classifier import Classifier
from raysweep.notes.corpus import Batch


@dataclass(frozen=True)
class Document:
    position: int
    """Its place in the test set, which seeds its randomness: results depend on neither shard nor batch."""
    text: np.ndarray  # (tokens,) of ids
    attention: np.ndarray  # (tokens,)
    token_logits: np.ndarray  # (tokens, labels)
    states: Tensor  # (tokens, hidden)
    head: nn.Linear
    weights: np.ndarray
    """(labels,): its weight in each label's sample, or 0."""
    evidence: np.ndarray
    """(spans, 3): a label, and the start and stop of tokens that are marked as evidence for it."""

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


@dataclass(frozen=True, kw_only=True)
class Extras:
    """What some analyses need besides the model and the documents."""

    word_scores: np.ndarray | None = None
    """The regression's score for each word."""
    sample: np.ndarray | None = None
    """(test documents, labels) weights. Without them, every document is in every label's sample."""
    evidence: np.ndarray = field(default_factory=lambda: np.empty((0, 4), int))
    """(spans, 4): a test document, a label, and a start and stop in tokens."""


@dataclass(frozen=True)
class Encoded:
    model: Classifier
    batch: Batch
    documents: list[Document]
    word_scores: np.ndarray | None
    token_cap: int
    gradients: Gradients | None
    """The encoding itself, if it was kept differentiable."""


@torch.no_grad()
def encode(
    model: Classifier,
    batch: Batch,
    positions: Sequence[int],
    extras: Extras,
    token_cap: int,
    *,
    keep_graph: bool = False,
) -> Encoded:
    with torch.enable_grad():
        # A local encoder is cheap to run twice, and its plain pass gives equal words exactly equal attention.
        gradients = Gradients(model, batch) if keep_graph and model.encoder.reach is None else None
    states = gradients.states if gradients else model.encode(batch)
    attention, ids = as_float64(model.attend(states, batch)), batch.ids.cpu().numpy()
    token_logits, dense = as_float64(states.map(model.head).dense()), states.dense()
    documents = [
        Document(
            int(position),
            ids[row, :length],
            as_distribution(attention[row, :length], "attention"),
            token_logits[row, :length],
            dense[row, :length],
            model.head,
            np.ones(model.head.out_features) if extras.sample is None else extras.sample[position],
            extras.evidence[extras.evidence[:, 0] == position, 1:],
        )
        for row, (position, length) in enumerate(zip(positions, batch.lengths.tolist(), strict=True))
    ]
    return Encoded(model, batch, documents, extras.word_scores, token_cap, gradients)
