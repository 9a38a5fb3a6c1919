"""The control. Every unit ties, and ties fall at random."""

import numpy as np

from raysweep.audit.methods.base import Method
from raysweep.models.capabilities import Capability

METHOD = Method(
    title="Random",
    scores=lambda sample: [np.zeros(len(document.units)) for document, _ in sample.pairs],
    needs=Capability.SCORE,
    passes=lambda *_: 0,
    has_tau=False,
)
