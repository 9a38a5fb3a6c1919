import numpy as np
import pytest
import torch

from analysis.bench.__main__ import CONTESTS
from analysis.bench.timing import require_no_lower, require_same
from analysis.bench.workload import Workload


@pytest.mark.parametrize("name", CONTESTS)
def test_both_sides_of_a_contest_agree(name):
    workload = Workload(np.random.default_rng(0).integers(2, 60, 5000), torch.device("cpu"), tokens=80)
    contest = CONTESTS[name](workload)  # exits if they do not
    assert min(contest.usual.units, contest.ours.units) > 0


@pytest.mark.parametrize("check", [require_same, require_no_lower])
@pytest.mark.parametrize("ours", [0.4, np.nan])
def test_a_wrong_answer_stops_the_benchmark(check, ours):
    with pytest.raises(SystemExit, match="JSD"):
        check("JSD", [0.1, 0.5], [0.1, ours])
