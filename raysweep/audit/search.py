"""Paper A's gradient search for an adversary, kept for comparing with published figures."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

STARTS = 5
_START_SCALE, _LEARNING_RATE, _PENALTY = 3.0, 0.01, 500.0
_TINY = 1e-30


def search_adversaries(
    attentions: Sequence[np.ndarray],
    token_logits: Sequence[np.ndarray],
    generators: Sequence[np.random.Generator],
    *,
    epsilon: float,
    steps: int,
    device: torch.device | str = "cpu",
) -> list[np.ndarray | None]:
    """For each document, the farthest iterate that was within `epsilon`, in float32, or None if none was."""

    def padded(arrays: Sequence[np.ndarray]) -> Tensor:
        return pad_sequence([torch.tensor(array, dtype=torch.float32) for array in arrays], batch_first=True).to(device)

    own, logits = padded(attentions)[:, None], padded(token_logits)
    padding = padded([np.ones(len(attention)) for attention in attentions])[:, None] == 0
    starts = [rng.normal(0, _START_SCALE, (len(a), STARTS)) for rng, a in zip(generators, attentions, strict=True)]
    scores = padded(starts).transpose(1, 2).contiguous().requires_grad_()  # (documents, starts, tokens)
    output = (own @ logits).sigmoid()
    first, second = torch.triu_indices(STARTS, STARTS, offset=1, device=device)
    documents = torch.arange(len(own), device=device)

    optimiser = torch.optim.Adam([scores], lr=_LEARNING_RATE, amsgrad=True)
    own_entropy = _entropy(own)
    best, best_jsd = own[:, 0].clone(), torch.full((len(own),), -1.0, device=device)
    for _ in range(steps):
        candidates = scores.masked_fill(padding, -torch.inf).softmax(dim=-1)
        entropy = _entropy(candidates)
        distance = _entropy((candidates + own) / 2) - (entropy + own_entropy) / 2
        mixtures = (candidates[:, first] + candidates[:, second]) / 2
        spread = _entropy(mixtures) - (entropy[:, first] + entropy[:, second]) / 2
        change = ((candidates @ logits).sigmoid() - output).abs().amax(dim=-1)
        with torch.no_grad():
            farthest, start = distance.masked_fill(change > epsilon, -1.0).max(dim=1)
            best = torch.where((farthest > best_jsd)[:, None], candidates[documents, start], best)
            best_jsd = torch.maximum(farthest, best_jsd)
        objective = (distance - _PENALTY * (change - epsilon).relu()).mean(dim=1) + spread.mean(dim=1)
        optimiser.zero_grad()
        (-objective.sum()).backward()
        optimiser.step()
    return [
        row[: len(attention)] if divergence > -1 else None
        for row, divergence, attention in zip(best.cpu().numpy(), best_jsd.tolist(), attentions, strict=True)
    ]


def _entropy(distributions: Tensor) -> Tensor:
    return -(distributions * (distributions + _TINY).log()).sum(dim=-1)
