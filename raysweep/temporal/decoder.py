"""Rebuilds each hour from its embedding and from attention over the few before it. It never sees the inputs."""

import math

import torch
from torch import Tensor, nn


class Decoder(nn.Module):
    def __init__(self, *, dimensions: int, variables: int, size: int, window: int) -> None:
        super().__init__()
        self.window = window
        self.query = nn.Linear(dimensions, dimensions)
        self.lag_bias = nn.Parameter(torch.zeros(window + 1))
        # An LSTM, because PyTorch has a fused CPU kernel for it and none for a GRU.
        self.recurrence = nn.LSTM(2 * dimensions, size, batch_first=True)
        self.output = nn.Linear(size + dimensions, variables)

    def context(self, embeddings: Tensor) -> Tensor:
        """(patients, hours, dimensions): hour i's weighted mean of hours i − window to i."""
        _, hours, dimensions = embeddings.shape
        recent = nn.functional.pad(embeddings, (0, 0, self.window, 0))
        lagged = [recent[:, lag : lag + hours] for lag in range(self.window + 1)]
        query = self.query(embeddings) / math.sqrt(dimensions)
        scores = torch.stack([(query * keys).sum(dim=-1) for keys in lagged]) + self.lag_bias[:, None, None]
        lag, hour = (torch.arange(n, device=embeddings.device) for n in (self.window + 1, hours))
        before_admission = lag[:, None, None] + hour < self.window
        weights = scores.masked_fill(before_admission, -torch.inf).softmax(dim=0)
        return (weights[..., None] * torch.stack(lagged)).sum(dim=0)

    def forward(self, embeddings: Tensor) -> Tensor:
        states, _ = self.recurrence(torch.cat([embeddings, self.context(embeddings)], dim=-1))
        return self.output(torch.cat([states, embeddings], dim=-1))
