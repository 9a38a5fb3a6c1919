"""An encoder of hours, attention over them, and a linear head that also takes the descriptors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from raysweep._util.arrays import as_distribution, as_float64
from raysweep.arrays.corpus import Corpus
from raysweep.arrays.grid import Grid, Preparation
from raysweep.models.batch import Batch
from raysweep.models.capabilities import Capability, Gradients, Model, Reading
from raysweep.models.devices import upload
from raysweep.models.hourly import SERIES_ENCODERS, encoders, series_capabilities
from raysweep.models.pooled import ATTENTION, Architecture
from raysweep.models.pooled import attention as attention_types
from raysweep.models.pooled.base import PooledModel
from raysweep.models.pooled.encoders.base import States


class OnGrid(PooledModel):
    """A pooled model that is always given whole examples, and answers for the units that were asked about."""

    grid: Grid

    def logits_of(self, documents: Sequence[np.ndarray], token_cap: int) -> np.ndarray:
        return super().logits_of(self._whole(documents), self._in_places(token_cap))

    def corpus_logits(self, corpus: Corpus, rows: np.ndarray, token_cap: int) -> np.ndarray:
        if self.grid.by == "cells":  # its documents lack the cells that were not measured
            return self.logits_of([*map(corpus.document, rows)], token_cap) if len(rows) else np.empty((0, self.labels))
        return super().corpus_logits(corpus, rows, token_cap)

    def unit_terms(self, documents: Sequence[np.ndarray], token_cap: int) -> list[tuple[np.ndarray, np.ndarray]]:
        terms, places = super().unit_terms(self._whole(documents), token_cap), map(self.grid.place_of, documents)
        return [(scores[asked], logits[asked]) for (scores, logits), asked in zip(terms, places, strict=True)]

    def scaled_gradients(
        self,
        documents: Sequence[np.ndarray],
        labels: Sequence[int],
        scales: np.ndarray,
        token_cap: int,
        *,
        from_mask: bool = False,
    ) -> list[np.ndarray]:
        paths = super().scaled_gradients(self._whole(documents), labels, scales, self._in_places(token_cap))
        return [path[:, self.grid.place_of(units)] for path, units in zip(paths, documents, strict=True)]

    def gradient_norms(
        self, documents: Sequence[np.ndarray], labels: Sequence[int], token_cap: int
    ) -> list[np.ndarray]:
        norms = super().gradient_norms(self._whole(documents), labels, self._in_places(token_cap))
        return [every[self.grid.place_of(units)] for every, units in zip(norms, documents, strict=True)]

    def _whole(self, documents: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [*map(self.grid.completed, documents)]

    def _in_places(self, token_cap: int) -> int:
        """All of an hour's cells together take what one token does."""
        return token_cap * self.grid.values.shape[2] if self.grid.by == "cells" else token_cap


@dataclass(frozen=True)
class _Hours(States):
    """Each row is an hour's state, and then the descriptors."""

    keys: Any = None


class SeriesNetwork(OnGrid):
    pretrained = None

    def __init__(self, architecture: Architecture, grid: Grid, preparation: Preparation) -> None:
        super().__init__()
        self.architecture, self.labels, self.grid, self.preparation = (
            architecture,
            architecture.labels,
            grid,
            preparation,
        )
        (_, hours, variables), size = grid.values.shape, architecture.hidden_size
        kind = getattr(encoders, SERIES_ENCODERS[architecture.encoder].class_name)
        self.encoder, self.head = (
            kind(2 * variables, size, hours),
            nn.Linear(size + 2 * grid.descriptors.shape[1], self.labels),
        )
        name = ATTENTION[architecture.attention].class_name
        self.attention = getattr(attention_types, name)(architecture) if name else None

    @property
    def capabilities(self) -> Capability:
        return series_capabilities(self.architecture.encoder, self.architecture.attention, self.grid.by)

    @property
    def embedding_size(self) -> int:
        return 2 * self.grid.values[0].size // self.grid.places

    def trained_weights(self) -> dict[str, Tensor]:
        return self.state_dict()

    def load_trained(self, weights: Mapping[str, np.ndarray]) -> "SeriesNetwork":
        self.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
        return self.requires_grad_(False)

    def inputs(self, batch: Batch, scale: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """(examples, hours, 2 × variables): the values and whether each was measured; and the descriptors.

        A unit's `scale` goes with its values wherever they are carried.
        """
        prepared = self.preparation(*self.grid.filled(batch.host_ids))
        values, measured, descriptors = (
            upload(part, self.device, self.dtype) for part in (prepared.values, prepared.measured, prepared.descriptors)
        )
        if scale is not None:
            by_unit = torch.atleast_3d(scale).expand(-1, -1, self.embedding_size).unflatten(2, (2, -1))
            if self.grid.by == "cells":
                by_unit = by_unit.reshape(*values.shape, 2).transpose(2, 3)
            of_values, of_measured = (by_unit.transpose(1, 3) if self.grid.by == "variables" else by_unit).unbind(2)
            sources = upload(prepared.source_hours, self.device, torch.long)
            values = values * of_values.gather(1, sources.clamp(min=0)).masked_fill(sources < 0, 1)
            measured = measured * of_measured
        return torch.cat([values, measured], dim=2), descriptors

    def encode(self, batch: Batch, scale: Tensor | None = None) -> _Hours:
        inputs, descriptors = self.inputs(batch, scale)
        states, keys = self.encoder(inputs)
        return _Hours(torch.cat([states, descriptors[:, None].expand(-1, states.shape[1], -1)], dim=2), keys=keys)

    def attention_scores(self, states: _Hours, batch: Batch) -> Tensor:  # type: ignore[override]
        if self.attention is None:
            raise ValueError("This classifier has no attention.")
        return self.attention.scores(States(states.keys), batch)

    def attend(self, states: _Hours, batch: Batch) -> Tensor:  # type: ignore[override]
        return self.attention_scores(states, batch).softmax(dim=-1)

    def pool(self, states: States, batch: Batch) -> Tensor:
        return self.head(states.rows[:, -1]) if self.attention is None else super().pool(states, batch)

    def token_logits(self, states: States, attention: Tensor) -> Tensor:
        return self.head(states.rows)

    def logits_under(self, attention: Tensor, states: States) -> Tensor:
        return (attention[:, None] @ self.head(states.rows))[:, 0]

    def document_logits(self, states: Tensor, attentions: Tensor) -> Tensor:
        return self.head((attentions @ states.to(attentions.dtype)).to(states.dtype))

    def for_label(self, label: int) -> "SeriesNetwork":
        raise ValueError("Its labels share one attention.")

    @torch.no_grad()
    def contributions(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """RETAIN's coefficients and contributions, each (examples, hours, labels, 2, variables), and the rest.

        The rest is of the descriptors and the bias. With it, the contributions sum to the logit.
        """
        (inputs, descriptors), size = self.inputs(batch), self.architecture.hidden_size
        alpha = self.attend(self.encode(batch), batch)[..., None, None]
        coefficients = alpha * self.encoder.coefficients(inputs, self.head.weight[:, :size])
        rest = nn.functional.linear(descriptors, self.head.weight[:, size:], self.head.bias)
        return coefficients.unflatten(3, (2, -1)), (coefficients * inputs[:, :, None]).unflatten(3, (2, -1)), rest

    def read(
        self, corpus: Corpus, rows: np.ndarray, token_cap: int, *, keep_graph: bool = False
    ) -> Iterator[tuple[Model, list[Reading], Gradients | None]]:
        if Capability.SUBSTITUTE_ATTENTION in self.capabilities:
            yield from super().read(corpus, rows, token_cap, keep_graph=keep_graph)
        elif Capability.CONTRIBUTE not in self.capabilities:
            yield from Model.read(self, corpus, rows, token_cap)
        else:
            documents = [*map(corpus.document, rows)]
            yield self, list(self._decomposed(documents)), None

    def _decomposed(self, documents: Sequence[np.ndarray]) -> Iterator[Reading]:
        batch = Batch.of(self._whole(documents), self.device)
        coefficients, terms, rest = map(as_float64, self.contributions(batch))
        by_variable = terms.sum(axis=(1, 3))
        logits = by_variable.sum(axis=2) + rest
        if self.grid.by == "variables":
            attention = as_distribution(np.abs(coefficients).sum(axis=(1, 2, 3)), "attention")
            for n, units in enumerate(documents):
                yield Reading(units=units, logits=logits[n], attention=attention[n], contributions=by_variable[n].T)
            return
        source_hours = self.preparation(*self.grid.filled(batch.host_ids)).source_hours
        for n, units in enumerate(documents):
            # A value counts at the hour when it was measured, however long it is carried.
            carried, by_cell = terms[n].transpose(2, 0, 3, 1).copy()
            hours, variables = np.nonzero(source_hours[n] >= 0)
            np.add.at(by_cell, (source_hours[n, hours, variables], variables), carried[hours, variables])
            contributions = by_cell.reshape(-1, self.labels)[self.grid.place_of(units)]
            yield Reading(units=units, logits=logits[n], contributions=contributions)
