"""Convolutions of widths 1, 3, 5 and 7, with each tap applied once per distinct word."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from raysweep.models.devices import upload
from raysweep.models.pooled.encoders.base import Embedded, Encoder, States

_WIDTHS = (1, 3, 5, 7)


class CNN(Encoder):
    reach = max(_WIDTHS) // 2

    def __init__(self, embedding_size: int, hidden_size: int) -> None:
        super().__init__(embedding_size, hidden_size)
        self.filters = hidden_size // len(_WIDTHS)
        self.convolutions: Any = nn.ModuleList(
            nn.Conv1d(embedding_size, self.filters, width, padding="same") for width in _WIDTHS
        )

    def forward(self, embedded: Embedded) -> States:
        mask, device = embedded.mask, embedded.mask.device
        blank = len(embedded.vectors)  # a row of zeros, for padding and for what lies past either end
        weight = torch.cat([layer.weight.permute(2, 0, 1) for layer in self.convolutions]).flatten(0, 1)
        taps = nn.functional.linear(nn.functional.pad(embedded.vectors, (0, 0, 0, 1)), weight).view(-1, self.filters)
        index = embedded.index.masked_fill(~mask, blank)
        members = _windows(index, blank) * sum(_WIDTHS) + torch.arange(sum(_WIDTHS), device=device)
        first_taps = upload(np.cumsum([0, *_WIDTHS[:-1]]), device)
        starts = (torch.arange(mask.numel(), device=device)[:, None] * sum(_WIDTHS) + first_taps).flatten()
        scale = None if embedded.scale is None else _windows(embedded.scale, 0).flatten()
        sums = nn.functional.embedding_bag(members.flatten(), taps, starts, mode="sum", per_sample_weights=scale)
        return States((sums.view(*mask.shape, -1) + torch.cat([layer.bias for layer in self.convolutions])).relu_())

    def pool(self, states: States, mask: Tensor) -> Tensor:
        return states.dense().masked_fill(~mask[..., None], -torch.inf).max(dim=1).values


def _windows(values: Tensor, beyond: int) -> Tensor:
    """(documents, tokens, taps): what each tap of each width sees around each token."""
    padded = [nn.functional.pad(values, (width // 2, width // 2), value=beyond) for width in _WIDTHS]
    return torch.cat([row.unfold(1, width, 1) for row, width in zip(padded, _WIDTHS, strict=True)], dim=-1)
