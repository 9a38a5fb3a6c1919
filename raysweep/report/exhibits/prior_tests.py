"""The permutation test of each task's prior."""

from collections.abc import Iterator
from typing import Any

from raysweep.report.exhibits.base import Table, number, spread, table, task_name
from raysweep.results.stored import SweepResults

_LEVEL = 0.05
_FINDINGS = {
    ("coherence", True): "Variables in the prior's groups move together more than those in shuffled groups do.",
    ("coherence", False): "There is no evidence that the prior's groups move together more than shuffled ones.",
    ("reconstruction", True): "The prior's groups rebuild the data better than shuffled groups do.",
    (
        "reconstruction",
        False,
    ): "There is no evidence that the prior's groups rebuild the data better than shuffled ones.",
}
_TOO_FEW = "The test cannot tell: there are too few ways to deal these variables into groups of these sizes."


def prior_test_tables(results: SweepResults) -> Iterator[Table]:
    frame = results.table("prior_tests")
    if frame.empty:
        return
    frame["finding"] = [finding(row) for row in frame.itertuples()]
    yield table(
        "temporal_prior_test",
        "Is the prior better than arbitrary groups?",
        "No network is involved. Each group is reduced to its first principal component, fitted on training patients "
        "and scored on held-out ones. Coherence is the share of the groups' variance that lies along their own "
        "components. Reconstruction is the share of all variables' variance that a linear regression on the components "
        "recovers. A shuffle deals the variables into groups of the same sizes, and is the same in every fold. Scores "
        "are means over folds, and p is the share of deals, the prior among them, that score at least as well as it. "
        f"A finding needs p ≤ {_LEVEL}, with no correction for there being two measures.",
        frame,
        {
            "Task": task_name,
            "Measure": lambda row: row.measure.capitalize(),
            "Prior": lambda row: number(row.prior_score, 3),
            "Shuffled, mean ± SD": lambda row: spread(row.shuffled_mean, row.shuffled_sd, 3),
            "Shuffles": lambda row: f"{row.shuffles:,}",
            "p": lambda row: number(row.p_value, 3),
            "Finding": lambda row: row.finding,
        },
    )


def finding(row: Any) -> str:
    return _TOO_FEW if row.least_p_value > _LEVEL else _FINDINGS[row.measure, row.p_value <= _LEVEL]
