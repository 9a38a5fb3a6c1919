"""Rollout of attention × its gradient, where that speaks for the predicted class (Chefer et al., 2021)."""

import numpy as np

from raysweep.audit.methods.base import Method, Sample
from raysweep.models.capabilities import Capability


def _scores(sample: Sample) -> list[np.ndarray]:
    return sample.self_attention.gradient_rollout(sample.units, sample.labels, sample.positive, sample.token_cap)


METHOD = Method(title="Chefer's relevance", scores=_scores, needs=Capability.SELF_ATTENTION, passes=lambda *_: 2)
