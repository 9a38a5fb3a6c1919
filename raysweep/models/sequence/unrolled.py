"""A known architecture, run layer by layer on the model's own weights.

Sequences of all lengths lie end to end, so each matrix product serves them all, and the last layer is worked out for
the classified position alone.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from raysweep.models.sequence.layouts import LAYOUTS, Function, Layer, Layout
from raysweep.models.sequence.network import Keep, Network, Pass, runs_of_one_length


class _Plain:
    def norm(self, norm: nn.LayerNorm, states: Tensor) -> Tensor:
        return norm(states)

    def activate(self, activation: Function, states: Tensor) -> Tensor:
        return activation(states)

    def factor(self, states: Tensor, share: float) -> Tensor:
        return states


class _Relevance(_Plain):
    """The same values, with the gradients that make gradient × input AttnLRP (Achtibat et al., 2024)."""

    def norm(self, norm: nn.LayerNorm, states: Tensor) -> Tensor:
        centred = states - states.mean(dim=-1, keepdim=True)
        inverse_sd = (centred.detach().square().mean(dim=-1, keepdim=True) + norm.eps).rsqrt()
        return torch.addcmul(norm.bias, centred * inverse_sd, norm.weight)

    def activate(self, activation: Function, states: Tensor) -> Tensor:
        return states * (activation(states.detach()) / states.detach()).nan_to_num_(0)

    def factor(self, states: Tensor, share: float) -> Tensor:
        """Of a product, which gets this share of its relevance."""
        states.register_hook(lambda gradient: gradient * share)
        return states


class Unrolled(Network):
    def run(
        self,
        sequences: Sequence[np.ndarray],
        embeddings: Tensor | None = None,
        keep: Keep = Keep.NONE,
        lrp: bool = False,
    ) -> Pass:
        layout, rules = LAYOUTS[self.model.config.model_type](self.model), _Relevance() if lrp else _Plain()
        shapes, tensor = [run.shape for run in runs_of_one_length(sequences)], partial(torch.tensor, device=self.device)
        lengths, places = np.array([*map(len, sequences)]), np.array([*map(self.classified, sequences)])
        states = self.embed(np.concatenate(sequences)) if embeddings is None else embeddings
        states = states + layout.placed(tensor(np.concatenate([*map(layout.positions, sequences)])))
        states = states if layout.is_decoder else rules.norm(layout.norm, states)
        attention: list[list[Tensor]] = [[] for _ in shapes]
        for layer in layout.layers:
            inputs = rules.norm(layer.attention_norm, states) if layout.is_decoder else states
            keys = self._by_run(rules.factor(layer.key(inputs), 1 / 4), shapes)
            values = self._by_run(rules.factor(layer.value(inputs), 1 / 2), shapes)
            asking = [np.arange(length)[None] for _, length in shapes]
            if is_last := layer is layout.layers[-1]:
                classified = tensor(lengths.cumsum() - lengths + places)
                states, inputs, shapes = states[classified], inputs[classified], [(count, 1) for count, _ in shapes]
                asking = np.split(places[:, None], np.cumsum([count for count, _ in shapes])[:-1])
            queries, mixed = self._by_run(rules.factor(layer.query(inputs), 1 / 4), shapes), []
            for number, parts in enumerate(zip(queries, keys, values, strict=True)):
                if is_last or keep == Keep.ALL:
                    weights = _attention(*parts[:2], layer.scale, tensor(asking[number]) if layout.is_decoder else None)
                    mixed.append(weights @ parts[2])
                    attention[number].append(weights)
                else:
                    options = {"is_causal": layout.is_decoder, "scale": layer.scale}
                    mixed.append(nn.functional.scaled_dot_product_attention(*parts, **options))  # type: ignore[arg-type]
            joined = torch.cat([run.transpose(1, 2).reshape(-1, states.shape[1]) for run in mixed])
            entering, states = states, _after_attention(layout, layer, rules, states, joined)
        pairs = zip(entering, (own for run in values for own in run), strict=True) if keep == Keep.LAST else ()
        resumed: list[Function] = [partial(_resumed, layout, *pair) for pair in pairs]
        return Pass(_head(layout, rules, states), attention * (keep != Keep.NONE), resumed)

    def _by_run(self, states: Tensor, shapes: Sequence[tuple[int, ...]]) -> list[Tensor]:
        """Each is (sequences, heads, positions, size)."""
        heads, runs = self.model.config.num_attention_heads, states.split([count * length for count, length in shapes])
        return [run.view(*shape, heads, -1).transpose(1, 2) for run, shape in zip(runs, shapes, strict=True)]


def _attention(queries: Tensor, keys: Tensor, scale: float | None, last_seen: Tensor | None) -> Tensor:
    """`last_seen` is, in a decoder, each query's own position."""
    scores = queries @ keys.transpose(2, 3) * (scale or keys.shape[3] ** -0.5)
    if last_seen is not None:
        scores = scores.masked_fill(torch.arange(keys.shape[2]).to(last_seen) > last_seen[:, None, :, None], -np.inf)
    return scores.softmax(dim=-1)


def _after_attention(layout: Layout, layer: Layer, rules: _Plain, states: Tensor, mixed: Tensor) -> Tensor:
    def feed_forward(inputs: Tensor) -> Tensor:
        return layer.narrow(rules.activate(layer.activation, layer.widen(inputs)))

    states = states + layer.merge(mixed)
    if layout.is_decoder:
        return states + feed_forward(rules.norm(layer.output_norm, states))
    states = rules.norm(layer.attention_norm, states)
    return rules.norm(layer.output_norm, states + feed_forward(states))


def _head(layout: Layout, rules: _Plain, states: Tensor) -> Tensor:
    states = rules.norm(layout.norm, states) if layout.is_decoder else states
    return layout.head(rules.activate(layout.pooler[1], layout.pooler[0](states)) if layout.pooler else states)


def _resumed(layout: Layout, state: Tensor, values: Tensor, attentions: Tensor) -> Tensor:
    mixed = torch.einsum("nhk,hks->nhs", attentions, values).flatten(1)
    return _head(layout, _Plain(), _after_attention(layout, layout.layers[-1], _Plain(), state, mixed))
