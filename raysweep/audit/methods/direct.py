"""The methods that take what the model itself gives, and the random control."""

from typing import cast

import numpy as np

from raysweep.audit.methods.base import Method, Sample
from raysweep.models.capabilities import Capability, Citing, Writing

ATTENTION = Method(
    title="attention",
    meaning="the weight that the model gives each {unit}",
    scores=lambda sample: [document.attention for document, _ in sample.pairs],
    needs=Capability.EXPOSE_ATTENTION,
    has_tau=False,
)
"""The model's attention."""
CITED = Method(
    title="its own citations",
    meaning="what the model says it relied on",
    scores=lambda sample: cast(Citing, sample.model).cited(
        sample.units, sample.labels, sample.positive, sample.token_cap
    ),
    needs=Capability.CITE,
    passes=lambda *_: 2,  # the prompt again, and a short reply
)
"""The model's own account: what it cites for a statement, or names when it is asked what it relied on."""
OVERLAP = Method(
    title="word overlap",
    meaning="how many of a statement's words each {unit} has, without asking the model",
    scores=lambda sample: cast(Writing, sample.model).overlap(sample.labels),
    needs=Capability.WRITE,
    passes=lambda *_: 0,
    has_tau=False,
)
RANDOM = Method(
    title="random",
    scores=lambda sample: [np.zeros(len(document.units)) for document, _ in sample.pairs],
    needs=Capability.SCORE,
    passes=lambda *_: 0,
    has_tau=False,
)
"""The control. Every unit ties, and ties fall at random."""


def _contribution_scores(sample: Sample) -> list[np.ndarray]:
    found, link = [], sample.model.link
    for document, label in sample.pairs:
        if document.contributions is not None:
            found.append(link.towards(label, document.logits, document.contributions))
            continue
        log_odds = link.log_odds(document.logits)[label]
        log_odds = log_odds + link.towards(label, document.logits, document.unit_logits - document.logits)
        # With the model's own zero, moving its bias would change which units lead.
        log_odds = document.calibration[label].log_odds(log_odds) if document.calibration else log_odds
        found.append(document.attention * log_odds)
    return found


CONTRIBUTION = Method(
    title="contribution",
    meaning="how far each {unit} raises or lowers the prediction",
    scores=_contribution_scores,
    needs=Capability.CONTRIBUTE,
    signed=True,
)
"""Attention × each unit's calibrated log odds. A document's contributions sum to its own."""


def _coefficient_scores(sample: Sample) -> list[np.ndarray]:
    towards, coefficients = sample.model.link.towards, sample.bag_of_words.coefficients
    return [towards(label, document.logits, coefficients(document.units)) for document, label in sample.pairs]


COEFFICIENT = Method(
    title="coefficients",
    meaning="the regression's own weight for each {unit}",
    scores=_coefficient_scores,
    needs=Capability.BAG_OF_WORDS,
    signed=True,
    has_tau=False,
)
"""A regression's coefficient for each unit's word."""
