"""Encoder, decoder and observer, and their joint loss.

Axes: n rows (hours), k outputs (dimensions), m inputs (variables).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from raysweep.arrays.stays import Stays
from raysweep.temporal import CELLS

PRIOR_FLOOR = 1e-3
_TINY = 1e-12
_SHUT = -2.0  # a gate's bias at which it passes about a tenth


class Observer(nn.Module):
    """α = softmax(Ψ(x));  P[j, f] = W[j, f] α[f];  ŷ = P x + bias"""

    active: Tensor

    def __init__(self, *, variables: int, dimensions: int, size: int, q: str = "share") -> None:
        super().__init__()
        self.q = q
        self.scorer = nn.Sequential(nn.Linear(variables, size), nn.Tanh(), nn.Linear(size, variables))
        self.linear = nn.Linear(variables, dimensions)
        # An empty variable is always 0, so weight on it would please a prior and explain nothing.
        self.register_buffer("active", torch.ones(variables, dtype=torch.bool))

    @property
    def weight(self) -> Tensor:
        """W, (k, m). Scaled by m, since α sums to 1."""
        return self.linear.weight * len(self.active)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The (n, k) estimate of the outputs, and the (n, m) attention α."""
        attention = self.scorer(inputs).masked_fill(~self.active, -torch.inf).softmax(dim=-1)
        return nn.functional.linear(attention * inputs, self.weight, self.linear.bias), attention

    def distributions(self, attention: Tensor) -> Tensor:
        """Q, (n, k, m): how each output's explanation is spread over the inputs."""
        magnitude = self.weight.abs() * attention[:, None]
        if self.q == "softmax":
            return magnitude.masked_fill(~self.active, -torch.inf).softmax(dim=-1)
        return magnitude / magnitude.sum(dim=-1, keepdim=True).clamp(min=_TINY)

    def complexity(self, attention: Tensor, log_prior: Tensor | None) -> Tensor:
        """In nats, the mean over rows and outputs of Q's entropy, or of its cross-entropy with a (k, m) prior."""
        if self.q == "softmax":
            q = self.distributions(attention)
            return -(q * (_log(q) if log_prior is None else log_prior)).sum(dim=-1).mean()
        # Q[j, f] = abs(W[j, f]) α[f] / Z[j], so each sum over f is a matrix product and Q is never formed.
        magnitude = self.weight.abs()
        total = (attention @ magnitude.T).clamp(min=_TINY)
        if log_prior is not None:
            return -(attention @ (magnitude * log_prior).T / total).mean()
        weighted_logs = attention @ (magnitude * _log(magnitude)).T + (attention * _log(attention)) @ magnitude.T
        return (total.log() - weighted_logs / total).mean()


def unexplained(outputs: Tensor, estimate: Tensor) -> Tensor:
    """The observer's squared error as a share of each output's variance, so that shrinking them gains nothing."""
    return ((outputs - estimate).square().mean(dim=0) / (outputs.var(dim=0, correction=0) + 1e-6)).mean()


def log_prior(membership: np.ndarray, active: np.ndarray) -> Tensor:
    """log β, from a (k, m) array of weights: spread over each group's active members, with a floor for the rest."""
    weights = membership * active
    beta = weights / np.maximum(weights.sum(axis=1, keepdims=True), _TINY) + PRIOR_FLOOR
    return torch.tensor(np.log(beta / (beta * active).sum(axis=1, keepdims=True)), dtype=torch.float32)


def _log(values: Tensor) -> Tensor:
    return values.clamp(min=_TINY).log()


class MinimalRNN(nn.Module):
    """z = tanh(W x + b);  u = σ(U_h h + U_z z + b_u);  h ← u ⊙ h + (1 − u) ⊙ z"""

    def __init__(self, variables: int, dimensions: int) -> None:
        super().__init__()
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
        """Set the dimensions in the mask `rows` close to tanh(weight · x), with little memory. Every cell can."""
        self.candidate.weight[rows] = weight
        self.candidate.bias.zero_()
        self.gate_from_candidate.bias.fill_(_SHUT)


class _BuiltIn(nn.Module):
    kind: type[nn.GRU | nn.LSTM]
    biases: tuple[float, ...]
    """Each gate's bias for little memory, in PyTorch's order. The third gate is the candidate in both kinds."""

    def __init__(self, variables: int, dimensions: int) -> None:
        super().__init__()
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


@dataclass(frozen=True, kw_only=True)
class Design:
    variables: int
    dimensions: int
    cell: str = "minimal"
    window: int = 5
    decoder_size: int = 64
    observer_size: int = 64
    q: str = "share"
    loss: str = "corrected"


class Terms(NamedTuple):
    reconstruction: Tensor
    fit: Tensor
    complexity: Tensor


class Autoencoder(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        sizes = {"variables": design.variables, "dimensions": design.dimensions}
        self.encoder = globals()[CELLS[design.cell]](design.variables, design.dimensions)
        self.decoder = Decoder(**sizes, size=design.decoder_size, window=design.window)
        self.observer = Observer(**sizes, size=design.observer_size, q=design.q)

    def terms(self, inputs: Tensor, mask: Tensor, log_prior: Tensor | None) -> Terms:
        """`inputs` is (patients, hours, variables), padded after each stay; `mask` is False at padding."""
        embeddings = self.encoder(inputs)
        real = mask.flatten().nonzero()[:, 0]  # once, as a GPU must be waited for
        rebuilt, inputs, embeddings = (
            values.flatten(0, 1).index_select(0, real) for values in (self.decoder(embeddings), inputs, embeddings)
        )
        estimate, attention = self.observer(inputs)
        squared = (rebuilt - inputs).square() * self.observer.active
        complexity = self.observer.complexity(attention, log_prior)
        if self.design.loss == "literal":
            # Equations 11 and 12 as printed, with σ = 1: the fit is summed over a patient's hours and dimensions.
            fit = (embeddings - estimate).square().sum() / (2 * len(mask))
            return Terms(squared.sum() / embeddings.numel(), fit, complexity)
        reconstruction = squared.sum() / (len(inputs) * self.observer.active.sum())
        return Terms(reconstruction, unexplained(embeddings, estimate), complexity)

    def loss(self, terms: Terms, strength: float) -> Tensor:
        """`strength` is λ."""
        if self.design.loss == "literal":
            return terms.reconstruction + strength * (terms.fit + terms.complexity)
        return terms.reconstruction + terms.fit + strength * terms.complexity


def padded(stays: Stays, device: torch.device | str = "cpu") -> tuple[Tensor, Tensor]:
    """(patients, hours, variables), and the (patients, hours) mask that is False at padding."""
    mask = np.arange(stays.lengths.max()) < stays.lengths[:, None]
    values = np.zeros((*mask.shape, stays.values.shape[1]), dtype=np.float32)
    values[mask] = stays.values
    return torch.from_numpy(values).to(device), torch.from_numpy(mask).to(device)
