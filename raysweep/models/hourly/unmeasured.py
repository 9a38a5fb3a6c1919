"""To delete an hour or a variable is to leave it in its place, unmeasured."""

from collections.abc import Sequence

import numpy as np

from raysweep.models.pooled.base import PooledModel
from raysweep.units.grid import Grid


class OnGrid(PooledModel):
    """A pooled model that is always given whole examples, and answers for the units that were asked about."""

    grid: Grid

    def donated(self, units: np.ndarray, donor: np.ndarray) -> np.ndarray:
        return self.grid.donated(units, donor)

    def logits_of(self, documents: Sequence[np.ndarray], token_cap: int) -> np.ndarray:
        return super().logits_of(self._whole(documents), token_cap)

    def unit_terms(self, documents: Sequence[np.ndarray], token_cap: int) -> list[tuple[np.ndarray, np.ndarray]]:
        pairs = zip(
            super().unit_terms(self._whole(documents), token_cap), map(self.grid.place_of, documents), strict=True
        )
        return [(scores[places], logits[places]) for (scores, logits), places in pairs]

    def scaled_gradients(
        self,
        documents: Sequence[np.ndarray],
        labels: Sequence[int],
        scales: np.ndarray,
        token_cap: int,
        *,
        from_mask: bool = False,
    ) -> list[np.ndarray]:
        found = super().scaled_gradients(self._whole(documents), labels, scales, token_cap)
        return [path[:, self.grid.place_of(units)] for path, units in zip(found, documents, strict=True)]

    def _whole(self, documents: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [*map(self.grid.completed, documents)]
