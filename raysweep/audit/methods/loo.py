"""The fall in the label's log odds when a unit is deleted."""

from collections.abc import Callable

import numpy as np

from raysweep._util.references import Reference
from raysweep.audit.methods.base import Method, Sample
from raysweep.audit.settings import Setting
from raysweep.models.capabilities import Capability


def is_affordable(sample: Sample) -> bool:
    return sample.settings["slow_leave_one_out"] or Capability.DELETE_CHEAPLY in sample.model.capabilities


def _falls(sample: Sample, measure: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray] | None:
    if not is_affordable(sample):
        return None
    without = sample.shared.setdefault("loo", {})
    for document, _ in sample.pairs:
        if document.position not in without:
            without[document.position] = sample.model.leave_one_out(document.units, sample.token_cap)
    return [(measure(one.logits) - measure(without[one.position]))[:, label] for one, label in sample.pairs]


METHOD = Method(
    title="Leave-one-out",
    meaning="how far the prediction moves when each {unit} alone is removed",
    reference=Reference(
        "li2016",
        "Li, Jiwei and Monroe, Will and Jurafsky, Dan",
        2016,
        "Understanding Neural Networks through Representation Erasure",
        "arXiv:1612.08220",
        "misc",
    ),
    scores=lambda sample: _falls(sample, sample.model.link.log_odds),
    needs=Capability.SCORE,
    signed=True,
    passes=lambda _, units: 1 + units,
    settings=[Setting("slow_leave_one_out", False)],
    for_columns=lambda sample: _falls(sample, sample.model.link),
)
