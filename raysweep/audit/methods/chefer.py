"""Rollout of attention × its gradient, where that speaks for the predicted class (Chefer et al., 2021)."""

import numpy as np

from raysweep.audit.methods.base import Method, Sample
from raysweep.models.capabilities import Capability


def _scores(sample: Sample) -> list[np.ndarray]:
    positive = [
        (one.calibration.positive if one.calibration else sample.model.link(one.logits) >= 0.5)[label]
        for one, label in sample.pairs
    ]
    return sample.self_attention.gradient_rollout(sample.units, sample.labels, positive, sample.token_cap)


METHOD = Method(title="Chefer's relevance", scores=_scores, needs=Capability.SELF_ATTENTION, passes=lambda *_: 2)
