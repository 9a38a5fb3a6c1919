"""Less rounding in bfloat16, which could otherwise move an answer as far as deleting a sentence does."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn


def with_wide_sums(model: Any, answer_ids: Sequence[int]) -> None:
    """The sum over layers and the answers' logits stay in float32. The products, which take the time, do not."""
    from transformers.modeling_layers import GradientCheckpointingLayer

    for module in model.modules():
        if isinstance(module, GradientCheckpointingLayer):
            module.register_forward_pre_hook(_widened)
        elif hasattr(module, "weight") and not isinstance(module, nn.Embedding):
            module.register_forward_pre_hook(_as_its_weight)
    model.get_output_embeddings().register_forward_hook(partial(_with_exact, list(answer_ids)))


def _widened(_: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return inputs[0].float(), *inputs[1:]


def _as_its_weight(module: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return inputs[0].to(module.weight.dtype), *inputs[1:]


def _with_exact(ids: list[int], head: Any, inputs: tuple[Tensor], logits: Tensor) -> Tensor:
    logits = logits.float().clone()
    logits[..., ids] = inputs[0].float() @ head.weight[ids].float().T
    return logits
