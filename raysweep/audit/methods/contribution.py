"""Attention × each unit's calibrated log odds. A document's contributions sum to its own."""

import numpy as np

from raysweep.audit.methods.base import Method, Sample
from raysweep.models.capabilities import Capability


def _scores(sample: Sample) -> list[np.ndarray]:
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


METHOD = Method(
    title="Contribution",
    meaning="how far each {unit} raises or lowers the prediction",
    scores=_scores,
    needs=Capability.CONTRIBUTE,
    signed=True,
)
