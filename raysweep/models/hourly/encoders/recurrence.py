"""Several GRUs over the same hours, stepped together.

A small GRU's time on a CPU goes in starting operations, and most of that in autograd's. Here each step takes six
forwards and three backwards, for all of the GRUs at once.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


def run_together(grus: Sequence[nn.GRU], inputs: Tensor) -> Sequence[Tensor]:
    """What each one-layer GRU gives for (hours, examples, features)."""
    if inputs.is_cuda:  # cuDNN has its own fused steps
        return [gru(inputs)[0] for gru in grus]
    stacked = [
        torch.stack([gru.get_parameter(f"{name}_l0") for gru in grus])
        for name in ("weight_ih", "bias_ih", "weight_hh", "bias_hh")
    ]
    gates = nn.functional.linear(inputs, stacked[0].flatten(0, 1), stacked[1].flatten())
    return _Steps.apply(gates.unflatten(2, (len(grus), -1)).transpose(1, 2), *stacked[2:]).unbind(1)


class _Steps(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, gates: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """`gates` is (hours, GRUs, examples, 3 × size): the inputs' part of the reset, update and new gates."""
        size, transposed = weight.shape[2], weight.transpose(1, 2).contiguous()
        states = gates.new_zeros(len(gates) + 1, *gates.shape[1:3], size)
        # The new gate's two parts stay apart, as the reset gate scales the state's alone.
        sums, new = gates.contiguous().clone(), gates[..., 2 * size :].contiguous().clone()
        sums[..., 2 * size :] = 0
        sums += bias[:, None]
        reset, update, recalled = sums.split(size, dim=3)
        steps = zip(sums, sums[..., : 2 * size], reset, update, recalled, new, states, states[1:], strict=False)
        for its_sums, both, its_reset, its_update, its_recalled, its_new, before, after in steps:
            its_sums.baddbmm_(before, transposed)
            both.sigmoid_()
            torch.lerp(its_new.addcmul_(its_reset, its_recalled).tanh_(), before, its_update, out=after)
        context.save_for_backward(weight, states, sums, new)
        return states[1:].clone()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None]:
        weight, states, sums, new = context.saved_tensors
        reset, update, recalled = sums.split(size := weight.shape[2], dim=3)
        # Each gate's gradient is the state's, times a slope that can be worked out for all hours at once.
        slopes, kept = sums.new_empty(*sums.shape[:3], 3, size), 1 - update
        of_new = torch.ops.aten.tanh_backward(kept, new)
        torch.mul(of_new, reset, out=slopes[..., 2, :])
        torch.mul(slopes[..., 2, :] * recalled, 1 - reset, out=slopes[..., 0, :])
        torch.mul((states[:-1] - new).mul_(update), kept, out=slopes[..., 1, :])
        totals, flat = gradients[0].contiguous().clone(), slopes.flatten(3)
        for hour in reversed(range(len(sums))):
            slopes[hour].mul_(totals[hour, :, :, None])
            if hour:
                totals[hour - 1].addcmul_(totals[hour], update[hour]).baddbmm_(flat[hour], weight)
        of_weight = of_bias = None
        if context.needs_input_grad[1]:
            of_weight, of_bias = torch.einsum("tgbo,tgbi->goi", flat, states[:-1]), flat.sum(dim=(0, 2))
        torch.mul(of_new, totals, out=slopes[..., 2, :])
        return flat, of_weight, of_bias
