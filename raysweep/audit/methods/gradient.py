"""Gradient × input of the label's log odds."""

import numpy as np

from raysweep.audit.methods.base import Method, Sample
from raysweep.models.capabilities import Capability


def _scores(sample: Sample) -> list[np.ndarray]:
    return [
        path[0]
        for path in sample.differentiable.scaled_gradients(sample.units, sample.labels, np.ones(1), sample.token_cap)
    ]


METHOD = Method(
    title="Gradient × input",
    scores=_scores,
    needs=Capability.DIFFERENTIATE,
    signed=True,
    passes=lambda *_: 2,
    has_tau=False,  # the gradient analysis has its own
)
