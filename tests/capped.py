"""Checking a space in a process that dies if it takes much memory or time."""

import resource
from concurrent.futures import ProcessPoolExecutor

import psutil

from raysweep.errors import InputError
from raysweep.space.load import Paths, load_space
from raysweep.sweep.plan import make_plan
from tests.forked import FORKS

_EXTRA_BYTES, _CPU_SECONDS = 1_500_000_000, 30


def refusal_under_caps(path):
    with ProcessPoolExecutor(1, FORKS) as pool:
        return pool.submit(_refusal, path).result()


def _refusal(path):
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + _EXTRA_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS,) * 2)
    try:
        make_plan(load_space(str(path))[0], Paths(path, None), path.parent)
    except InputError as error:
        return str(error)
    return None
