"""The analyses by name, in the order of their columns. Reading this table imports no torch."""

from raysweep.audit.analyses import (
    adversary,
    attention,
    calibrated,
    capped,
    erasure,
    evidence,
    explanations,
    gradient,
    logodds,
    permutation,
    search,
    specials,
    tight,
    unique,
)
from raysweep.audit.settings import SAMPLE_SETTINGS

ANALYSES = {
    "attention": attention.ANALYSIS,
    "gradient": gradient.ANALYSIS,
    "permutation": permutation.ANALYSIS,
    "adversary": adversary.ANALYSIS,
    "search": search.ANALYSIS,
    "logodds": logodds.ANALYSIS,
    "capped": capped.ANALYSIS,
    "unique": unique.ANALYSIS,
    "evidence": evidence.ANALYSIS,
    "erasure": erasure.ANALYSIS,
    "explanations": explanations.ANALYSIS,
    "tight": tight.ANALYSIS,
    "calibrated": calibrated.ANALYSIS,
    "specials": specials.ANALYSIS,
}
SETTINGS = {
    setting.name: setting for one in ANALYSES.values() for setting in (*one.settings, *one.switches, *SAMPLE_SETTINGS)
}
