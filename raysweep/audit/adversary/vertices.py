"""The exact adversary for one label.

JSD is convex, so its maximum over a slab of the simplex is at a vertex: one token inside the slab, or two tokens mixed
to sit on one of its sides. Maximising JSD is minimising the overlap g, which is called the cost here.
"""

from typing import NamedTuple

import numpy as np

from raysweep.audit.measures import overlap

_PAIRS_PER_BLOCK = 50_000
_PAIRS_BEFORE_SETTLING = 200_000
_SETTLED_COST = 2 * 0.001  # 0.001 of JSD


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
