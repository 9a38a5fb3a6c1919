"""The adversary for several labels, or under a cap on its weights, as a linear programme.

Since g(w, a) ≥ (w / c) · g(c, a) for w ≤ c, minimising Σ α[t] g(c, α̂[t]) / c within every label's slab gives both a
feasible α and a floor under the true overlap. With no cap, c is 1.
"""

import math

import numpy as np

from raysweep.audit.adversary.mixtures import Mixtures
from raysweep.audit.measures import overlap

_ROUNDING = 1e-12
_WORTH_ADDING = -1e-9  # a reduced cost
# Far above any token's cost, which is at most 2 ln 2.
_STAND_IN_COST = 100.0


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
