"""Paper A's gradient search for an adversary, kept for comparing with published figures.

It maximises mean(JSD to α̂ − 500 · max(0, Δŷ − ε)) over the starts, plus the mean JSD between them. The gradient is
written out: ∂JSD(p, q)/∂p = ½ (ln p − ln m) with m = (p + q) / 2, so all of it is one product with the mixtures' logs.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from raysweep.models.capabilities import Head
from raysweep.models.fitting import denormals_flushed
from raysweep.models.link import SIGMOID, Link, Sigmoid

STARTS = 5
_START_SCALE, _LEARNING_RATE, _PENALTY = 3.0, 0.01, 500.0
_TINY = 1e-30
_PADDING_SCORE = -1e4  # its weight is exactly 0, and unlike −∞ it can be multiplied by that


@denormals_flushed()
def search_adversaries(
    attentions: Sequence[np.ndarray],
    token_logits: Sequence[np.ndarray],
    generators: Sequence[np.random.Generator],
    *,
    epsilon: float,
    steps: int,
    link: Sigmoid = SIGMOID,
    device: torch.device | str = "cpu",
) -> list[np.ndarray | None]:
    """For each document, the farthest iterate that was within `epsilon`, in float32, or None if none was."""

    def padded(arrays: Sequence[np.ndarray], value: float = 0) -> Tensor:
        tensors = [torch.tensor(array, dtype=torch.float32) for array in arrays]
        return pad_sequence(tensors, batch_first=True, padding_value=value).to(device)

    starts = [rng.normal(0, _START_SCALE, (len(a), STARTS)) for rng, a in zip(generators, attentions, strict=True)]
    scores = padded(starts, _PADDING_SCORE).permute(2, 0, 1).contiguous()
    best, best_jsd = _ascend(scores, padded(attentions), padded(token_logits), link, epsilon, steps)
    return [
        row[: len(attention)] if divergence > -1 else None
        for row, divergence, attention in zip(best.cpu().numpy(), best_jsd.tolist(), attentions, strict=True)
    ]


@denormals_flushed()
def search_any_head(
    attention: np.ndarray, head: Head, rng: np.random.Generator, *, epsilon: float, steps: int, link: Link = SIGMOID
) -> np.ndarray | None:
    """The same search for one document, by autograd through a `head` that need not be linear."""
    original = head.tensor(attention)
    scores = head.tensor(rng.normal(0, _START_SCALE, (len(original), STARTS)).T.copy()).requires_grad_()
    optimiser = torch.optim.Adam([scores], lr=_LEARNING_RATE, amsgrad=True, maximize=True, fused=True)
    output, (first, second) = link(head(original[None])).detach(), torch.triu_indices(STARTS, STARTS, 1)
    best, best_jsd = None, -1.0
    for _ in range(steps):
        candidates = scores.softmax(dim=-1)
        excess = ((link(head(candidates)) - output).abs().amax(dim=-1) - epsilon).relu()
        distance = _jsd(candidates, original)
        farthest, start = distance.detach().masked_fill(excess > 0, -1.0).max(dim=0)
        if farthest > best_jsd:
            best, best_jsd = candidates[start].detach().cpu().numpy(), float(farthest)
        merit = (distance - _PENALTY * excess).mean() + _jsd(candidates[first], candidates[second]).mean()
        (scores.grad,) = torch.autograd.grad(merit, scores)
        optimiser.step()
    return best


def _jsd(p: Tensor, q: Tensor) -> Tensor:
    entropy_p, entropy_q, of_mixture = (torch.special.entr(x + _TINY).sum(dim=-1) for x in (p, q, (p + q) / 2))
    return of_mixture - (entropy_p + entropy_q) / 2


def _ascend(
    scores: Tensor, original: Tensor, logits: Tensor, link: Sigmoid, epsilon: float, steps: int
) -> tuple[Tensor, Tensor]:
    """`scores` is (starts, documents, tokens), `original` (documents, tokens), `logits` (documents, tokens, labels)."""
    mixing, pulls = (values.to(scores) for values in _pairings())
    original_pull = -pulls[0].sum().item()
    output, by_label = link(original[:, None] @ logits), logits.transpose(1, 2).contiguous()
    original_entropy = torch.special.entr(original).sum(dim=-1)
    sources = torch.cat([scores, original[None], torch.full_like(original, _TINY)[None]])
    candidates, gradient = sources[:STARTS], torch.empty_like(scores)
    mixtures, logs = scores.new_empty(2, len(mixing), *original.shape)
    documents = torch.arange(len(original), device=original.device)
    optimiser = torch.optim.Adam([scores], lr=_LEARNING_RATE, amsgrad=True, maximize=True, fused=True)
    best, best_jsd = original.clone(), original.new_full((len(original),), -1.0)
    for _ in range(steps):
        torch.softmax(scores, dim=-1, out=candidates)
        torch.mm(mixing, sources.flatten(1), out=mixtures.flatten(1))
        torch.log(mixtures, out=logs)
        outputs = link((by_label @ candidates.permute(1, 2, 0)).transpose(1, 2))  # (documents, starts, labels)
        change, worst = (outputs - output).abs().max(dim=-1, keepdim=True)
        outside = change > epsilon

        entropy = scores.amax(dim=-1) - candidates.amax(dim=-1).log() - torch.linalg.vecdot(candidates, scores)
        distance = -torch.linalg.vecdot(mixtures[:STARTS], logs[:STARTS]) - (entropy + original_entropy) / 2
        farthest, start = distance.masked_fill(outside[..., 0].T, -1.0).max(dim=0)
        best = torch.where((farthest > best_jsd)[:, None], candidates[start, documents], best)
        best_jsd = torch.maximum(farthest, best_jsd)

        slopes = ((output - outputs).sign() * link.slope_at(outputs)).gather(-1, worst) * outside
        # The scores stand for ln p: a softmax's backward pass drops whatever is the same for every token.
        torch.addmm(scores.flatten(1), pulls, logs.flatten(1), beta=original_pull, out=gradient.flatten(1))
        worst_logits = by_label[:, 0] if by_label.shape[1] == 1 else by_label[documents, worst[..., 0].T]
        gradient.addcmul_(slopes.transpose(0, 1), worst_logits, value=_PENALTY / STARTS)
        scores.grad = torch.ops.aten._softmax_backward_data(gradient, candidates, -1, scores.dtype)
        optimiser.step()
    return best, best_jsd


def _pairings() -> tuple[Tensor, Tensor]:
    """The mixtures' shares of each start, of α̂ and of a floor; and their logs' coefficients in a start's gradient.

    The mixtures of a start with α̂ come first, and then those of two starts.
    """
    alone = torch.eye(STARTS)
    pairs = torch.stack([first + second for first, second in combinations(alone, 2)])
    shares = torch.cat([pad(alone, (0, 2), value=1), pad(pad(pairs, (0, 1)), (0, 1), value=1)]) / 2
    return shares, -torch.cat([alone / STARTS, pairs / len(pairs)]).T.contiguous() / 2
