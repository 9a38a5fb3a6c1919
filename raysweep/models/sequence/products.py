"""Products with a model's fixed weights, which are nearly all the work of auditing a transformer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


def product(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    """As `nn.Linear`, with no gradient for the weights."""
    if weight.is_cpu and weight.dtype == torch.float32 and prefers_onednn():
        return lambda inputs: _OneDnn.apply(inputs, weight, bias)
    return partial(nn.functional.linear, weight=weight, bias=bias)


def prefers_onednn() -> bool:
    """torch's default, MKL, leaves AVX-512 unused on AMD's processors. Without AVX-512, MKL is a little faster."""
    mkldnn: Any = torch.backends.mkldnn
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and mkldnn.is_available() and mkldnn.enabled


class _OneDnn(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.weight = weight
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return torch.ops.mkldnn._linear_pointwise(gradients[0], context.weight.T, None, "none", [], ""), None, None
