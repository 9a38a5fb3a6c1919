"""A GRU that reads the hours in order."""

from torch import Tensor, nn

from raysweep.models.hourly.encoders.recurrence import states_of


class Gru(nn.Module):
    def __init__(self, features: int, size: int, hours: int) -> None:
        super().__init__()
        self.gru = nn.GRU(features, size)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        states = states_of(self.gru, inputs.transpose(0, 1)).transpose(0, 1)
        return states, states
