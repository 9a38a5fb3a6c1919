"""RETAIN (Choi et al., 2016). Two GRUs read the hours backwards: one for α, over hours, and one for β."""

from torch import Tensor, nn

from raysweep.models.hourly.encoders.recurrence import states_of


class Retain(nn.Module):
    def __init__(self, features: int, size: int, hours: int) -> None:
        super().__init__()
        self.embedding = nn.Linear(features, size, bias=False)
        self.for_alpha, self.for_beta, self.beta = nn.GRU(size, size), nn.GRU(size, size), nn.Linear(size, size)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        embedded, beta, keys = self._backwards(inputs)
        return _in_order(beta * embedded), _in_order(keys)

    def coefficients(self, inputs: Tensor, head: Tensor) -> Tensor:
        """(examples, hours, labels, features): what multiplies each input in its hour's logit, for a head's weights."""
        return (_in_order(self._backwards(inputs)[1])[:, :, None] * head) @ self.embedding.weight

    def _backwards(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each is (hours from the last, examples, size)."""
        embedded = self.embedding(inputs.transpose(0, 1).flip(0).contiguous())
        return embedded, self.beta(states_of(self.for_beta, embedded)).tanh(), states_of(self.for_alpha, embedded)


def _in_order(backwards: Tensor) -> Tensor:
    return backwards.flip(0).transpose(0, 1)
