"""A linear programme over weights that sum to 1. HiGHS keeps its basis, so solving again after a change is quick."""

from dataclasses import dataclass

import highspy
import numpy as np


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
