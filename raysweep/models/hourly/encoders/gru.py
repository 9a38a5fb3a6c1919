"""A GRU that reads the hours in order."""

from torch import Tensor, nn

from raysweep.models.hourly.encoders.recurrence import run_together


class Gru(nn.Module):
    def __init__(self, features: int, size: int, hours: int) -> None:
        super().__init__()
        self.gru = nn.GRU(features, size)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        states = run_together([self.gru], inputs.transpose(0, 1))[0].transpose(0, 1)
        return states, states
