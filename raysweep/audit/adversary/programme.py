"""The adversary for several labels, or under a cap on its weights, as a linear programme, and its bound.

Since g(w, a) ≥ (w / c) · g(c, a) for w ≤ c, minimising Σ α[t] g(c, α̂[t]) / c within every label's slab gives both a
feasible α and a floor under the true overlap. With no cap, c is 1.

A token's overlap is concave in its weight, so its chord over any range of weights lies below it, and the narrower the
range, the closer. Each round minimises the chords, which gives a floor. It then asks, of each token where the chord is
loose, how little and how much weight the token can have in an α that beats the best one so far.
"""

import math
from dataclasses import dataclass

import highspy
import numpy as np

from raysweep.audit.measures import overlap

_ROUNDING = 1e-12
_WORTH_ADDING = -1e-9  # a reduced cost
# Far above any token's cost, which is at most 2 ln 2.
_STAND_IN_COST = 100.0
_GOOD_ENOUGH = 2 * 0.02  # 0.02 of JSD
_MOST_ROUNDS = 40
_ROUNDS_BETWEEN_RESTARTS = 8
_SECANT_STEPS = (0.05, 0.03, 0.02, 0.01, 0.005)
_LOOSE_CHORD = 1e-3
_SLACK = 1e-6  # above the solver's tolerances


@dataclass(frozen=True)
class Solution:
    weights: np.ndarray
    prices: np.ndarray
    """For each row, how the least cost changes with its limit."""
    price_of_whole: float
    """The same for the sum of the weights."""


class Mixtures:
    """Minimises weights · costs, with limits[0] ≤ weights @ values ≤ limits[1]."""

    def __init__(self, limits: np.ndarray) -> None:
        self._solver = highspy.Highs()
        self._solver.silent()
        self._solver.setOptionValue("presolve", "off")
        self._solver.setOptionValue("solver", "simplex")
        low, high = np.column_stack([limits, [1, 1]])
        nothing = np.empty(0, np.int32)
        self._solver.addRows(len(low), low, high, 0, nothing, nothing, np.empty(0))

    def add(self, values: np.ndarray, costs: np.ndarray, caps: np.ndarray | float) -> None:
        """`values` is (new weights, rows)."""
        columns = np.column_stack([values, np.ones(len(values))])
        count, rows = columns.shape
        starts, places = np.arange(count, dtype=np.int32) * rows, np.tile(np.arange(rows, dtype=np.int32), count)
        low = np.zeros(count)
        self._solver.addCols(count, costs, low, low + caps, columns.size, starts, places, columns.ravel())

    def set_costs(self, costs: np.ndarray) -> None:
        self._solver.changeColsCost(len(costs), np.arange(len(costs), dtype=np.int32), costs)

    def set_bounds(self, low: np.ndarray, high: np.ndarray) -> None:
        self._solver.changeColsBounds(len(low), np.arange(len(low), dtype=np.int32), low, high)

    def solve(self) -> Solution | None:
        self._solver.run()
        if self._solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        solution = self._solver.getSolution()
        *prices, price_of_whole = solution.row_dual
        return Solution(np.maximum(solution.col_value, 0), np.array(prices), price_of_whole)


def solve_programme(
    attention: np.ndarray, offsets: np.ndarray, inner: np.ndarray, outer: np.ndarray, cap: float
) -> tuple[np.ndarray, float]:
    """An α that aims at the `inner` slabs and lies in the `outer` ones, and a floor under the overlap within those.

    `offsets` is (tokens, labels), centred on the model's logits. Slabs are (2, labels). `attention` is under `cap`.
    """
    costs = overlap(cap, attention) / cap
    found, prices = _by_column_generation(costs, offsets, inner, cap)
    # Weak duality: any prices give a true floor, whatever the solver's tolerances.
    sides = np.where(prices > 0, outer[0], outer[1])
    prices, sides = (np.where(np.isfinite(sides), values, 0) for values in (prices, sides))
    floor = max(_least(costs - offsets @ prices, cap) + float(prices @ sides), _least(costs, cap))
    return drawn_inside(found, attention, offsets, outer), floor


def drawn_inside(found: np.ndarray, attention: np.ndarray, offsets: np.ndarray, slabs: np.ndarray) -> np.ndarray:
    """A solver's α, or the model's own attention if that is no distribution. Mixing the two draws every label back."""
    if found.sum() < 1 - 1e-6:
        return attention
    found = found / found.sum()
    reach = found @ offsets
    limits = np.where(reach > 0, slabs[1], slabs[0])
    over = np.abs(reach) > np.abs(limits) + _ROUNDING
    share = (limits[over] / reach[over]).min(initial=1)
    return share * found + (1 - share) * attention


def _by_column_generation(
    costs: np.ndarray, offsets: np.ndarray, slabs: np.ndarray, cap: float
) -> tuple[np.ndarray, np.ndarray]:
    """α and each label's price. Few tokens end with weight, so one joins only if the prices say that it would help."""
    labels = offsets.shape[1]
    programme = Mixtures(slabs)
    # A stand-in with the model's own logits keeps the programme feasible until enough tokens have joined.
    programme.add(np.zeros((1, labels)), np.array([_STAND_IN_COST]), 1.0)
    members, reduced, at_once = np.empty(0, int), costs - _STAND_IN_COST, math.ceil(1 / cap) + 3 * labels
    found, prices = np.zeros(len(costs)), np.zeros(labels)
    while len(helpful := np.flatnonzero(reduced < _WORTH_ADDING)):
        joining = helpful[np.argsort(reduced[helpful])[:at_once]]
        members = np.append(members, joining)
        programme.add(offsets[joining], costs[joining], cap)
        if not (solution := programme.solve()):
            break
        found[members], prices = solution.weights[1:], solution.prices
        reduced = costs - offsets @ prices - solution.price_of_whole
        reduced[members] = 0
    return found, prices


def _least(costs: np.ndarray, cap: float) -> float:
    """The lowest α · costs with no slab: the cheapest tokens, each filled to the cap."""
    return float(np.sort(costs) @ np.clip(1 - cap * np.arange(len(costs)), 0, cap))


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
