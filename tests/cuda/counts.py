"""Operators and synchronisations in a step of training, on the simulated device: `python -m tests.cuda.counts`."""

import numpy as np
import pytest
import torch

from raysweep.device_check import MODELS, Sizes, fit_of
from tests.cuda import simulated

# BERT's depth, which sets the counts, and narrow states, to be quick.
SIZES = Sizes(batches=3, tokens=1000, hidden=16, transformer_hidden=8, transformer_layers=12, transformer_tokens=1000)


def a_step(name, sizes=SIZES):
    """The means between the ends of an epoch's first and last steps."""
    fit, seen, counters = (
        fit_of(name, simulated.NAME, sizes),
        [],
        (simulated.DEVICE.operators, simulated.DEVICE.synchronisations),
    )
    fit.optimiser.register_step_post_hook(lambda *_: seen.append([counter.total() for counter in counters]))
    fit.run_epoch()
    return np.subtract(seen[-1], seen[0]) / (len(seen) - 1)


if __name__ == "__main__":
    torch.set_num_threads(1)
    simulated.install()
    simulated.as_cuda(pytest.MonkeyPatch())
    print("| Model | Operators | Synchronisations |\n|---|---|---|")
    for name in MODELS:
        print("| {} | {:,.0f} | {:.0f} |".format(name, *a_step(name)), flush=True)
