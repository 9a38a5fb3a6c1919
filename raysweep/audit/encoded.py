"""A batch encoded once, for all the analyses to share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from raysweep._util.arrays import as_float64
from raysweep.audit.gradients import Gradients
from raysweep.audit.measures import as_distribution, output_change
from raysweep.models.auditable import Auditable
from raysweep.units.corpus import Batch

_TOKENS_AT_ONCE = 32_768


@dataclass(frozen=True)
class Document:
    position: int
    """Its place in the test set, which seeds its randomness: results depend on neither shard nor batch."""
    text: np.ndarray  # (tokens,) of ids
    attention: np.ndarray  # (tokens,)
    linear_terms: np.ndarray | None
    """Its token logits, if the head is linear in the attention."""
    states: Tensor  # (tokens, hidden)
    head: Callable[[Tensor, Tensor], Tensor]
    """The model's `document_logits`."""
    weights: np.ndarray
    """(labels,): its weight in each label's sample, or 0."""
    evidence: np.ndarray
    """(spans, 3): a label, and the start and stop of tokens that are marked as evidence for it."""
    explanations: np.ndarray
    """(spans, 5): a label, the start and stop of some tokens, which explanation scores them, and its score."""

    @property
    def token_logits(self) -> np.ndarray:
        """(tokens, labels)"""
        if self.linear_terms is None:
            raise ValueError("This analysis needs a head that is linear in the attention.")
        return self.linear_terms

    @cached_property
    def logits(self) -> np.ndarray:
        return self.logits_under(self.attention)

    def generator(self, seed: int) -> np.random.Generator:
        return np.random.default_rng([seed, self.position])

    def logits_under(self, attention: np.ndarray) -> np.ndarray:
        """(…, labels) from (…, tokens)."""
        return self._by_the_head(attention) if self.linear_terms is None else attention @ self.linear_terms

    def largest_change(self, attention: np.ndarray) -> float:
        """The largest Δŷ over labels under `attention`, from the model's states and head rather than token logits."""
        return float(output_change(*self._by_the_head(np.stack([attention, self.attention]))).max())

    @torch.no_grad()
    def _by_the_head(self, attention: np.ndarray) -> np.ndarray:
        rows = torch.tensor(attention, device=self.states.device).view(-1, len(self.text))
        logits = [self.head(self.states, some) for some in rows.split(max(2, _TOKENS_AT_ONCE // len(self.text)))]
        return as_float64(torch.cat(logits)).reshape(*attention.shape[:-1], -1)


@dataclass(frozen=True, kw_only=True)
class Extras:
    """What some analyses need besides the model and the documents."""

    word_scores: np.ndarray | None = None
    """The regression's score for each token id; (labels, token ids) for attention per label."""
    sample: np.ndarray | None = None
    """(test documents, labels) weights. Without them, every document is in every label's sample."""
    evidence: np.ndarray = field(default_factory=lambda: np.empty((0, 4), int))
    """A test document, and then a row of `Document.evidence`."""
    explanations: np.ndarray = field(default_factory=lambda: np.empty((0, 6)))
    """A test document, and then a row of `Document.explanations`."""

    def for_label(self, label: int) -> "Extras":
        def own(spans: np.ndarray) -> np.ndarray:
            spans = spans[spans[:, 1] == label]
            spans[:, 1] = 0
            return spans

        return Extras(
            word_scores=None if self.word_scores is None else self.word_scores[label],
            sample=None if self.sample is None else self.sample[:, [label]],
            evidence=own(self.evidence),
            explanations=own(self.explanations),
        )


@dataclass(frozen=True)
class Encoded:
    """Under one attention: all of a model's labels, or one that has its own."""

    model: Auditable
    documents: list[Document]
    word_scores: np.ndarray | None
    token_cap: int
    gradients: Gradients | None
    """The encoding itself, if it was kept differentiable."""

    def sampled(self) -> "Encoded":
        return replace(self, documents=[one for one in self.documents if one.weights.any()], gradients=None)


def encode(
    model: Auditable,
    batch: Batch,
    positions: Sequence[int],
    extras: Extras,
    token_cap: int,
    *,
    keep_graph: bool = False,
) -> Iterator[Encoded]:
    """Once for each attention that the model has."""
    # A local encoder is cheap to run twice, and its plain pass gives equal words exactly equal attention.
    gradients = Gradients(model, batch) if keep_graph and model.reach is None else None
    with torch.no_grad():
        states = gradients.states if gradients else model.encode(batch)
        attention = model.attend(states, batch)
        terms, dense = model.token_logits(states, attention), states.dense().detach()
    ids, lengths = batch.ids.cpu().numpy(), batch.lengths.tolist()

    def under(model: Auditable, attention: Tensor, terms: Tensor | None, extras: Extras) -> list[Document]:
        weights, token_logits = as_float64(attention), None if terms is None else as_float64(terms)
        return [
            Document(
                position,
                ids[row, :length],
                as_distribution(weights[row, :length], "attention"),
                None if token_logits is None else token_logits[row, :length],
                dense[row, :length],
                model.document_logits,
                np.ones(model.labels) if extras.sample is None else extras.sample[position],
                *(spans[spans[:, 0] == position, 1:] for spans in (extras.evidence, extras.explanations)),
            )
            for row, (position, length) in enumerate(zip(positions, lengths, strict=True))
        ]

    if not model.per_label:
        yield Encoded(model, under(model, attention, terms, extras), extras.word_scores, token_cap, gradients)
        return
    for label in range(model.labels):
        alone, own = model.for_label(label), extras.for_label(label)
        documents = under(alone, attention[:, label], None if terms is None else terms[..., [label]], own)
        yield Encoded(alone, documents, own.word_scores, token_cap, gradients and gradients.for_label(label, alone))
