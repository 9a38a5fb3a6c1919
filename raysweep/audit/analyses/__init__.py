"""The analyses by name, in the order of their columns. Reading this table imports no torch."""

from raysweep.audit.analyses import adversaries, agreement, counterfactuals, drops, erasure, explanations, recorded
from raysweep.audit.settings import SAMPLE_SETTINGS

ANALYSES = {
    "attention": recorded.ATTENTION,
    "gradient": agreement.GRADIENT,
    "permutation": counterfactuals.PERMUTATION,
    "adversary": adversaries.ADVERSARY,
    "search": adversaries.SEARCH,
    "logodds": counterfactuals.LOGODDS,
    "capped": adversaries.CAPPED,
    "unique": adversaries.UNIQUE,
    "evidence": agreement.EVIDENCE,
    "erasure": erasure.ANALYSIS,
    "explanations": explanations.ANALYSIS,
    "tight": adversaries.TIGHT,
    "calibrated": recorded.CALIBRATED,
    "drops": drops.ANALYSIS,
    "specials": recorded.SPECIALS,
}
SETTINGS = {
    setting.name: setting for one in ANALYSES.values() for setting in (*one.settings, *one.switches, *SAMPLE_SETTINGS)
}
