"""The explanation methods by name. Erasure, its columns, the leaderboard and the report all follow this table."""

from raysweep.audit.methods import deletions, direct, gradients, layers

METHODS = {
    "attention": direct.ATTENTION,
    "contribution": direct.CONTRIBUTION,
    "coefficient": direct.COEFFICIENT,
    "gradient": gradients.GRADIENT,
    "attingrad": gradients.ATTINGRAD,
    "rollout": layers.ROLLOUT,
    "chefer": layers.CHEFER,
    "lrp": layers.LRP,
    "integrated": gradients.INTEGRATED,
    "loo": deletions.LOO,
    "surrogate": deletions.SURROGATE,
    "cited": direct.CITED,
    "overlap": direct.OVERLAP,
    "random": direct.RANDOM,
}


def method_name(method: str) -> str:
    """Within a sentence. A supplied explanation has the name that its user gave it."""
    return METHODS[method].title if method in METHODS else method
