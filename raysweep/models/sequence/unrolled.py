"""A known architecture, run layer by layer on the model's own weights.

Sequences of all lengths lie end to end, so each matrix product serves them all. Where the head reads one position, the
last layer is worked out for that alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from raysweep.models.sequence.layouts import LAYOUTS, Function, Layer, Layout
from raysweep.models.sequence.network import Keep, Network, Pass, Trace, runs_of_one_length


class _Plain:
    def norm(self, norm: Any, states: Tensor) -> Tensor:
        return states if norm is None else norm(states)

    def activate(self, activation: Function, states: Tensor) -> Tensor:
        return activation(states)

    def factor(self, states: Tensor, share: float) -> Tensor:
        return states


class _Relevance(_Plain):
    """The same values, with the gradients that make gradient × input AttnLRP (Achtibat et al., 2024)."""

    def norm(self, norm: Any, states: Tensor) -> Tensor:
        if norm is None:
            return states
        wide, is_centred = states.float(), isinstance(norm, nn.LayerNorm)
        wide = wide - wide.mean(dim=-1, keepdim=True) if is_centred else wide
        variance = wide.detach().square().mean(dim=-1, keepdim=True)
        scaled = (wide * (variance + (norm.eps if is_centred else norm.variance_epsilon)).rsqrt()).to(states.dtype)
        if getattr(norm, "bias", None) is None:
            return scaled * norm.weight
        return torch.addcmul(norm.bias, scaled, norm.weight)

    def activate(self, activation: Function, states: Tensor) -> Tensor:
        return states * (activation(states.detach()) / states.detach()).nan_to_num_(0)

    def factor(self, states: Tensor, share: float) -> Tensor:
        """Of a product, which gets this share of its relevance."""
        states.register_hook(lambda gradient: gradient * share)
        return states


@dataclass(frozen=True)
class _Attending:
    """One layer's attention in a run of one length. Each tensor is (sequences, heads, positions, size)."""

    layout: Layout
    layer: Layer
    queries: Tensor
    keys: Tensor
    values: Tensor
    asking: Tensor
    """(sequences or 1, queries): each query's position."""

    def allowed(self) -> Tensor | None:
        behind = self.asking[:, None, :, None] - torch.arange(self.keys.shape[2], device=self.asking.device)
        near = None if self.layer.reach is None else behind.abs() <= self.layer.reach
        if not self.layout.is_causal:
            return near
        return behind >= 0 if near is None else near & (behind >= 0)

    def weights(self) -> Tensor:
        scores = self.queries @ self.keys.transpose(2, 3) * (self.layer.scale or self.keys.shape[3] ** -0.5)
        if self.layout.is_causal or self.layer.reach is not None:
            scores = scores.masked_fill(~self.allowed(), -np.inf)  # type: ignore[operator]
        return scores.softmax(dim=-1)

    def mixed(self) -> Tensor:
        """With no matrix of weights, for queries at every position."""
        limits: Any = (
            {"is_causal": self.layout.is_causal} if self.layer.reach is None else {"attn_mask": self.allowed()}
        )
        parts = self.queries, self.keys, self.values
        return nn.functional.scaled_dot_product_attention(*parts, scale=self.layer.scale, **limits)

    @torch.no_grad()
    def traced(self, trace: Trace, slopes: Tensor) -> None:
        """From the gradient of its output, so that only one layer's weights are ever held."""
        trace.add(self.weights(), slopes @ self.values.transpose(2, 3))


class Unrolled(Network):
    def run(
        self,
        sequences: Sequence[np.ndarray],
        embeddings: Tensor | None = None,
        keep: Keep = Keep.NONE,
        lrp: bool = False,
    ) -> Pass:
        layout, rules = LAYOUTS[self.model.config.model_type](self.model), _Relevance() if lrp else _Plain()
        runs, tensor = list(runs_of_one_length(sequences)), partial(torch.tensor, device=self.device)
        shapes = [run.shape for run in runs]
        states = self.embed(np.concatenate(sequences)) if embeddings is None else embeddings
        if layout.placed:
            states = states + layout.placed(tensor(np.concatenate([*map(layout.positions, sequences)])))
        states = rules.norm(layout.first_norm, states)
        everywhere = [torch.arange(length, device=self.device)[None] for _, length in shapes]
        done = Pass(states, traces=[self.trace(run) for run in runs if keep == Keep.ALL])
        for layer in layout.layers:
            inputs = rules.norm(layer.attention_norm, states) if layout.norms_first else states
            keys = self._heads(
                rules.factor(layer.key(inputs), 1 / 4), shapes, layout, partial(rules.norm, layer.key_norm)
            )
            values = self._heads(rules.factor(layer.value(inputs), 1 / 2), shapes, layout)
            asking, is_last = everywhere, layer is layout.layers[-1]
            if is_last and self.readout != "all":
                lengths, places = np.array([*map(len, sequences)]), np.array([*map(self.classified, sequences)])
                classified = tensor(lengths.cumsum() - lengths + places)
                states, inputs, shapes = states[classified], inputs[classified], [(count, 1) for count, _ in shapes]
                asking = list(tensor(places[:, None]).split([count for count, _ in shapes]))
            queries = rules.factor(layer.query(inputs), 1 / 4)
            mixed = []
            for n, its_queries in enumerate(
                self._heads(queries, shapes, layout, partial(rules.norm, layer.query_norm))
            ):
                its_keys = keys[n]
                if layer.rotation:
                    turns = layer.rotation(states, everywhere[n])
                    its_queries, its_keys = (
                        _rotated(its_queries, turns, asking[n]),
                        _rotated(its_keys, turns, everywhere[n]),
                    )
                attending = _Attending(layout, layer, its_queries, its_keys, values[n], asking[n])
                if is_last and (keep == Keep.LAST or self.readout != "all"):
                    mixed.append((weights := attending.weights()) @ values[n])
                    if keep == Keep.LAST:
                        done.attention.append([weights])
                else:
                    mixed.append(attending.mixed())
                if keep == Keep.ALL:
                    mixed[-1].register_hook(partial(attending.traced, done.traces[n]))
            joined = torch.cat([run.transpose(1, 2).flatten(2).flatten(0, 1) for run in mixed])
            entering, states = states, _after_attention(layout, layer, rules, states, joined)
        sizes = [length for count, length in shapes for _ in range(count)]
        if keep == Keep.LAST:
            pairs = zip(entering.split(sizes), chain(*values), strict=True)
            done.resumed = [partial(_resumed, layout, *pair) for pair in pairs]
        states = rules.norm(layout.last_norm, states)
        pooled = torch.stack([rows.mean(dim=0) for rows in states.split(sizes)]) if self.readout == "all" else states
        done.logits = _head(layout, rules, pooled)
        return done

    def _heads(
        self, states: Tensor, shapes: Sequence[tuple[int, ...]], layout: Layout, norm: Function = lambda states: states
    ) -> list[Tensor]:
        """For each run, (sequences, heads, positions, size). A head that several share is repeated."""
        states, heads = norm(states.unflatten(1, (-1, layout.head_size))), self.model.config.num_attention_heads
        if states.shape[1] < heads:
            states = states.repeat_interleave(heads // states.shape[1], dim=1)
        runs = states.split([count * length for count, length in shapes])
        return [run.unflatten(0, shape).transpose(1, 2) for run, shape in zip(runs, shapes, strict=True)]


def _rotated(heads: Tensor, turns: tuple[Tensor, Tensor], positions: Tensor) -> Tensor:
    cosines, sines = (turn[0][positions][:, None] for turn in turns)
    first, second = heads.chunk(2, dim=-1)
    return (heads * cosines + torch.cat([-second, first], dim=-1) * sines).to(heads.dtype)


def _after_attention(layout: Layout, layer: Layer, rules: _Plain, states: Tensor, mixed: Tensor) -> Tensor:
    def feed_forward(inputs: Tensor) -> Tensor:
        wide = rules.activate(layer.activation, layer.widen(inputs))
        return layer.narrow(rules.factor(wide * layer.gate(inputs), 1 / 2) if layer.gate else wide)

    states = states + layer.merge(mixed)
    if layout.norms_first:
        return states + feed_forward(rules.norm(layer.output_norm, states))
    states = rules.norm(layer.attention_norm, states)
    return rules.norm(layer.output_norm, states + feed_forward(states))


def _head(layout: Layout, rules: _Plain, states: Tensor) -> Tensor:
    if layout.pooler:
        states = rules.norm(layout.pooler_norm, rules.activate(layout.pooler[1], layout.pooler[0](states)))
    return layout.head(states)


def _resumed(layout: Layout, states: Tensor, values: Tensor, attentions: Tensor) -> Tensor:
    mixed, rules = torch.einsum("nhqk,hks->nqhs", attentions, values).flatten(2), _Plain()
    states = _after_attention(layout, layout.layers[-1], rules, states, mixed)
    return _head(layout, rules, rules.norm(layout.last_norm, states).mean(dim=1))
