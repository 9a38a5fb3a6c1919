"""To delete an hour, a variable or a cell is to leave it in its place, unmeasured."""

from collections.abc import Sequence

import numpy as np

from raysweep.arrays.corpus import Corpus
from raysweep.arrays.grid import Grid
from raysweep.models.pooled.base import PooledModel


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
