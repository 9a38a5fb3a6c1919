"""Narrowing the gap between the adversary for several labels and its bound.

A token's overlap is concave in its weight, so its chord over any range of weights lies below it, and the narrower the
range, the closer. Each round minimises the chords, which gives a floor. It then asks, of each token where the chord is
loose, how little and how much weight the token can have in an α that beats the best one so far.
"""

import numpy as np

from raysweep.audit.adversary.mixtures import Mixtures
from raysweep.audit.adversary.programme import drawn_inside
from raysweep.audit.measures import overlap

_GOOD_ENOUGH = 2 * 0.02  # 0.02 of JSD
_MOST_ROUNDS = 40
_ROUNDS_BETWEEN_RESTARTS = 8
_SECANT_STEPS = (0.05, 0.03, 0.02, 0.01, 0.005)
_LOOSE_CHORD = 1e-3
_SLACK = 1e-6  # above the solver's tolerances


def tighten(
    attention: np.ndarray, offsets: np.ndarray, inner: np.ndarray, outer: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, float]:
    """An α within the `inner` slabs that is no worse than `start`, and a floor under the overlap within the `outer`."""
    tokens = _least_attended_of_equals(attention, offsets)
    original, low, high = attention[tokens], np.zeros(len(tokens)), np.ones(len(tokens))
    best, ceiling, floor = start, float(overlap(start, attention).sum()), 0.0

    def consider(weights: np.ndarray) -> None:
        nonlocal best, ceiling
        if overlap(weights, original).sum() < ceiling:
            spread = np.bincount(tokens, weights, len(attention))
            candidate = drawn_inside(spread, attention, offsets, inner)
            if (cost := float(overlap(candidate, attention).sum())) < ceiling:
                best, ceiling = candidate, cost

    def descend(programme: Mixtures, weights: np.ndarray) -> None:
        """Follow secants downhill. Tangents would not do: at a weight of 0 they are upright, so no token could join."""
        for step in _SECANT_STEPS:
            programme.set_costs((overlap(weights + step, original) - overlap(weights, original)) / step)
            if solution := programme.solve():
                weights = solution.weights
                consider(weights)

    for round_ in range(_MOST_ROUNDS):
        slopes = (overlap(high, original) - overlap(low, original)) / (high - low)
        intercepts = overlap(low, original) - slopes * low
        rivals = Mixtures(np.column_stack([outer, [-np.inf, ceiling - intercepts.sum() + _SLACK]]))
        rivals.add(np.column_stack([offsets[tokens], slopes]), slopes, 1.0)
        rivals.set_bounds(low, high)
        if not (relaxed := rivals.solve()):
            break
        chords = intercepts + slopes * relaxed.weights
        floor = max(floor, float(chords.sum()) - _SLACK)
        consider(relaxed.weights)
        descend(rivals, relaxed.weights)
        if ceiling - floor <= _GOOD_ENOUGH:
            break
        for token in np.flatnonzero(overlap(relaxed.weights, original) - chords > _LOOSE_CHORD):
            for direction, limits in ((-1, high), (1, low)):
                rivals.set_costs(np.where(np.arange(len(tokens)) == token, float(direction), 0.0))
                if extreme := rivals.solve():
                    limits[token] = np.clip(extreme.weights[token] - direction * _SLACK, 0, 1)
                    if direction < 0 and not round_ % _ROUNDS_BETWEEN_RESTARTS:
                        descend(rivals, extreme.weights)
    return best, min(floor, ceiling)


def _least_attended_of_equals(attention: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Of tokens with the same logits, an adversary gains by moving all their weight to the least attended."""
    order = np.argsort(attention)
    return order[np.unique(offsets[order], axis=0, return_index=True)[1]]
