"""The methods that follow the gradient of a label's log odds."""

from typing import cast

import numpy as np
from numpy.polynomial.legendre import leggauss

from raysweep.audit.methods.base import Method, Sample
from raysweep.audit.settings import Setting
from raysweep.literature import Reference
from raysweep.models.capabilities import Capability, InputGradients

GRADIENT = Method(
    title="gradient × input",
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
"""Gradient × input of the label's log odds."""


def _scores(sample: Sample) -> list[np.ndarray]:
    norms = sample.differentiable.gradient_norms(sample.units, sample.labels, sample.token_cap)
    return [document.attention * norm for (document, _), norm in zip(sample.pairs, norms, strict=True)]


ATTINGRAD = Method(
    title="attention × gradient",
    meaning="attention, scaled by how sensitive the prediction is to each {unit}",
    reference=Reference(
        "edin2024",
        "Edin, Joakim and Maistro, Maria and Maaløe, Lars and others",
        2024,
        "An Unsupervised Approach to Achieve Supervised-Level Explainability in Healthcare Records",
        "Proceedings of EMNLP",
    ),
    scores=_scores,
    needs=Capability.DIFFERENTIATE | Capability.EXPOSE_ATTENTION,
    passes=lambda *_: 2,
)
"""Attention × the length of gradient × input (Edin et al., 2024)."""


def _integral(sample: Sample, *, from_mask: bool) -> list[np.ndarray]:
    nodes, weights = leggauss(sample.settings["integration_steps"])
    paths = sample.differentiable.scaled_gradients(
        sample.units, sample.labels, (nodes + 1) / 2, sample.token_cap, from_mask=from_mask
    )
    return [weights / 2 @ path for path in paths]


INTEGRATED = Method(
    title="integrated gradients",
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
"""Integrated gradients of the label's log odds, by Gauss-Legendre quadrature, from the mask token or else zero."""
