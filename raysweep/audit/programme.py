"""The adversary for several labels, as a linear programme.

Since g(w, a) ≥ w · g(1, a), minimising Σ α[t] g(1, α̂[t]) within every label's slab gives both a feasible α and a floor
under the true overlap.
"""

import numpy as np
from scipy.optimize import linprog

from raysweep.audit.measures import overlap

_ROUNDING = 1e-12


def solve_programme(
    attention: np.ndarray, offsets: np.ndarray, inner: np.ndarray, outer: np.ndarray
) -> tuple[np.ndarray, float]:
    """An α that aims at the `inner` slabs and lies in the `outer` ones, and a floor under the overlap within those.

    `offsets` is (tokens, labels), centred on the model's logits. Slabs are (2, labels).
    """
    costs = overlap(1.0, attention)
    rows = np.concatenate([-offsets.T, offsets.T])
    aims, limits = (np.concatenate([-slab[0], slab[1]]) for slab in (inner, outer))
    closed = np.isfinite(aims)
    rows, aims, limits = rows[closed], aims[closed], limits[closed]
    solution = linprog(
        costs, A_ub=rows, b_ub=aims, A_eq=np.ones((1, len(costs))), b_eq=[1.0], options={"presolve": False}
    )
    if not solution.success:
        return attention, float(costs.min())
    # Weak duality: any prices give a true floor, whatever the solver's tolerances.
    prices = np.where(np.isfinite(limits), np.maximum(-solution.ineqlin.marginals, 0), 0)
    priced = prices > 0
    floor = max(float((costs + prices @ rows).min() - prices[priced] @ limits[priced]), float(costs.min()))
    found = np.maximum(solution.x, 0)
    found /= found.sum()
    reach = rows @ found
    over = reach > limits + _ROUNDING
    if over.any():
        # The model's own attention has offset zero, so mixing it in draws every label back.
        share = (limits[over] / reach[over]).min()
        found = share * found + (1 - share) * attention
    return found, floor
