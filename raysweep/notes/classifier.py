"""Embedding, encoder, attention and a linear head."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from raysweep.notes.attention import ATTENTION, LogOdds
from raysweep.notes.corpus import PADDING, Batch
from raysweep.notes.encoders import ENCODERS
from raysweep.notes.encoders.base import Embedded, States


@dataclass(frozen=True, kw_only=True)
class Architecture:
    encoder: str
    attention: str
    vocabulary_size: int
    labels: int
    embedding_size: int = 300
    hidden_size: int = 256
    attention_size: int = 128


class Classifier(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.embedding = nn.Embedding(architecture.vocabulary_size, architecture.embedding_size, padding_idx=PADDING)
        self.encoder = ENCODERS[architecture.encoder](architecture.embedding_size, architecture.hidden_size)
        self.head = nn.Linear(architecture.hidden_size, architecture.labels)
        # Built last, so that one seed starts every attention type from the same other weights.
        kind = ATTENTION[architecture.attention]
        self.attention = (
            None
            if kind is None
            else kind(
                hidden_size=architecture.hidden_size,
                attention_size=architecture.attention_size,
                vocabulary_size=architecture.vocabulary_size,
            )
        )

    @property
    def device(self) -> torch.device:
        return self.head.weight.device

    @torch.no_grad()
    def start_from(self, *, vectors: np.ndarray | None = None, word_scores: np.ndarray | None = None) -> None:
        """Take pretrained `vectors`, whose NaN rows keep their random start, and the regression's `word_scores`."""
        if vectors is not None:
            pretrained = torch.tensor(vectors, device=self.device)
            self.embedding.weight.copy_(torch.where(pretrained.isnan(), self.embedding.weight, pretrained))
        if isinstance(self.attention, LogOdds):
            self.attention.word_scores.copy_(torch.tensor(word_scores))

    def encode(self, batch: Batch, scale: Tensor | None = None) -> States:
        """`scale`, of shape (documents, tokens), multiplies each token's embedding."""
        words, index = batch.ids.unique(return_inverse=True)
        return self.encoder(Embedded(self.embedding(words), index, batch.mask, scale))

    def attention_scores(self, states: States, batch: Batch) -> Tensor:
        """(documents, tokens), −∞ at padding."""
        if self.attention is None:
            raise ValueError("This classifier has no attention.")
        return self.attention.scores(states, batch).masked_fill(~batch.mask, -torch.inf)

    def attend(self, states: States, batch: Batch) -> Tensor:
        """(documents, tokens), zero at padding."""
        return self.attention_scores(states, batch).softmax(dim=1)

    def logits_under(self, attention: Tensor, states: States) -> Tensor:
        """(documents, labels). The head is linear, so it can go first and only `labels` numbers a token are pooled."""
        return (attention[:, None] @ states.map(self.head).dense())[:, 0]

    def forward(self, batch: Batch) -> Tensor:
        """(documents, labels) logits."""
        states = self.encode(batch)
        if self.attention is None:
            return self.head(self.encoder.pool(states, batch.mask))
        return self.logits_under(self.attend(states, batch), states)
