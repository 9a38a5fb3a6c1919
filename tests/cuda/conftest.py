import os
from functools import cache

import pytest
import torch

from raysweep.models.devices import full_precision
from tests.cuda import simulated as simulation

_install = cache(simulation.install)


@pytest.fixture
def simulated(monkeypatch):
    """The simulated device's state."""
    if not os.environ.get(simulation.SWITCH):
        pytest.skip("test_simulated.py runs it, in a process of its own")
    _install()
    simulation.as_cuda(monkeypatch)
    simulation.DEVICE.reset()
    return simulation.DEVICE


@pytest.fixture
def gpu(request):
    if os.environ.get(simulation.SWITCH):
        request.getfixturevalue("simulated")
    elif not torch.cuda.is_available():
        pytest.skip("needs a GPU; test_simulated.py runs it on a simulated one")
    with full_precision():  # as a sweep's workers have it
        yield torch.device(simulation.NAME if os.environ.get(simulation.SWITCH) else "cuda")
