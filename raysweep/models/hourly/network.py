"""An encoder of hours, attention over them, and a linear head that also takes the descriptors."""

from collections.abc import Iterator, Sequence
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
from raysweep.models.pooled import Architecture
from raysweep.models.pooled.attention import attention_for
from raysweep.models.pooled.base import PooledModel
from raysweep.models.pooled.encoders.base import States


@dataclass(frozen=True)
class _Hours(States):
    """Each row is an hour's state, and then the descriptors."""

    keys: Any = None


class SeriesNetwork(PooledModel):
    grid: Grid
    pretrained = None

    def __init__(self, architecture: Architecture, grid: Grid, preparation: Preparation) -> None:
        super().__init__()
        self.architecture, self.labels = architecture, architecture.labels
        self.grid, self.preparation = grid, preparation
        (_, hours, variables), size = grid.values.shape, architecture.hidden_size
        self.encoder = getattr(encoders, SERIES_ENCODERS[architecture.encoder].class_name)(2 * variables, size, hours)
        self.head = nn.Linear(size + 2 * grid.descriptors.shape[1], self.labels)
        self.attention = attention_for(architecture)

    @property
    def capabilities(self) -> Capability:
        return series_capabilities(self.architecture.encoder, self.architecture.attention, self.grid.by)

    @property
    def embedding_size(self) -> int:
        return 2 * self.grid.values[0].size // self.grid.places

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

    def pool(self, states: States, batch: Batch) -> Tensor:
        return self.head(states.rows[:, -1]) if self.attention is None else super().pool(states, batch)

    def corpus_logits(self, corpus: Corpus, rows: np.ndarray, token_cap: int) -> np.ndarray:
        if self.grid.by == "cells":  # its documents lack the cells that were not measured
            return self.logits_of([*map(corpus.document, rows)], token_cap)
        return super().corpus_logits(corpus, rows, token_cap)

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
        if self.grid.by != "hours" and Capability.CONTRIBUTE in self.capabilities:
            yield self, list(self._decomposed([*map(corpus.document, rows)])), None
        else:
            yield from super().read(corpus, rows, token_cap, keep_graph=keep_graph)

    def _decomposed(self, documents: Sequence[np.ndarray]) -> Iterator[Reading]:
        batch = Batch.of([*map(self.grid.completed, documents)], self.device)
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
