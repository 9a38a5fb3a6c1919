"""A Hugging Face classifier explained one document at a time, by Captum and plain torch. The tests' oracle too.

A document is its ids with their special tokens, and `owners`: for each id the place of its word, or -1.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from captum.attr import FeatureAblation, IntegratedGradients, LayerGradientXActivation, LayerIntegratedGradients
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


@dataclass(frozen=True)
class Usual:
    model: Any
    target: Callable[[Tensor], Tensor]
    """From the model's logits to the log odds that are explained."""

    def score(self, ids: Tensor) -> Tensor:
        return self.target(self.model(ids).logits)

    @torch.no_grad()
    def score_padded(self, rows: Sequence[Tensor]) -> Tensor:
        ids = pad_sequence(list(rows), batch_first=True, padding_value=self.model.config.pad_token_id)
        mask = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)
        return self.target(self.model(ids, attention_mask=mask).logits)

    def products(self, ids: Tensor) -> Tensor:
        """(pieces, size): gradient × input."""
        return LayerGradientXActivation(self.score, self.model.get_input_embeddings()).attribute(ids[None])[0].detach()

    def integrated(self, ids: Tensor, owners: Tensor, mask_id: int | None, steps: int) -> Tensor:
        """From the mask token, or from zero."""
        layer = self.model.get_input_embeddings()
        if mask_id is not None:
            baseline = ids.masked_fill(owners >= 0, mask_id)[None]
            return LayerIntegratedGradients(self.score, layer).attribute(ids[None], baseline, n_steps=steps)[0].sum(1)

        def score(embeddings: Tensor) -> Tensor:
            with layer.register_forward_hook(lambda *_: embeddings):
                return self.score(ids.expand(len(embeddings), -1))

        own = layer(ids[None]).detach()
        return IntegratedGradients(score).attribute(own, own * (owners < 0)[:, None], n_steps=steps)[0].sum(1)

    def ablated(self, ids: Tensor, owners: Tensor) -> Tensor:
        """(words,): the fall on deleting each."""

        def score(kept: Tensor) -> Tensor:
            return self.score_padded([ids[(owners < 0) | (row[owners] > 0)] for row in kept])

        everything = torch.ones(1, int(owners.max()) + 1, device=ids.device)
        return FeatureAblation(score).attribute(everything, perturbations_per_eval=everything.shape[1])[0]

    def through_attention(self, ids: Tensor, position: int, sign: int = 1) -> dict[str, Tensor]:
        """`attention`, `rollout` and `chefer` from one position, with whole matrices as their papers have them."""
        layer = self.model.get_input_embeddings()
        with layer.register_forward_hook(lambda _, __, embeddings: embeddings.requires_grad_()):
            found = self.model(ids[None], output_attentions=True)
        slopes = torch.autograd.grad(sign * self.target(found.logits)[0], found.attentions)
        rollout = chefer = identity = torch.eye(len(ids)).to(slopes[0])
        for heads, slope in zip((layer.detach()[0] for layer in found.attentions), slopes, strict=True):
            rollout = (heads.mean(0) + identity) / 2 @ rollout
            chefer = chefer + (slope[0] * heads).clamp(min=0).mean(0) @ chefer
        return {"attention": heads.mean(0)[position], "rollout": rollout[position], "chefer": chefer[position]}


def by_word(values: Tensor, owners: Tensor) -> np.ndarray:
    return np.bincount(owners[owners >= 0].cpu(), values[owners >= 0].detach().cpu())
