"""The encoders. Each maps (patients, hours, variables) to (patients, hours, dimensions)."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

_SHUT = -2.0  # a gate's bias at which it passes about a tenth


class Cell(nn.Module, ABC):
    def __init__(self, variables: int, dimensions: int) -> None:
        super().__init__()

    @abstractmethod
    def start_near(self, weight: Tensor, rows: Tensor) -> None:
        """Set the dimensions in the mask `rows` close to tanh(weight · x), with little memory."""


class MinimalRNN(Cell):
    """z = tanh(W x + b);  u = σ(U_h h + U_z z + b_u);  h ← u ⊙ h + (1 − u) ⊙ z"""

    def __init__(self, variables: int, dimensions: int) -> None:
        super().__init__(variables, dimensions)
        self.candidate = nn.Linear(variables, dimensions)
        self.gate_from_candidate = nn.Linear(dimensions, dimensions)
        self.gate_from_state = nn.Linear(dimensions, dimensions, bias=False)

    def forward(self, inputs: Tensor) -> Tensor:
        candidates = self.candidate(inputs.transpose(0, 1)).tanh()
        recurrent = self.gate_from_state.weight.T
        states = [torch.zeros_like(candidates[0])]
        for z, drive in zip(candidates.unbind(), self.gate_from_candidate(candidates).unbind(), strict=True):
            states.append(torch.lerp(z, states[-1], torch.addmm(drive, states[-1], recurrent).sigmoid_()))
        return torch.stack(states[1:], dim=1)

    def start_near(self, weight: Tensor, rows: Tensor) -> None:
        self.candidate.weight[rows] = weight
        self.candidate.bias.zero_()
        self.gate_from_candidate.bias.fill_(_SHUT)


class _BuiltIn(Cell):
    kind: type[nn.GRU | nn.LSTM]
    biases: tuple[float, ...]
    """Each gate's bias for little memory, in PyTorch's order. The third gate is the candidate in both kinds."""

    def __init__(self, variables: int, dimensions: int) -> None:
        super().__init__(variables, dimensions)
        self.layer = self.kind(variables, dimensions, batch_first=True)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.layer(inputs)[0]

    def start_near(self, weight: Tensor, rows: Tensor) -> None:
        for parameter in self.layer.parameters():
            parameter.view(len(self.biases), len(rows), -1)[:, rows] = 0
        self.layer.get_parameter("weight_ih_l0").chunk(len(self.biases))[2][rows] = weight
        self.layer.get_parameter("bias_ih_l0").copy_(torch.tensor(self.biases).repeat_interleave(len(rows)))


class GRU(_BuiltIn):
    kind, biases = nn.GRU, (0, _SHUT, 0)


class LSTM(_BuiltIn):
    kind, biases = nn.LSTM, (-_SHUT, _SHUT, 0, -_SHUT)
