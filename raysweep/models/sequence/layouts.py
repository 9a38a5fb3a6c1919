"""Where each known architecture keeps its layers. One that is listed here gets `lrp` and `matters`, and runs faster."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from raysweep.models.sequence.products import product

Function = Callable[[Tensor], Tensor]


@dataclass(frozen=True, kw_only=True)
class Layer:
    query: Function
    key: Function
    value: Function
    merge: Function
    attention_norm: nn.LayerNorm
    widen: Function
    activation: Function
    narrow: Function
    output_norm: nn.LayerNorm
    scale: float | None = None
    """Of the attention's logits. By default, one over the root of a head's size."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    placed: Function
    """What is added to a piece's embedding, from its position."""
    positions: Callable[[np.ndarray], np.ndarray] = lambda ids: np.arange(len(ids))
    norm: nn.LayerNorm
    """An encoder's comes before the layers, and a decoder's after them."""
    layers: list[Layer]
    is_decoder: bool = False
    """It attends backwards only, and normalises before each block."""
    pooler: tuple[Function, Function] | None = None
    """A linear map and its activation."""
    head: Function


def _linear(module: Any) -> Function:
    return product(module.weight, module.bias)


def _transposed(module: Any) -> Function:
    return product(module.weight.T, module.bias)


def _bert(model: Any) -> Layout:
    return Layout(**_bert_body(model.bert), pooler=(model.bert.pooler.dense, torch.tanh), head=model.classifier)


def _roberta(model: Any) -> Layout:
    pad = model.config.pad_token_id
    return Layout(
        **_bert_body(model.base_model),
        positions=lambda ids: (ids != pad).cumsum() * (ids != pad) + pad,
        pooler=(model.classifier.dense, torch.tanh),
        head=model.classifier.out_proj,
    )


def _bert_body(body: Any) -> dict[str, Any]:
    embeddings = body.embeddings
    layers = [
        Layer(
            query=_linear(layer.attention.self.query),
            key=_linear(layer.attention.self.key),
            value=_linear(layer.attention.self.value),
            merge=_linear(layer.attention.output.dense),
            attention_norm=layer.attention.output.LayerNorm,
            widen=_linear(layer.intermediate.dense),
            activation=layer.intermediate.intermediate_act_fn,
            narrow=_linear(layer.output.dense),
            output_norm=layer.output.LayerNorm,
        )
        for layer in body.encoder.layer
    ]
    return {
        "placed": lambda places: embeddings.position_embeddings(places) + embeddings.token_type_embeddings.weight[0],
        "norm": embeddings.LayerNorm,
        "layers": layers,
    }


def _distilbert(model: Any) -> Layout:
    layers = [
        Layer(
            query=_linear(layer.attention.q_lin),
            key=_linear(layer.attention.k_lin),
            value=_linear(layer.attention.v_lin),
            merge=_linear(layer.attention.out_lin),
            attention_norm=layer.sa_layer_norm,
            widen=_linear(layer.ffn.lin1),
            activation=layer.ffn.activation,
            narrow=_linear(layer.ffn.lin2),
            output_norm=layer.output_layer_norm,
        )
        for layer in model.distilbert.transformer.layer
    ]
    return Layout(
        placed=model.distilbert.embeddings.position_embeddings,
        norm=model.distilbert.embeddings.LayerNorm,
        layers=layers,
        pooler=(model.pre_classifier, torch.relu),
        head=model.classifier,
    )


def _gpt2(model: Any) -> Layout:
    config, body = model.config, model.transformer
    scale = (config.n_embd / config.n_head) ** -0.5 if config.scale_attn_weights else 1
    # The same function as GPT-2's own, in one operation where that takes eight.
    fused = partial(nn.functional.gelu, approximate="tanh") if config.activation_function == "gelu_new" else None

    def third(joined: Any, number: int) -> Function:
        return product(joined.weight.T.chunk(3)[number], joined.bias.chunk(3)[number])

    layers = [
        Layer(
            query=third(block.attn.c_attn, 0),
            key=third(block.attn.c_attn, 1),
            value=third(block.attn.c_attn, 2),
            merge=_transposed(block.attn.c_proj),
            attention_norm=block.ln_1,
            widen=_transposed(block.mlp.c_fc),
            activation=fused or block.mlp.act,
            narrow=_transposed(block.mlp.c_proj),
            output_norm=block.ln_2,
            scale=scale / depth if config.scale_attn_by_inverse_layer_idx else scale,
        )
        for depth, block in enumerate(body.h, start=1)
    ]
    return Layout(placed=body.wpe, norm=body.ln_f, layers=layers, is_decoder=True, head=model.score)


LAYOUTS: dict[str, Callable[[Any], Layout]] = {
    "bert": _bert,
    "roberta": _roberta,
    "xlm-roberta": _roberta,
    "camembert": _roberta,
    "distilbert": _distilbert,
    "gpt2": _gpt2,
}
"""By `model_type`."""
