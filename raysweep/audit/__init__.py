"""Per-document tests of attention. Nothing here needs Ray or spaCy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from raysweep.audit.adversary import Adversary, exact_adversary
from raysweep.audit.measures import jsd

if TYPE_CHECKING:
    from raysweep.audit.notebook import audit_model
    from raysweep.models.custom.protocol import AttentionModel

__all__ = ["Adversary", "AttentionModel", "audit_model", "exact_adversary", "jsd"]

# These bring in torch, which the others do without.
_ON_FIRST_USE = {"audit_model": "raysweep.audit.notebook", "AttentionModel": "raysweep.models.custom.protocol"}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_ON_FIRST_USE[name]), name)
