"""Gradient × input of the label's log odds."""

from typing import cast

from raysweep.audit.methods.base import Method
from raysweep.models.capabilities import Capability, InputGradients

METHOD = Method(
    title="Gradient × input",
    scores=lambda sample: cast(InputGradients, sample.model).input_gradients(
        sample.units, sample.labels, sample.token_cap
    ),
    needs=Capability.INPUT_GRADIENT,
    signed=True,
    passes=lambda *_: 2,
    has_tau=False,  # the gradient analysis has its own
)
