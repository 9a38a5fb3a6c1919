import pytest

from raysweep.sweep.on_ray.resources import Placement
from tests.tables import run, tiny_space


def asked(placement, *small):
    return [(needs := placement.take(is_small=one)) and needs["GPU"] for one in small]


def test_small_trials_take_the_cores_that_the_gpus_trials_leave():
    placement = Placement(1, lambda: 0.25, lambda: {"CPU": 6, "GPU": 1}, gpus_may_join=False)
    assert asked(placement, *[True] * 7) == [0.25] * 4 + [0, 0, None]
    assert asked(placement, False) == [0.25]
    for _ in range(2):
        placement.release({"CPU": 1, "GPU": 0.25})
    assert asked(placement, True, True) == [0.25, None]


def test_only_a_trial_that_would_run_on_alone_gets_two_cores():
    placement = Placement(1, lambda: 0, lambda: {"CPU": 8}, gpus_may_join=False, may_have_two=lambda: True)
    hours = [(9, 20), (9, 90), (0.1, 0.1)]
    given = [placement.take(is_small=False, seconds=3600 * own, work_left=3600 * left) for own, left in hours]
    assert ([needs["CPU"] for needs in given], placement.cores_wanted) == ([2, 1, 1], 4)
    placement.release(given[0])
    assert placement.cores_wanted == 2


def test_with_no_gpu_up_every_trial_asks_the_autoscaler_for_one():
    assert asked(Placement(1, lambda: 0.25, lambda: {"CPU": 6}, gpus_may_join=False), True, True) == [0.25] * 2


def test_trials_are_kept_back_for_a_gpu_that_may_join():
    totals = {"CPU": 2, "GPU": 0}
    placement = Placement(1, lambda: 0.25 * totals["GPU"], lambda: totals, gpus_may_join=True)
    assert asked(placement, *[False] * 4) == [0, 0, 0, None]
    totals |= {"CPU": 6, "GPU": 1}
    assert asked(placement, False) == [0.25]


@pytest.mark.parametrize("address", ["ray://127.0.0.1:9", "http://127.0.0.1:9"])
def test_ray_client_is_refused_with_the_way_that_works(tmp_path, address):
    output = run("tune", "--space", tiny_space(tmp_path), "--out", tmp_path / "out", "--address", address, expect=2)
    assert "on the cluster's head with --address auto" in output
