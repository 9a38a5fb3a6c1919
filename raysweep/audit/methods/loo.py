"""The fall in the label's probability when a unit is deleted."""

import numpy as np

from raysweep.audit.methods.base import Method, Sample
from raysweep.audit.settings import Setting
from raysweep.models.capabilities import Capability


def _scores(sample: Sample) -> list[np.ndarray] | None:
    model = sample.model
    if not (sample.settings["slow_leave_one_out"] or Capability.DELETE_CHEAPLY in model.capabilities):
        return None
    falls = {
        position: model.link(document.logits) - model.link(model.leave_one_out(document.units, sample.token_cap))
        for position, document in {document.position: document for document, _ in sample.pairs}.items()
    }
    return [falls[document.position][:, label] for document, label in sample.pairs]


METHOD = Method(
    title="Leave-one-out",
    scores=_scores,
    needs=Capability.SCORE,
    settings=[Setting("slow_leave_one_out", False)],
    reference_with=Capability.DELETE_CHEAPLY,
)
