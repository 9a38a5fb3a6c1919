"""The explanation methods by name. Erasure, its columns, the leaderboard and the report all follow this table."""

from raysweep.audit.methods import attention, attingrad, coefficient, contribution, gradient, integrated, loo, random

METHODS = {
    "attention": attention.METHOD,
    "contribution": contribution.METHOD,
    "coefficient": coefficient.METHOD,
    "gradient": gradient.METHOD,
    "attingrad": attingrad.METHOD,
    "integrated": integrated.METHOD,
    "loo": loo.METHOD,
    "random": random.METHOD,
}
