"""What an explanation method declares, and what it is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from raysweep.audit.documents import Document
from raysweep.audit.measures import removal_counts
from raysweep.audit.settings import Setting
from raysweep.literature import Reference
from raysweep.models.capabilities import BagOfWords, Capability, Differentiable, LinearHead, Model, SelfAttention


@dataclass(frozen=True)
class Sample:
    model: Model
    pairs: Sequence[tuple[Document, int]]
    """Each document to explain, with the label."""
    settings: Mapping[str, Any]
    token_cap: int
    shared: dict[str, Any] = field(default_factory=dict)
    """Work that is needed twice."""

    # The model, for those who have asked for the capability.
    @property
    def differentiable(self) -> Differentiable:
        return cast(Differentiable, self.model)

    @property
    def linear_head(self) -> LinearHead:
        return cast(LinearHead, self.model)

    @property
    def bag_of_words(self) -> BagOfWords:
        return cast(BagOfWords, self.model)

    @property
    def self_attention(self) -> SelfAttention:
        return cast(SelfAttention, self.model)

    @property
    def units(self) -> list[np.ndarray]:
        return [document.units for document, _ in self.pairs]

    def removal_counts(self, units: int) -> np.ndarray:
        """At each level of the test. One unit always stays."""
        return np.minimum(self.model.removal_counts, units - 1) if self.model.removal_counts else removal_counts(units)

    @property
    def labels(self) -> list[int]:
        return [label for _, label in self.pairs]

    @property
    def positive(self) -> list[bool]:
        """Each pair's predicted class."""
        return [
            bool((one.calibration.positive if one.calibration else self.model.link(one.logits) >= 0.5)[label])
            for one, label in self.pairs
        ]


Scores = Callable[[Sample], list[np.ndarray] | None]


@dataclass(frozen=True, kw_only=True)
class Method:
    title: str
    """As it reads within a sentence."""
    meaning: str = ""
    """What it highlights, for a clinician. `{unit}` stands for "word", "hour" and so on."""
    reference: Reference | None = None
    scores: Scores
    """For each pair, a score a unit. None where the settings leave the method out."""
    needs: Capability
    signed: bool = False
    """Whether a score over 0 speaks for the label, and one under 0 against. If not, its size alone counts."""
    passes: Callable[[Mapping[str, Any], int], float] = lambda settings, units: 1
    """Its cost for a document of so many units, counting a backward pass as one more and no short cut."""
    settings: Sequence[Setting] = ()
    revision: int = 1
    """Raise this when a change alters its scores."""
    has_tau: bool = True
    """Whether erasure stores its rank correlation with attention."""
    for_columns: Scores | None = None
    """The scores that its columns of `instances` were first defined by, if those differ."""
