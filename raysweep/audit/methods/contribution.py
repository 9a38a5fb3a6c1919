"""Attention × each unit's calibrated log odds. A document's contributions sum to its own."""

import numpy as np

from raysweep.audit.methods.base import Method, Sample
from raysweep.models.capabilities import Capability


def _scores(sample: Sample) -> list[np.ndarray]:
    found = []
    for document, label in sample.pairs:
        log_odds = sample.model.link.log_odds(document.unit_logits)
        # With the model's own zero, moving its bias would change which units lead.
        log_odds = document.calibration.log_odds(log_odds) if document.calibration else log_odds
        found.append(document.attention * log_odds[:, label])
    return found


METHOD = Method(title="Contribution", scores=_scores, needs=Capability.LINEAR_HEAD, signed=True)
