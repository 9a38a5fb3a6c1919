"""RETAIN (Choi et al., 2016). Two GRUs read the hours backwards: one for α, over hours, and one for β."""

from torch import Tensor, nn

from raysweep.models.hourly.encoders.recurrence import run_together


class Retain(nn.Module):
    def __init__(self, features: int, size: int, hours: int) -> None:
        super().__init__()
        self.embedding = nn.Linear(features, size, bias=False)
        self.for_alpha, self.for_beta, self.beta = nn.GRU(size, size), nn.GRU(size, size), nn.Linear(size, size)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        embedded, beta, keys = self._parts(inputs)
        return beta * embedded, keys

    def coefficients(self, inputs: Tensor, head: Tensor) -> Tensor:
        """(examples, hours, labels, features): what multiplies each input in its hour's logit, for a head's weights."""
        return (self._parts(inputs)[1][:, :, None] * head) @ self.embedding.weight

    def _parts(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        backwards = self.embedding(inputs.transpose(0, 1).flip(0))
        keys, for_beta = run_together([self.for_alpha, self.for_beta], backwards)
        embedded, beta, keys = (part.flip(0).transpose(0, 1) for part in (backwards, self.beta(for_beta).tanh(), keys))
        return embedded, beta, keys
