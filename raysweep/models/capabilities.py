"""What a model can do. Analyses see a model through this file alone, in NumPy.

A unit is whatever is highlighted, and a document is an array of its units' ids.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any, Protocol

import numpy as np

from raysweep.arrays.corpus import Corpus
from raysweep.models.link import SIGMOID, Link


class Capability(Flag):
    SCORE = auto()
    """Logits for a document with some units removed or replaced."""
    DELETE_CHEAPLY = auto()
    """Leaving out each unit in turn costs a few passes in all."""
    FEW_UNITS = auto()
    """It is given text and no more is assumed, so its calls are counted and its units are as coarse as will do."""
    INPUT_GRADIENT = auto()
    SCALE_INPUTS = auto()
    """Gradients on the way from a baseline to the input, cheaply enough to take dozens."""
    DIFFERENTIATE = INPUT_GRADIENT | SCALE_INPUTS
    CITE = auto()
    """It can be asked which units it relied on."""
    REWORD = auto()
    """Another prompt gives other attention."""
    EXPOSE_ATTENTION = auto()
    ATTEND_PER_LABEL = auto()
    SPECIAL_TOKENS = auto()
    """Some attention may fall on tokens that belong to no unit."""
    PERMUTE_ATTENTION = auto()
    """Logits when the units trade their attention."""
    SUBSTITUTE_ATTENTION = auto()
    """Logits under any other attention."""
    SELF_ATTENTION = auto()
    """Every layer's attention between all positions, with its gradient."""
    PROPAGATE_RELEVANCE = auto()
    CONTRIBUTE = auto()
    """The logit is a sum with a term for each unit."""
    UNIT_LOGITS = auto()
    """Each unit has a logit, and their mean under any attention is the document's."""
    LINEAR_HEAD = CONTRIBUTE | UNIT_LOGITS
    CONTEXT_FREE = auto()
    """A unit's logit and its share of attention depend on no neighbour, so a variant needs no pass."""
    BAG_OF_WORDS = auto()
    """Each word has a coefficient, and counts once however often it occurs."""
    RETRAIN = auto()
    LEARN_ATTENTION = auto()
    """Training again under another seed gives other attention."""
    WRITE = auto()
    """Its labels are statements that it wrote."""


ON_TEXT = Capability.SCORE | Capability.FEW_UNITS


class Head(Protocol):
    """One document's logits under other attentions, by the model's own arithmetic."""

    def __call__(self, attentions: Any) -> Any:
        """(attentions, labels) from (attentions, units), as tensors that can be differentiated."""

    def logits_under(self, attention: np.ndarray) -> np.ndarray:
        """(…, labels) from (…, units)."""

    def tensor(self, values: np.ndarray) -> Any:
        """On the model's device, and in its precision."""


class Gradients(Protocol):
    """Of some documents' probabilities, at each unit's embedding."""

    flows_through_attention: bool

    def importances(self, imposed: np.ndarray | None = None, *, flowing: bool = False) -> np.ndarray:
        """(documents, units): abs(∂ŷ/∂e[t] · e[t]), summed over labels, with attention held fixed unless `flowing`."""


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What a model makes of one document. Each field after `logits` is None without its capability."""

    units: np.ndarray
    logits: np.ndarray  # (labels,)
    attention: np.ndarray | Any = None  # (units,)
    head: Head | Any = None
    unit_logits: np.ndarray | Any = None  # (units, labels)
    contributions: np.ndarray | None = None
    """(units, labels), where they do not follow from `unit_logits`."""
    special_attention: float | None = None
    """The share that fell on no unit. `attention` divides the rest."""
    permuted: Callable[[np.ndarray], np.ndarray] | None = None
    """Stands in for `head` where attention can only be permuted."""

    @classmethod
    def with_specials(cls, units: np.ndarray, logits: np.ndarray, on_units: np.ndarray, **more: Any) -> "Reading":
        """From the attention that fell on the units, which may sum to less than 1."""
        attention = on_units / on_units.sum() if on_units.any() else np.full(len(units), 1 / len(units))
        elsewhere = max(round(1 - on_units.sum(), 6), 0.0)
        return cls(units=units, logits=logits, attention=attention, special_attention=elsewhere, **more)

    def logits_permuted(self, orders: np.ndarray) -> np.ndarray:
        """(orders, labels), when each unit takes the attention of the one that an order names in its place."""
        return self.permuted(orders) if self.permuted else self.logits_under(self.attention[orders])

    def logits_under(self, attention: np.ndarray) -> np.ndarray:
        return self.head.logits_under(attention) if self.unit_logits is None else attention @ self.unit_logits


class Model(ABC):
    """Every model can score. Token caps bound memory, and bear on no result."""

    labels: int
    link: Link = SIGMOID
    noise: float = 0
    """The SD of its log odds for one document."""
    removal_counts: Sequence[int] = ()
    """How many of the top units its test removes, if not shares of them all."""

    @property
    def capabilities(self) -> Capability:
        return Capability.SCORE

    @property
    def per_label(self) -> bool:
        return Capability.ATTEND_PER_LABEL in self.capabilities

    @abstractmethod
    def logits_of(self, documents: Sequence[np.ndarray], token_cap: int) -> np.ndarray:
        """(documents, labels)"""

    def corpus_logits(self, corpus: Corpus, rows: np.ndarray, token_cap: int) -> np.ndarray:
        """(rows, labels)"""
        return self.logits_of([corpus.document(row) for row in rows], token_cap).reshape(-1, self.labels)

    def read(
        self, corpus: Corpus, rows: np.ndarray, token_cap: int, *, keep_graph: bool = False
    ) -> Iterator[tuple["Model", list[Reading], Gradients | None]]:
        """One pass over a batch, for all analyses. With attention per label: each label in turn, as a model itself."""
        documents = [corpus.document(row) for row in rows]
        pairs = zip(documents, self.logits_of(documents, token_cap), strict=True)
        yield self, [Reading(units=units, logits=logits) for units, logits in pairs], None

    def leave_one_out(self, units: np.ndarray, token_cap: int) -> np.ndarray:
        """(units, labels): the logits with each unit deleted in turn. A document of one unit is left as it is."""
        if len(units) == 1:
            return self.logits_of([units], token_cap)
        logits = self._quick_deletions(units, token_cap)
        left = np.flatnonzero(np.isnan(logits[:, 0]))
        at_once = max(1, token_cap // len(units))
        for some in (left[start : start + at_once] for start in range(0, len(left), at_once)):
            logits[some] = self.logits_of([np.delete(units, unit) for unit in some], token_cap)
        return logits

    def leave_each_out(self, documents: Sequence[np.ndarray], token_cap: int) -> list[np.ndarray]:
        return [self.leave_one_out(units, token_cap) for units in documents]

    @property
    def is_steady(self) -> bool:
        return not self.noise

    def asked_again(self, turn: int) -> "Model":
        """With noise that is independent of every other turn's, for a model that remembers its calls."""
        return self

    def keep_answers(self) -> None:  # noqa: B027
        """Called when a piece of work ends or fails, for a model that remembers its calls."""

    def _quick_deletions(self, units: np.ndarray, token_cap: int) -> np.ndarray:
        """NaN for each unit whose deletion needs a whole pass."""
        return np.full((len(units), self.labels), np.nan)


class LinearHead(Protocol):
    def unit_terms(self, documents: Sequence[np.ndarray], token_cap: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each document, its units' finite scores, whose softmax is the attention, and (units, labels) logits."""


class BagOfWords(Protocol):
    def coefficients(self, units: np.ndarray) -> np.ndarray:
        """(units, labels)"""

    def without_each_word(self, units: np.ndarray) -> np.ndarray:
        """(units, labels): the logits with every copy of each unit's word deleted."""


class HeldAttention(Protocol):
    def gradients(self, documents: Sequence[np.ndarray]) -> Gradients: ...


class SelfAttention(Protocol):
    """Each gives a score a unit, for each document and its label."""

    def rollout(self, documents: Sequence[np.ndarray], labels: Sequence[int], token_cap: int) -> list[np.ndarray]: ...

    def gradient_rollout(
        self, documents: Sequence[np.ndarray], labels: Sequence[int], positive: Sequence[bool], token_cap: int
    ) -> list[np.ndarray]:
        """For the label where `positive`, and against it elsewhere."""

    def relevance(self, documents: Sequence[np.ndarray], labels: Sequence[int], token_cap: int) -> list[np.ndarray]:
        """Needs PROPAGATE_RELEVANCE."""


class InputGradients(Protocol):
    def input_gradients(
        self, documents: Sequence[np.ndarray], labels: Sequence[int], token_cap: int
    ) -> list[np.ndarray]:
        """For each document, (units,): ∂L/∂e[t] · e[t] for its label's log odds L."""


class Citing(Protocol):
    def cited(
        self, documents: Sequence[np.ndarray], labels: Sequence[int], positive: Sequence[bool], token_cap: int
    ) -> list[np.ndarray]:
        """For each document, (units,): over 0 for those that it gives as its reason for or against the label."""


class Writing(Protocol):
    def overlap(self, labels: Sequence[int]) -> list[np.ndarray]:
        """For each statement, (units,): how far their words are alike."""


class Differentiable(ABC):
    """Mixed into a model that can have DIFFERENTIATE."""

    def input_gradients(
        self, documents: Sequence[np.ndarray], labels: Sequence[int], token_cap: int
    ) -> list[np.ndarray]:
        return [path[0] for path in self.scaled_gradients(documents, labels, np.ones(1), token_cap)]

    @property
    def has_mask(self) -> bool:
        """Whether it has a mask token."""
        return False

    @abstractmethod
    def scaled_gradients(
        self,
        documents: Sequence[np.ndarray],
        labels: Sequence[int],
        scales: np.ndarray,
        token_cap: int,
        *,
        from_mask: bool = False,
    ) -> list[np.ndarray]:
        """For each document, (scales, units): ∂L/∂e[t] · e[t] for its label's log odds L, with every embedding scaled.

        Embeddings are measured and scaled from zero, or from the mask token's.
        """

    @abstractmethod
    def gradient_norms(
        self, documents: Sequence[np.ndarray], labels: Sequence[int], token_cap: int
    ) -> list[np.ndarray]:
        """For each document, (units,): the length of the vector ∂L/∂e[t] ⊙ e[t]."""
