"""Two layers of self-attention between hours, with a learnt vector for each hour's place."""

import torch
from torch import Tensor, nn

_LAYERS, _HEADS = 2, 4


class SmallTransformer(nn.Module):
    def __init__(self, features: int, size: int, hours: int) -> None:
        super().__init__()
        self.embedding, self.places = nn.Linear(features, size), nn.Parameter(0.02 * torch.randn(hours, size))
        # No dropout, so that a trial resumes exactly.
        layers = (
            nn.TransformerEncoderLayer(size, _HEADS, 2 * size, 0, batch_first=True, norm_first=True)
            for _ in range(_LAYERS)
        )
        self.layers = nn.Sequential(*layers, nn.LayerNorm(size))

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        states = self.layers(self.embedding(inputs) + self.places)
        return states, states
