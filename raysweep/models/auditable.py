"""What the audits need of a model, whether it was trained here or by the user."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from raysweep.models.pooled.encoders.base import States
from raysweep.units.corpus import Batch


class Auditable(nn.Module, ABC):
    labels: int

    @property
    @abstractmethod
    def per_label(self) -> bool:
        """Whether each label has its own attention, which is then (documents, labels, tokens)."""

    @property
    def reach(self) -> int | None:
        """How many tokens to either side a state depends on; None if there is no known limit."""
        return None

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def dtype(self) -> torch.dtype:
        return next(self.parameters()).dtype

    @abstractmethod
    def encode(self, batch: Batch, scale: Tensor | None = None) -> States:
        """`scale`, of shape (documents, tokens), multiplies each token's embedding."""

    @abstractmethod
    def attend(self, states: States, batch: Batch) -> Tensor:
        """(documents, tokens), zero at padding."""

    @abstractmethod
    def logits_under(self, attention: Tensor, states: States) -> Tensor:
        """(documents, labels)"""

    @abstractmethod
    def token_logits(self, states: States, attention: Tensor) -> Tensor | None:
        """(documents, tokens, labels), whose mean under any attention is the logit; None if the head has no such."""

    @abstractmethod
    def document_logits(self, states: Tensor, attentions: Tensor) -> Tensor:
        """(attentions, labels), from one document's (tokens, hidden) states and by the model's own arithmetic."""

    @abstractmethod
    def for_label(self, label: int) -> "Auditable":
        """One label of a model with attention per label, as a model of its own. They share their encoder."""

    def forward(self, batch: Batch) -> Tensor:
        """(documents, labels) logits."""
        states = self.encode(batch)
        return self.logits_under(self.attend(states, batch), states)
