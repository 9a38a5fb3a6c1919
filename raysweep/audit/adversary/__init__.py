"""The attention farthest from a model's own that leaves its output within ε.

JSD is convex, so its maximum over a slab of the simplex is at a vertex: one token inside the slab, or two tokens mixed
to sit on one of its sides. Maximising JSD is minimising the overlap g, which is called the cost here.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from raysweep._util.arrays import as_distribution, as_float64
from raysweep.audit.adversary.programme import solve_programme, tighten
from raysweep.audit.measures import jsd_from_overlap, overlap
from raysweep.models.link import SIGMOID, Link

_PAIRS_PER_BLOCK = 50_000
_PAIRS_BEFORE_SETTLING = 200_000
_SETTLED_COST = 2 * 0.001  # 0.001 of JSD
# The solver may overstep a constraint by its tolerance, so the programme always aims this far inside ε.
_SOLVER_MARGIN = 1e-6


class _Vertex(NamedTuple):
    cost: float
    tokens: tuple[int, ...]
    weights: tuple[float, ...]


def best_vertex(attention: np.ndarray, offsets: np.ndarray, low: float, high: float) -> tuple[np.ndarray, float]:
    """The cheapest α with low ≤ α · offsets ≤ high, and a cost that no such α is below."""
    order = np.argsort(attention)
    attention, offsets = attention[order], offsets[order]
    best = _Vertex(np.inf, (), ())
    inside = np.flatnonzero((low <= offsets) & (offsets <= high))
    if len(inside):
        best = _Vertex(float(overlap(1.0, attention[inside[0]])), (inside[0],), (1.0,))
    floor = np.inf
    for side in {low, high} - {-np.inf, np.inf}:
        best, unexplored = _best_pair(attention, offsets - side, best)
        floor = min(floor, unexplored)
    found = np.zeros(len(attention))
    found[order[list(best.tokens)]] = best.weights
    return found, min(floor, best.cost)


def _best_pair(attention: np.ndarray, gaps: np.ndarray, best: _Vertex) -> tuple[_Vertex, float]:
    """Improve on `best` with pairs that straddle one side; `attention` rises. Also: a floor for pairs left untried."""
    below, above = _undominated(gaps, gaps < 0), _undominated(gaps, gaps > 0)
    tried = 0
    while len(below) and len(above):
        if above[0] < below[0]:
            below, above = above, below
        # A pair costs at least what its less attended token would cost alone.
        floor = float(overlap(1.0, attention[below[0]]))
        if floor >= best.cost - (_SETTLED_COST if tried > _PAIRS_BEFORE_SETTLING else 0):
            return best, floor
        block, below = np.split(below, [max(1, _PAIRS_PER_BLOCK // len(above))])
        span = gaps[above] - gaps[block, None]
        first, second = gaps[above] / span, -gaps[block, None] / span
        costs = overlap(first, attention[block, None]) + overlap(second, attention[above])
        i, j = np.unravel_index(costs.argmin(), costs.shape)
        if costs[i, j] < best.cost:
            best = _Vertex(float(costs[i, j]), (block[i], above[j]), (first[i, j], second[i, j]))
        tried += costs.size
    return best, np.inf


def _undominated(gaps: np.ndarray, on_side: np.ndarray) -> np.ndarray:
    """The tokens on one side that set a new nearest or farthest distance from it.

    A pair's cost is concave in its mix and rises with attention, so any other token loses to an earlier one.
    """
    tokens = np.flatnonzero(on_side)
    distance = np.abs(gaps[tokens])
    record = np.ones(len(tokens), dtype=bool)
    nearest, farthest = np.minimum.accumulate(distance)[:-1], np.maximum.accumulate(distance)[:-1]
    record[1:] = (distance[1:] < nearest) | (distance[1:] > farthest)
    return tokens[record]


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
