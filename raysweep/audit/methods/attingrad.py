"""Attention × the length of gradient × input (Edin et al., 2024)."""

import numpy as np

from raysweep._util.references import Reference
from raysweep.audit.methods.base import Method, Sample
from raysweep.models.capabilities import Capability


def _scores(sample: Sample) -> list[np.ndarray]:
    norms = sample.differentiable.gradient_norms(sample.units, sample.labels, sample.token_cap)
    return [document.attention * norm for (document, _), norm in zip(sample.pairs, norms, strict=True)]


METHOD = Method(
    title="Attention × gradient",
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
