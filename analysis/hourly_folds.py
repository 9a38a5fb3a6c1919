"""What the studies of paper B share: a built-in space's sepsis task, read as a sweep reads it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from raysweep._util.scratch import scratch_folder
from raysweep.space.load import Paths, load_space
from raysweep.sweep.plan import make_plan
from raysweep.trials.fold import membership_of
from raysweep.units.stays import Stays


@dataclass(frozen=True)
class Sepsis:
    name: str
    stays: Stays
    membership: np.ndarray
    """(groups, variables)"""


def sepsis(data: Path | None) -> Sepsis:
    """PhysioNet 2019's septic patients from the folder `data`, or without one the synthetic hospital's."""
    space, path = load_space("physionet2019" if data else "paper")
    space = space.model_copy(update={"tasks": {"sepsis": space.tasks["sepsis"]}})
    with scratch_folder() as scratch:
        plan = make_plan(space, Paths(path, data), scratch)
    membership = membership_of(plan.manifest.series["sepsis"])
    return Sepsis("PhysioNet 2019" if data else "The SYNTHETIC hospital", plan.series["sepsis"].stays, membership)
