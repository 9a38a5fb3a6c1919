"""Gradient × input of the label's logit: where the path of integrated gradients ends."""

from raysweep.audit.methods.base import Method
from raysweep.audit.methods.integrated import along_the_path
from raysweep.models.capabilities import Capability

METHOD = Method(
    title="Gradient × input",
    scores=lambda sample: [path[-1] for path in along_the_path(sample)],
    needs=Capability.DIFFERENTIATE,
    has_tau=False,  # the gradient analysis has its own
    reference_with=Capability.DIFFERENTIATE,
)
