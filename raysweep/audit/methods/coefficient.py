"""A regression's coefficient for each unit's word."""

from raysweep.audit.methods.base import Method
from raysweep.models.capabilities import Capability

METHOD = Method(
    title="Coefficients",
    scores=lambda sample: [sample.bag_of_words.coefficients(one.units)[:, label] for one, label in sample.pairs],
    needs=Capability.BAG_OF_WORDS,
    signed=True,
    has_tau=False,
)
