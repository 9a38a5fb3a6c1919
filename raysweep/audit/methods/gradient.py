"""Gradient × input of the label's log odds."""

from typing import cast

from raysweep._util.references import Reference
from raysweep.audit.methods.base import Method
from raysweep.models.capabilities import Capability, InputGradients

METHOD = Method(
    title="Gradient × input",
    meaning="how the prediction would move if each {unit} were turned up a little",
    reference=Reference(
        "shrikumar2016",
        "Shrikumar, Avanti and Greenside, Peyton and Shcherbina, Anna and Kundaje, Anshul",
        2016,
        "Not Just a Black Box: Learning Important Features Through Propagating Activation Differences",
        "arXiv:1605.01713",
        "misc",
    ),
    scores=lambda sample: cast(InputGradients, sample.model).input_gradients(
        sample.units, sample.labels, sample.token_cap
    ),
    needs=Capability.INPUT_GRADIENT,
    signed=True,
    passes=lambda *_: 2,
    has_tau=False,  # the gradient analysis has its own
)
