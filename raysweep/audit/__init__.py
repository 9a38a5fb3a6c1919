"""Per-document tests of attention. Nothing here needs Ray or spaCy."""

from raysweep.audit.adversary import Adversary, exact_adversary
from raysweep.audit.measures import jsd

__all__ = ["Adversary", "exact_adversary", "jsd"]
