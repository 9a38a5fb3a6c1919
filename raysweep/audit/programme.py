"""The adversary for several labels, or under a cap on its weights, as a linear programme.

Since g(w, a) ≥ (w / c) · g(c, a) for w ≤ c, minimising Σ α[t] g(c, α̂[t]) / c within every label's slab gives both a
feasible α and a floor under the true overlap. With no cap, c is 1.
"""

import numpy as np
from scipy.optimize import linprog

from raysweep.audit.measures import overlap

_ROUNDING = 1e-12


def solve_programme(
    attention: np.ndarray, offsets: np.ndarray, inner: np.ndarray, outer: np.ndarray, cap: float
) -> tuple[np.ndarray, float]:
    """An α that aims at the `inner` slabs and lies in the `outer` ones, and a floor under the overlap within those.

    `offsets` is (tokens, labels), centred on the model's logits. Slabs are (2, labels). `attention` is under `cap`.
    """
    costs = overlap(cap, attention) / cap
    rows = np.concatenate([-offsets.T, offsets.T])
    aims, limits = (np.concatenate([-slab[0], slab[1]]) for slab in (inner, outer))
    closed = np.isfinite(aims)
    rows, aims, limits = rows[closed], aims[closed], limits[closed]
    whole, bounds = np.ones((1, len(costs))), (0, cap if cap < 1 else None)
    solution = linprog(costs, rows, aims, whole, [1.0], bounds, options={"presolve": False})
    if not solution.success:
        return attention, _least(costs, cap)
    # Weak duality: any prices give a true floor, whatever the solver's tolerances.
    prices = np.where(np.isfinite(limits), np.maximum(-solution.ineqlin.marginals, 0), 0)
    priced = prices > 0
    floor = max(_least(costs + prices @ rows, cap) - float(prices[priced] @ limits[priced]), _least(costs, cap))
    found = np.maximum(solution.x, 0)
    found /= found.sum()
    reach = rows @ found
    over = reach > limits + _ROUNDING
    if over.any():
        # The model's own attention has offset zero, so mixing it in draws every label back.
        share = (limits[over] / reach[over]).min()
        found = share * found + (1 - share) * attention
    return found, floor


def _least(costs: np.ndarray, cap: float) -> float:
    """The lowest α · costs with no slab: the cheapest tokens, each filled to the cap."""
    return float(np.sort(costs) @ np.clip(1 - cap * np.arange(len(costs)), 0, cap))
