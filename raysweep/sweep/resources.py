"""How much of a GPU a trial asks for."""

import os

import ray

from raysweep.errors import InputError
from raysweep.space.load import validated
from raysweep.space.schema import Resources
from raysweep.sweep.session import Session

_VARIABLE = "RAYSWEEP_GPUS_PER_TRIAL"
_DEFAULT_SHARE = 0.25


def gpus_per_trial(resources: Resources, session: Session) -> float:
    """The space's figure, else the cluster's, else a share of a GPU if one is there now."""
    present = ray.cluster_resources()
    gpus = resources.gpus_per_trial
    if gpus is None and _VARIABLE in os.environ:
        gpus = validated(Resources, {"gpus_per_trial": os.environ[_VARIABLE]}, _VARIABLE).gpus_per_trial
    if gpus is None:
        gpus = _DEFAULT_SHARE if present.get("GPU") else 0
    if session.private and (gpus > present.get("GPU", 0) or resources.cpus_per_trial > present["CPU"]):
        raise InputError(
            f"A trial asks for {resources.cpus_per_trial} CPU and {gpus:g} GPU, and this machine has "
            f"{present['CPU']:g} and {present.get('GPU', 0):g}. Change the space's `resources`."
        )
    return gpus
