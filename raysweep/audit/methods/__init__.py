"""The explanation methods by name. Erasure, its columns, the leaderboard and the report all follow this table."""

from raysweep.audit.methods import (
    attention,
    attingrad,
    chefer,
    cited,
    coefficient,
    contribution,
    gradient,
    integrated,
    loo,
    lrp,
    random,
    rollout,
    surrogate,
)

METHODS = {
    "attention": attention.METHOD,
    "contribution": contribution.METHOD,
    "coefficient": coefficient.METHOD,
    "gradient": gradient.METHOD,
    "attingrad": attingrad.METHOD,
    "rollout": rollout.METHOD,
    "chefer": chefer.METHOD,
    "lrp": lrp.METHOD,
    "integrated": integrated.METHOD,
    "loo": loo.METHOD,
    "surrogate": surrogate.METHOD,
    "cited": cited.METHOD,
    "random": random.METHOD,
}
