"""Integrated gradients of the label's logit, from embeddings of zero and by Gauss-Legendre quadrature."""

from typing import cast

import numpy as np
from numpy.polynomial.legendre import leggauss

from raysweep.audit.methods.base import Method, Sample
from raysweep.audit.settings import Setting
from raysweep.models.capabilities import Capability, Differentiable


def along_the_path(sample: Sample) -> list[np.ndarray]:
    """For each pair, (steps + 1, units): gradient × input at each node, and then at the document itself."""
    if "path" not in sample.shared:
        scales = np.append((leggauss(sample.settings["integration_steps"])[0] + 1) / 2, 1.0)
        documents, labels = [document.units for document, _ in sample.pairs], [label for _, label in sample.pairs]
        sample.shared["path"] = cast(Differentiable, sample.model).scaled_gradients(
            documents, labels, scales, sample.token_cap
        )
    return sample.shared["path"]


def _scores(sample: Sample) -> list[np.ndarray]:
    weights = leggauss(sample.settings["integration_steps"])[1]
    return [weights / 2 @ path[:-1] for path in along_the_path(sample)]


METHOD = Method(
    title="Integrated gradients",
    scores=_scores,
    needs=Capability.DIFFERENTIATE,
    settings=[Setting("integration_steps", 16, ge=1, le=1000)],
    reference_with=Capability.DIFFERENTIATE,
)
