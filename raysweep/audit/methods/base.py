"""What an explanation method declares, and what it is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from raysweep.audit.documents import Document
from raysweep.audit.settings import Setting
from raysweep.models.capabilities import Capability, Model


@dataclass(frozen=True)
class Sample:
    model: Model
    pairs: Sequence[tuple[Document, int]]
    """Each document to explain, with the label."""
    settings: Mapping[str, Any]
    token_cap: int
    shared: dict[str, Any] = field(default_factory=dict)
    """Work that one method leaves for another."""


@dataclass(frozen=True, kw_only=True)
class Method:
    title: str
    scores: Callable[[Sample], list[np.ndarray] | None]
    """For each pair, a score a unit, which may have a sign. None where the settings leave the method out."""
    needs: Capability
    settings: Sequence[Setting] = ()
    revision: int = 1
    """Raise this when a change alters its scores."""
    has_tau: bool = True
    """Whether erasure stores its rank correlation with attention."""
    reference_with: Capability | None = None
    """On a model that has this, `faithful` measures attention against the method."""
