"""The capabilities of any model that pools its states by attention, whether it was trained here or by the user."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from raysweep._util.arrays import as_distribution, as_float64
from raysweep.arrays.corpus import Corpus, under_cap
from raysweep.arrays.grid import Grid
from raysweep.models.batch import Batch
from raysweep.models.capabilities import Capability, Differentiable, Gradients, Model, Reading
from raysweep.models.devices import widest
from raysweep.models.fitting import denormals_flushed
from raysweep.models.pooled.encoders.base import States

_TOKENS_AT_ONCE = 32_768
# Stands for a score of −∞. Such units get no attention while any other is left, and then share it equally.
_LEAST_SCORE = -1e6


class PooledModel(nn.Module, Model, Differentiable):
    """Its states go to a linear `head`. A user's model has its own head, and replaces the methods that use this one."""

    head: nn.Linear
    grid: Grid | None = None
    """A model of series is always given whole examples of this, and answers for the units that were asked about."""

    @property
    def reach(self) -> int | None:
        """How many tokens to either side a state depends on; None if there is no known limit."""
        return None

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def dtype(self) -> torch.dtype:
        return next(self.parameters()).dtype

    @property
    @abstractmethod
    def embedding_size(self) -> int: ...

    @abstractmethod
    def encode(self, batch: Batch, scale: Tensor | None = None) -> States:
        """`scale`, of shape (documents, tokens) or (documents, tokens, embedding size), multiplies the embeddings."""

    def encode_from_mask(self, batch: Batch, scale: Tensor) -> States:
        """`scale` multiplies each embedding's difference from the mask token's."""
        raise ValueError("This model has no mask token.")

    @abstractmethod
    def attention_scores(self, states: States, batch: Batch) -> Tensor:
        """Their softmax is the attention."""

    def attend(self, states: States, batch: Batch) -> Tensor:
        """(documents, tokens), or (documents, labels, tokens) per label. Zero at padding."""
        return self.attention_scores(states, batch).softmax(dim=-1)

    def logits_under(self, attention: Tensor, states: States) -> Tensor:
        """(documents, labels). A linear head can go first, so that only `labels` numbers a token are pooled."""
        token_logits = states.map(self.head).dense()
        if self.per_label:
            return (attention * token_logits.transpose(1, 2)).sum(dim=-1)
        return (attention[:, None] @ token_logits)[:, 0]

    def token_logits(self, states: States, attention: Tensor) -> Tensor | None:
        """(documents, tokens, labels), whose mean under any attention is the logit; None if the head has no such."""
        return states.map(self.head).dense()

    def document_logits(self, states: Tensor, attentions: Tensor) -> Tensor:
        """(attentions, labels), from one document's (tokens, hidden) states and by the model's own arithmetic."""
        return self.head((attentions @ states.to(attentions.dtype)).to(states.dtype))

    def for_label(self, label: int) -> "PooledModel":
        """One label of a model with attention per label, as a model of its own. They share their encoder."""
        raise ValueError("This model's labels share one attention.")

    def trained_weights(self) -> dict[str, Tensor]:
        return self.state_dict()

    def load_trained(self, weights: Mapping[str, np.ndarray]) -> Self:
        self.load_state_dict(self.state_dict() | {name: torch.tensor(weights[name]) for name in self.trained_weights()})
        return self.requires_grad_(False)

    def forward(self, batch: Batch) -> Tensor:
        """(documents, labels) logits."""
        return self.pool(self.encode(batch), batch)

    def pool(self, states: States, batch: Batch) -> Tensor:
        return self.logits_under(self.attend(states, batch), states)

    def predict(self, corpus: Corpus, rows: np.ndarray, token_cap: int) -> np.ndarray:
        """(rows, labels) probabilities, in float64 so that confident ones still rank."""
        return self.link(self.corpus_logits(corpus, rows, token_cap))

    @torch.no_grad()
    def corpus_logits(self, corpus: Corpus, rows: np.ndarray, token_cap: int) -> np.ndarray:
        logits = np.empty((len(rows), self.labels))
        for group in corpus.groups(rows, token_cap):
            logits[group] = self(Batch.from_corpus(corpus, rows[group], self.device)).cpu().numpy()
        return np.where(np.isfinite(logits), logits, np.nan)

    @torch.no_grad()
    @denormals_flushed()
    def logits_of(self, documents: Sequence[np.ndarray], token_cap: int) -> np.ndarray:
        logits = np.empty((len(documents), self.labels))
        for group, batch in self._batches(documents, token_cap):
            logits[group] = as_float64(self(batch))
        return logits

    @torch.no_grad()
    @denormals_flushed()
    def unit_terms(self, documents: Sequence[np.ndarray], token_cap: int) -> list[tuple[np.ndarray, np.ndarray]]:
        terms = {}
        for group, batch in self._batches(documents, token_cap):
            states = self.encode(batch)
            scores = self.attention_scores(states, batch)
            logits = as_float64(self.token_logits(states, scores.softmax(dim=-1)))
            finite_scores = as_float64(scores).clip(_LEAST_SCORE)
            for row, number in enumerate(group):
                asked = self._places_of(documents[number])
                terms[number] = finite_scores[row][asked], logits[row][asked]
        return [terms[number] for number in range(len(documents))]

    def read(
        self, corpus: Corpus, rows: np.ndarray, token_cap: int, *, keep_graph: bool = False
    ) -> Iterator[tuple[Model, list[Reading], Gradients | None]]:
        if Capability.SUBSTITUTE_ATTENTION not in self.capabilities:
            yield from super().read(corpus, rows, token_cap)
            return
        batch = Batch.from_corpus(corpus, rows, self.device)
        # A local encoder is cheap to run twice, and its plain pass gives equal words exactly equal attention.
        graph = _Gradients(self, batch) if keep_graph and self.reach is None else None
        with torch.no_grad():
            states = graph.states if graph else self.encode(batch)
            attention = self.attend(states, batch)
            terms, dense = self.token_logits(states, attention), states.dense().detach()
        ids, lengths = batch.host_ids, batch.host_lengths.tolist()

        def readings(model: PooledModel, attention: Tensor, terms: Tensor | None) -> Iterator[Reading]:
            weights, linear = as_float64(attention), None if terms is None else as_float64(terms)
            for row, length in enumerate(lengths):
                shares = as_distribution(weights[row, :length], "attention")
                head = PooledHead(dense[row, :length], model.document_logits)
                by_unit = None if linear is None else linear[row, :length]
                logits = head.logits_under(shares) if by_unit is None else shares @ by_unit
                yield Reading(units=ids[row, :length], logits=logits, attention=shares, head=head, unit_logits=by_unit)

        if not self.per_label:
            yield self, list(readings(self, attention, terms)), graph
            return
        for label in range(self.labels):
            alone, its_terms = self.for_label(label), None if terms is None else terms[..., [label]]
            yield alone, list(readings(alone, attention[:, label], its_terms)), graph and graph.for_label(label, alone)

    @denormals_flushed()
    def gradients(self, documents: Sequence[np.ndarray]) -> Gradients:
        return _Gradients(self, Batch.of(documents, self.device))

    @denormals_flushed()
    def scaled_gradients(
        self,
        documents: Sequence[np.ndarray],
        labels: Sequence[int],
        scales: np.ndarray,
        token_cap: int,
        *,
        from_mask: bool = False,
    ) -> list[np.ndarray]:
        paths = [np.empty((len(scales), len(document))) for document in documents]
        places = [*map(self._places_of, documents)]
        for group, batch in self._batches(documents, token_cap, copies=len(scales)):
            owners, steps = np.divmod(group, len(scales))
            scale = torch.tensor(scales[steps, None]).to(self.device, self.dtype).expand(batch.ids.shape).clone()
            gradients = self._gradient_at(scale, batch, np.take(labels, owners), from_mask=from_mask)
            for owner, step, gradient in zip(owners, steps, as_float64(gradients), strict=True):
                paths[owner][step] = gradient[places[owner]]
        return paths

    @denormals_flushed()
    def gradient_norms(
        self, documents: Sequence[np.ndarray], labels: Sequence[int], token_cap: int
    ) -> list[np.ndarray]:
        by_document: dict[int, np.ndarray] = {}
        for group, batch in self._batches(documents, token_cap):
            scale = torch.ones(*batch.ids.shape, self.embedding_size, dtype=self.dtype, device=self.device)
            gradients = self._gradient_at(scale, batch, np.take(labels, group))
            norms = torch.linalg.vector_norm(gradients, dim=-1, dtype=widest(self.device))
            by_document |= dict(zip(group, as_float64(norms), strict=True))
        return [by_document[number][self._places_of(units)] for number, units in enumerate(documents)]

    def _batches(
        self, documents: Sequence[np.ndarray], token_cap: int, copies: int = 1
    ) -> Iterator[tuple[np.ndarray, Batch]]:
        """Each with its rows' numbers, which count every document `copies` times over."""
        if self.grid is not None:
            documents = [*map(self.grid.completed, documents)]
            if self.grid.by == "cells":  # all of an hour's together take what one token does
                token_cap *= self.grid.values.shape[2]
        for group in under_cap(np.repeat([*map(len, documents)], copies), token_cap):
            yield group, Batch.of([documents[number] for number in group // copies], self.device)

    def _places_of(self, units: np.ndarray) -> slice | np.ndarray:
        """In their row of a batch."""
        return slice(len(units)) if self.grid is None else self.grid.place_of(units)

    def _gradient_at(self, scale: Tensor, batch: Batch, labels: np.ndarray, *, from_mask: bool = False) -> Tensor:
        self.train()  # as cuDNN wants for a backward pass
        logits = self.pool((self.encode_from_mask if from_mask else self.encode)(batch, scale.requires_grad_()), batch)
        return torch.autograd.grad(self.link.log_odds(logits)[np.arange(len(labels)), labels].sum(), scale)[0]


class _Gradients:
    """One differentiable encoding of a batch, from which importances under any attention follow."""

    def __init__(self, model: PooledModel, batch: Batch) -> None:
        # cuDNN refuses an LSTM's backward pass in evaluation mode. With no dropout, the two modes compute the same.
        self._model = model.train()
        self._scale = torch.ones_like(batch.ids, dtype=model.dtype, requires_grad=True)
        self.states = model.encode(batch, self._scale)
        self._attention = model.attend(self.states, batch)
        self.flows_through_attention = self._attention.requires_grad

    def for_label(self, label: int, model: PooledModel) -> Self:
        """`model` is that label alone."""
        alone = copy(self)
        alone._model, alone._attention = model, self._attention[:, label]
        return alone

    @denormals_flushed()
    def importances(self, imposed: np.ndarray | None = None, *, flowing: bool = False) -> np.ndarray:
        attention = self._attention if imposed is None else torch.tensor(imposed).to(self._attention)
        logits = self._model.logits_under(attention if flowing else attention.detach(), self.states)
        # A float32 sigmoid's slope is exactly 0 from log odds of 17, so differentiate those and weight in float64.
        log_odds = self._model.link.log_odds(logits)
        exact = log_odds.detach().cpu().double()
        slopes, total = exact.sigmoid() * (-exact).sigmoid(), torch.zeros(attention.shape, dtype=torch.float64)
        for label in range(logits.shape[1]):
            (gradient,) = torch.autograd.grad(log_odds[:, label].sum(), self._scale, retain_graph=True)
            total += gradient.abs().cpu().double() * slopes[:, label, None]
        return total.numpy()


@dataclass(frozen=True)
class PooledHead:
    states: Tensor  # (tokens, hidden)
    document_logits: Callable[[Tensor, Tensor], Tensor]

    def __call__(self, attentions: Tensor) -> Tensor:
        return self.document_logits(self.states, attentions)

    @torch.no_grad()
    def logits_under(self, attention: np.ndarray) -> np.ndarray:
        rows = torch.tensor(attention).to(self.states.device, widest(self.states.device)).view(-1, len(self.states))
        logits = torch.cat([*map(self, rows.split(max(2, _TOKENS_AT_ONCE // len(self.states))))])
        return as_float64(logits).reshape(*attention.shape[:-1], -1)

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values).to(self.states)
