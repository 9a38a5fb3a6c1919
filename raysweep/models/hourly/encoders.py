"""The encoders of hours: a GRU, RETAIN (Choi et al., 2016) and a small transformer.

A small GRU's time on a CPU goes less in arithmetic than in starting operations, most of them autograd's. Here a step
takes six forwards and three backwards, and whatever does not need the last hour's state is done for all hours at once.
"""

from typing import Any

import torch
from torch import Tensor, nn

_LAYERS, _HEADS = 2, 4


def states_of(gru: nn.GRU, inputs: Tensor) -> Tensor:
    """What a one-layer GRU gives for (hours, examples, features)."""
    if inputs.is_cuda:  # cuDNN has its own fused steps
        return gru(inputs)[0]
    return _Steps.apply(inputs.contiguous(), *gru.parameters())


class _Steps(torch.autograd.Function):
    """torch keeps the reset, update and new gates' weights one above another, in that order."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, *parameters: Tensor) -> Tensor:
        of_inputs, of_state, input_bias, state_bias = parameters
        size = of_state.shape[1]
        two, third = slice(2 * size), slice(2 * size, None)
        gates = nn.functional.linear(inputs, of_inputs[two], input_bias[two] + state_bias[two])
        new = nn.functional.linear(inputs, of_inputs[third], input_bias[third])
        recalled, states = state_bias[third].expand_as(new).clone(), new.new_zeros(len(new) + 1, *new.shape[1:])
        to_gates, to_new = of_state[two].T.contiguous(), of_state[third].T.contiguous()
        steps = zip(gates, *gates.split(size, dim=2), recalled, new, states, states[1:], strict=False)
        for both, reset, update, its_recalled, its_new, before, after in steps:
            both.addmm_(before, to_gates).sigmoid_()
            its_new.addcmul_(reset, its_recalled.addmm_(before, to_new)).tanh_()
            torch.lerp(its_new, before, update, out=after)
        context.save_for_backward(inputs, of_inputs, of_state, states, gates, recalled, new)
        return states[1:]

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        inputs, of_inputs, of_state, states, gates, recalled, new = context.saved_tensors
        reset, update = gates.split(size := new.shape[2], dim=2)
        # Each sum's gradient is the state's times a slope. The inputs feed the first three, and the state the last.
        slopes = new.new_empty(*new.shape[:2], 4, size)
        of_new, of_reset, of_update, of_recalled = slopes.unbind(2)
        torch.ops.aten.tanh_backward(1 - update, new, grad_input=of_new)
        torch.ops.aten.sigmoid_backward(of_new * recalled, reset, grad_input=of_reset)
        torch.ops.aten.sigmoid_backward(states[:-1] - new, update, grad_input=of_update)
        torch.mul(of_new, reset, out=of_recalled)
        totals = gradients[0].clone(memory_format=torch.contiguous_format)
        from_inputs, from_state = slopes.flatten(2)[..., : 3 * size], slopes.flatten(2)[..., size:]
        steps = zip(slopes, from_state, update, totals, totals[:, :, None], (None, *totals), strict=False)
        for its_slopes, its_from_state, its_update, total, spread, earlier in reversed(list(steps)):
            its_slopes.mul_(spread)
            if earlier is not None:
                earlier.addcmul_(total, its_update).addmm_(its_from_state, of_state)
        from_inputs, from_state = from_inputs.flatten(0, 1), from_state.flatten(0, 1)
        of_all = (from_inputs @ of_inputs.roll(size, 0)).view_as(inputs) if context.needs_input_grad[0] else None
        if not context.needs_input_grad[1]:
            return of_all, None, None, None, None
        sums = slopes.flatten(0, 1).sum(dim=0).flatten()
        weights = (from_inputs.T @ inputs.flatten(0, 1)).roll(-size, 0), from_state.T @ states[:-1].flatten(0, 1)
        return of_all, *weights, sums[: 3 * size].roll(-size), sums[size:]


class Gru(nn.Module):
    def __init__(self, features: int, size: int, hours: int) -> None:
        super().__init__()
        self.gru = nn.GRU(features, size)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        states = states_of(self.gru, inputs.transpose(0, 1)).transpose(0, 1)
        return states, states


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
