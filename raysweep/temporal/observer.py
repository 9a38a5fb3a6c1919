"""The observer, which explains outputs as a locally linear function of inputs, and the length of its description.

Axes: n rows (hours), k outputs (dimensions), m inputs (variables).
"""

import numpy as np
import torch
from torch import Tensor, nn

PRIOR_FLOOR = 1e-3
_TINY = 1e-12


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
