"""The attention types. Each gives every token a score, and a softmax follows."""

import math
from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn

from raysweep.models.batch import Batch
from raysweep.models.pooled import ATTENTION, Architecture
from raysweep.models.pooled.encoders.base import States


class Attention(nn.Module, ABC):
    reads_states = True

    def __init__(self, sizes: Architecture) -> None:
        super().__init__()

    @abstractmethod
    def scores(self, states: States, batch: Batch) -> Tensor:
        """(documents, tokens). Values at padding are ignored."""


class Additive(Attention):
    """vᵀ tanh(W h + b)"""

    def __init__(self, sizes: Architecture, queries: int = 1) -> None:
        super().__init__(sizes)
        self.inner = nn.Linear(sizes.hidden_size, sizes.attention_size)
        self.query = nn.Linear(sizes.attention_size, queries, bias=False)

    def scores(self, states: States, batch: Batch) -> Tensor:
        return self._by_query(states)[:, 0]

    def _by_query(self, states: States) -> Tensor:
        return states.map(lambda rows: self.query(self.inner(rows).tanh())).dense().transpose(1, 2)


class Labelwise(Additive):
    """Additive attention with one v a label, so its scores are (documents, labels, tokens)."""

    def __init__(self, sizes: Architecture) -> None:
        super().__init__(sizes, queries=sizes.labels)

    def scores(self, states: States, batch: Batch) -> Tensor:
        return self._by_query(states)


class Dot(Attention):
    """vᵀh / √hidden"""

    def __init__(self, sizes: Architecture) -> None:
        super().__init__(sizes)
        self.query = nn.Linear(sizes.hidden_size, 1, bias=False)

    def scores(self, states: States, batch: Batch) -> Tensor:
        return states.map(self.query).dense()[..., 0] / math.sqrt(self.query.in_features)


class LogOdds(Attention):
    """The regression's abs(β) for the word."""

    reads_states = False
    word_scores: Tensor

    def __init__(self, sizes: Architecture) -> None:
        super().__init__(sizes)
        self.register_buffer("word_scores", torch.zeros(sizes.vocabulary_size))

    def scores(self, states: States, batch: Batch) -> Tensor:
        return _level_if_none(self.word_scores[batch.ids].masked_fill(~batch.mask, -torch.inf))


class Uniform(Attention):
    reads_states = False

    def scores(self, states: States, batch: Batch) -> Tensor:
        return states.rows.new_zeros(batch.ids.shape)


def attention_for(architecture: Architecture) -> Attention | None:
    name = ATTENTION[architecture.attention].class_name
    return globals()[name](architecture) if name else None


def log_odds_attention(scores: np.ndarray) -> np.ndarray:
    """What `LogOdds` gives one document, from its words' scores."""
    return _level_if_none(torch.tensor(scores)).softmax(dim=0).numpy()


def _level_if_none(scores: Tensor) -> Tensor:
    """Words outside the regression score −∞; a document of only those scores level."""
    return scores.masked_fill(scores.isneginf().all(dim=-1, keepdim=True), 0.0)
