"""The attention types, by their names in a space. Each gives every token a score, and a softmax follows."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from raysweep.notes.corpus import Batch
from raysweep.notes.encoders.base import States


class Attention(nn.Module, ABC):
    learned = True

    def __init__(self, *, hidden_size: int, attention_size: int, vocabulary_size: int) -> None:
        super().__init__()

    @abstractmethod
    def scores(self, states: States, batch: Batch) -> Tensor:
        """(documents, tokens). Values at padding are ignored."""


class Additive(Attention):
    """vᵀ tanh(W h + b)"""

    def __init__(self, *, hidden_size: int, attention_size: int, vocabulary_size: int) -> None:
        super().__init__(hidden_size=hidden_size, attention_size=attention_size, vocabulary_size=vocabulary_size)
        self.inner = nn.Linear(hidden_size, attention_size)
        self.query = nn.Linear(attention_size, 1, bias=False)

    def scores(self, states: States, batch: Batch) -> Tensor:
        return states.map(lambda rows: self.query(self.inner(rows).tanh())).dense()[..., 0]


class Dot(Attention):
    """vᵀh / √hidden"""

    def __init__(self, *, hidden_size: int, attention_size: int, vocabulary_size: int) -> None:
        super().__init__(hidden_size=hidden_size, attention_size=attention_size, vocabulary_size=vocabulary_size)
        self.query = nn.Linear(hidden_size, 1, bias=False)

    def scores(self, states: States, batch: Batch) -> Tensor:
        return states.map(self.query).dense()[..., 0] / math.sqrt(self.query.in_features)


class LogOdds(Attention):
    """The regression's abs(β) for the word."""

    learned = False
    word_scores: Tensor

    def __init__(self, *, hidden_size: int, attention_size: int, vocabulary_size: int) -> None:
        super().__init__(hidden_size=hidden_size, attention_size=attention_size, vocabulary_size=vocabulary_size)
        self.register_buffer("word_scores", torch.zeros(vocabulary_size))

    def scores(self, states: States, batch: Batch) -> Tensor:
        return log_odds_scores(self.word_scores, batch.ids)


class Uniform(Attention):
    learned = False

    def scores(self, states: States, batch: Batch) -> Tensor:
        return states.rows.new_zeros(batch.ids.shape)


def log_odds_scores(word_scores: Tensor, ids: Tensor) -> Tensor:
    """Look up each token's score. Words outside the regression score −∞; a document of only those scores level."""
    scores = word_scores[ids]
    return scores.masked_fill(scores.isneginf().all(dim=-1, keepdim=True), 0.0)


ATTENTION: dict[str, type[Attention] | None] = {
    "additive": Additive,
    "dot": Dot,
    "logodds": LogOdds,
    "uniform": Uniform,
    "none": None,
}
