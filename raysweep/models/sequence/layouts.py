"""Where each known architecture keeps its layers. One that is listed here gets `lrp` and `matters`, and runs faster."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

Function = Callable[[Tensor], Tensor]


def _product(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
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


@dataclass(frozen=True, kw_only=True)
class Layer:
    query: Function
    key: Function
    value: Function
    merge: Function
    attention_norm: nn.Module | None
    widen: Function
    activation: Function
    narrow: Function
    output_norm: nn.Module
    gate: Function | None = None
    """What multiplies the activation's output."""
    query_norm: nn.Module | None = None
    key_norm: nn.Module | None = None
    rotation: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] | None = None
    """The cosines and sines for (1, positions), in the precision of some states."""
    reach: int | None = None
    """How far from itself a position may attend."""
    scale: float | None = None
    """Of the attention's logits. By default, one over the root of a head's size."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    head_size: int
    placed: Function | None = None
    """What is added to a piece's embedding, from its position."""
    positions: Callable[[np.ndarray], np.ndarray] = lambda ids: np.arange(len(ids))
    first_norm: nn.Module | None = None
    layers: list[Layer]
    last_norm: nn.Module | None = None
    is_causal: bool = False
    norms_first: bool = False
    """Whether it normalises before each block, and not after."""
    pooler: tuple[Function, Function] | None = None
    """A linear map and its activation."""
    pooler_norm: nn.Module | None = None
    head: Function


def _linear(module: Any) -> Function:
    return _product(module.weight, module.bias)


def _transposed(module: Any) -> Function:
    return _product(module.weight.T, module.bias)


def _part(module: Any, number: int, parts: int) -> Function:
    """Of a layer that makes several products in one."""
    return _product(
        module.weight.chunk(parts)[number], None if module.bias is None else module.bias.chunk(parts)[number]
    )


def _head_size(config: Any) -> int:
    return getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads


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
        "head_size": _head_size(body.config),
        "first_norm": embeddings.LayerNorm,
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
        head_size=_head_size(model.config),
        first_norm=model.distilbert.embeddings.LayerNorm,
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
        return _product(joined.weight.T.chunk(3)[number], joined.bias.chunk(3)[number])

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
    return _decoder(model, layers, placed=body.wpe, last_norm=body.ln_f)


def _llama(model: Any) -> Layout:
    body, layers = model.model, []
    for block in body.layers:
        attention, mlp = block.self_attn, block.mlp
        window = getattr(attention, "sliding_window", getattr(model.config, "sliding_window", None))
        layers.append(
            Layer(
                query=_linear(attention.q_proj),
                key=_linear(attention.k_proj),
                value=_linear(attention.v_proj),
                merge=_linear(attention.o_proj),
                attention_norm=block.input_layernorm,
                widen=_linear(mlp.gate_proj),
                activation=mlp.act_fn,
                gate=_linear(mlp.up_proj),
                narrow=_linear(mlp.down_proj),
                output_norm=block.post_attention_layernorm,
                query_norm=getattr(attention, "q_norm", None),
                key_norm=getattr(attention, "k_norm", None),
                rotation=body.rotary_emb,
                reach=window and window - 1,
            )
        )
    return _decoder(model, layers, last_norm=body.norm)


def _decoder(model: Any, layers: list[Layer], **more: Any) -> Layout:
    """A classifier, or a language model."""
    head = model.score if hasattr(model, "score") else _linear(model.lm_head)
    return Layout(
        head_size=_head_size(model.config), layers=layers, is_causal=True, norms_first=True, head=head, **more
    )


def _modernbert(model: Any) -> Layout:
    body, config = model.model, model.config
    layers = [
        Layer(
            query=_part(block.attn.Wqkv, 0, 3),
            key=_part(block.attn.Wqkv, 1, 3),
            value=_part(block.attn.Wqkv, 2, 3),
            merge=_linear(block.attn.Wo),
            attention_norm=None if isinstance(block.attn_norm, nn.Identity) else block.attn_norm,
            widen=_part(block.mlp.Wi, 0, 2),
            activation=block.mlp.act,
            gate=_part(block.mlp.Wi, 1, 2),
            narrow=_linear(block.mlp.Wo),
            output_norm=block.mlp_norm,
            rotation=partial(body.rotary_emb, layer_type=kind),
            reach=config.local_attention // 2 if kind == "sliding_attention" else None,
        )
        for block, kind in zip(body.layers, config.layer_types, strict=True)
    ]
    return Layout(
        head_size=_head_size(config),
        first_norm=body.embeddings.norm,
        layers=layers,
        last_norm=body.final_norm,
        norms_first=True,
        pooler=(model.head.dense, model.head.act),
        pooler_norm=model.head.norm,
        head=model.classifier,
    )


LAYOUTS: dict[str, Callable[[Any], Layout]] = {
    "bert": _bert,
    "roberta": _roberta,
    "xlm-roberta": _roberta,
    "camembert": _roberta,
    "distilbert": _distilbert,
    "modernbert": _modernbert,
    "gpt2": _gpt2,
    "llama": _llama,
    "mistral": _llama,
    "qwen2": _llama,
    "qwen3": _llama,
}
"""By `model_type`."""
