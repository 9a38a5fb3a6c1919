"""Integrated gradients of the label's log odds, by Gauss-Legendre quadrature, from the mask token or else zero."""

import numpy as np
from numpy.polynomial.legendre import leggauss

from raysweep._util.references import Reference
from raysweep.audit.methods.base import Method, Sample
from raysweep.audit.settings import Setting
from raysweep.models.capabilities import Capability


def _integral(sample: Sample, *, from_mask: bool) -> list[np.ndarray]:
    nodes, weights = leggauss(sample.settings["integration_steps"])
    paths = sample.differentiable.scaled_gradients(
        sample.units, sample.labels, (nodes + 1) / 2, sample.token_cap, from_mask=from_mask
    )
    return [weights / 2 @ path for path in paths]


METHOD = Method(
    title="Integrated gradients",
    meaning="how far the prediction moves as each {unit} is faded in from nothing",
    reference=Reference(
        "sundararajan2017",
        "Sundararajan, Mukund and Taly, Ankur and Yan, Qiqi",
        2017,
        "Axiomatic Attribution for Deep Networks",
        "Proceedings of ICML",
    ),
    scores=lambda sample: _integral(sample, from_mask=sample.differentiable.has_mask),
    needs=Capability.DIFFERENTIATE,
    signed=True,
    passes=lambda settings, _: 2 * settings["integration_steps"],
    settings=[Setting("integration_steps", 16, ge=1, le=1000)],
    for_columns=lambda sample: _integral(sample, from_mask=False) if sample.differentiable.has_mask else None,
)
