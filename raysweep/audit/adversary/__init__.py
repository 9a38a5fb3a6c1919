"""The attention farthest from a model's own that leaves its output within ε."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from raysweep._util.arrays import as_distribution, as_float64
from raysweep.audit.adversary.programme import solve_programme
from raysweep.audit.adversary.tight_bound import tighten
from raysweep.audit.adversary.vertices import best_vertex
from raysweep.audit.measures import jsd_from_overlap, overlap
from raysweep.models.link import SIGMOID, Link

# The solver may overstep a constraint by its tolerance, so the programme always aims this far inside ε.
_SOLVER_MARGIN = 1e-6


@dataclass(frozen=True)
class Adversary:
    attention: np.ndarray
    """(tokens,) in float64. No label's probability moves by more than ε under it."""
    jsd: float
    """Its Jensen-Shannon divergence from the model's attention, in nats."""
    bound: float
    """No attention within ε has a larger divergence than this."""


def exact_adversary(attention: Any, token_logits: Any, epsilon: float = 0.01, *, tight: bool = False) -> Adversary:
    """Find the adversary of a model whose output is σ(Σ attention[t] · token_logits[t]).

    `attention` is (tokens,), and `token_logits` is (tokens,) or (tokens, labels), in NumPy or torch. With one label the
    answer is exact and `bound` equals `jsd`, except on long documents whose attention rises steadily with the logit,
    where they are within 0.001. With several labels the true maximum lies between `jsd` and `bound`, and `tight`
    spends longer on bringing the two together.
    """
    attention, token_logits = as_distribution(attention, "attention"), as_float64(token_logits)
    if attention.ndim != 1 or token_logits.ndim not in (1, 2) or len(token_logits) != len(attention):
        raise ValueError(
            "Expected attention of shape (tokens,) and token_logits of shape (tokens,) or (tokens, labels), "
            f"but got {attention.shape} and {token_logits.shape}."
        )
    if not np.isfinite(token_logits).all():
        raise ValueError("token_logits must be finite.")
    if not epsilon >= 0:
        raise ValueError(f"epsilon must be 0 or more, but is {epsilon}.")
    return adversary_inside(attention, token_logits.reshape(len(attention), -1), epsilon, margin=0.0, tight=tight)


def adversary_inside(
    attention: np.ndarray,
    token_logits: np.ndarray,
    epsilon: float,
    margin: float,
    cap: float = 1.0,
    *,
    tight: bool = False,
    link: Link = SIGMOID,
) -> Adversary:
    """An adversary in the slab of `epsilon − margin`, with no weight over `cap`. Its bound is for all of `epsilon`."""
    logits = attention @ token_logits
    # Clipped, or rounding could leave the model's own logit outside the range of its tokens.
    logits = np.clip(logits, token_logits.min(axis=0), token_logits.max(axis=0))
    offsets = link.contrasts(logits, token_logits - logits)
    outer = link.slab(logits, epsilon)
    if offsets.shape[1] == 1 and cap >= 1:
        found, least_overlap = best_vertex(attention, offsets[:, 0], *outer[:, 0])
        if margin:
            found, _ = best_vertex(attention, offsets[:, 0], *link.slab(logits, max(epsilon - margin, 0))[:, 0])
    else:
        inner = link.slab(logits, max(epsilon - max(margin, _SOLVER_MARGIN), 0))
        found, least_overlap = solve_programme(attention, offsets, inner, outer, cap)
        if tight and cap >= 1:
            found, floor = tighten(attention, offsets, inner, outer, found)
            least_overlap = max(least_overlap, floor)
    support = np.flatnonzero(found)
    divergence = float(jsd_from_overlap(overlap(found[support], attention[support]).sum()))
    return Adversary(found, divergence, max(divergence, float(jsd_from_overlap(least_overlap))))
