"""The explanation methods by name. Erasure, its columns, the verdict and the report all follow this table."""

from raysweep.audit.methods import attention, gradient, integrated, loo, random

METHODS = {
    "attention": attention.METHOD,
    "gradient": gradient.METHOD,
    "integrated": integrated.METHOD,
    "loo": loo.METHOD,
    "random": random.METHOD,
}
