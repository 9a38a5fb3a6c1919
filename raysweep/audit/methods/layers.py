"""The methods that go back through a transformer's layers."""

import numpy as np

from raysweep.audit.methods.base import Method, Sample
from raysweep.literature import Reference
from raysweep.models.capabilities import Capability

ROLLOUT = Method(
    title="attention rollout",
    meaning="attention, followed back through every layer to each {unit}",
    reference=Reference(
        "abnar2020",
        "Abnar, Samira and Zuidema, Willem",
        2020,
        "Quantifying Attention Flow in Transformers",
        "Proceedings of ACL",
    ),
    scores=lambda sample: sample.self_attention.rollout(sample.units, sample.labels, sample.token_cap),
    needs=Capability.SELF_ATTENTION,
)
"""Attention carried back through every layer and its residual connection (Abnar and Zuidema, 2020)."""
LRP = Method(
    title="AttnLRP",
    meaning="each {unit}'s part in the prediction, traced back through the model's layers",
    reference=Reference(
        "achtibat2024",
        "Achtibat, Reduan and Hatefi, Sayed Mohammad Vakilzadeh and Dreyer, Maximilian and others",
        2024,
        "AttnLRP: Attention-Aware Layer-Wise Relevance Propagation for Transformers",
        "Proceedings of ICML",
    ),
    scores=lambda sample: sample.self_attention.relevance(sample.units, sample.labels, sample.token_cap),
    needs=Capability.PROPAGATE_RELEVANCE,
    signed=True,
    passes=lambda *_: 2,
)
"""Attention-aware layer-wise relevance propagation of the label's log odds (Achtibat et al., 2024)."""


def _scores(sample: Sample) -> list[np.ndarray]:
    return sample.self_attention.gradient_rollout(sample.units, sample.labels, sample.positive, sample.token_cap)


CHEFER = Method(
    title="Chefer's relevance",
    meaning="the part of every layer's attention to each {unit} that supports the prediction",
    reference=Reference(
        "chefer2021",
        "Chefer, Hila and Gur, Shir and Wolf, Lior",
        2021,
        "Generic Attention-Model Explainability for Interpreting Bi-Modal and Encoder-Decoder Transformers",
        "Proceedings of ICCV",
    ),
    scores=_scores,
    needs=Capability.SELF_ATTENTION,
    passes=lambda *_: 2,
)
"""Rollout of attention × its gradient, where that speaks for the predicted class (Chefer et al., 2021)."""
