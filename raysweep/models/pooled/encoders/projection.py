"""A linear projection of each word, blind to its context."""

import torch
from torch import Tensor, nn

from raysweep.models.pooled.encoders.base import Embedded, Encoder, States, look_up


class Projection(Encoder):
    reach: int | None = 0

    def __init__(self, embedding_size: int, hidden_size: int) -> None:
        super().__init__(embedding_size, hidden_size)
        self.linear = nn.Linear(embedding_size, hidden_size)

    def forward(self, embedded: Embedded) -> States:
        if embedded.scale is None:
            return States(self.linear(embedded.vectors).relu_(), embedded.index)
        unscaled = look_up(nn.functional.linear(embedded.vectors, self.linear.weight), embedded.index)
        return States(torch.addcmul(self.linear.bias, unscaled, embedded.scale[..., None]).relu_())

    def pool(self, states: States, mask: Tensor) -> Tensor:
        shares = mask.to(states.rows.dtype) / mask.sum(1, keepdim=True)
        if states.index is None:
            return (shares[:, None] @ states.rows)[:, 0]
        return shares.new_zeros(len(mask), len(states.rows)).scatter_add(1, states.index, shares) @ states.rows
