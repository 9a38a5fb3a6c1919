"""A user's own model of series."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from raysweep._util.arrays import as_float64
from raysweep.arrays.grid import Grid
from raysweep.models.capabilities import Model
from raysweep.models.custom.adapter import CustomModel
from raysweep.models.custom.protocol import ModelError, call
from raysweep.models.hourly.network import OnGrid

METHODS = ("embed", "encode", "attend", "logits")


class SeriesModel(Protocol):
    """A `torch.nn.Module` with these methods can be audited. It scales and imputes for itself."""

    def embed(self, values: Tensor, descriptors: Tensor) -> Tensor:
        """(examples, hours, size), from (examples, hours, variables) and (examples, descriptors). NaN is unmeasured."""

    def encode(self, embeddings: Tensor) -> Tensor:
        """The (examples, hours, hidden) states."""

    def attend(self, states: Tensor) -> Tensor:
        """(examples, hours), or (examples, labels, hours). It sums to 1 over hours."""

    def logits(self, states: Tensor, attention: Tensor) -> Tensor:
        """(examples, labels), before the sigmoid."""


class FromUnits(nn.Module):
    """The user's model as a model of text is: its `embed` takes units' ids."""

    def __init__(self, module: Any, grid: Grid) -> None:
        super().__init__()
        self.module, self.grid = module, grid

    def embed(self, ids: Tensor) -> Tensor:
        like = next(self.parameters())
        found = self.module.embed(*(torch.tensor(part).to(like) for part in self.grid.filled(ids.cpu().numpy())))
        if isinstance(found, Tensor) and found.isnan().any():
            raise ModelError("it gave NaN; it must impute what was not measured")
        return found

    def encode(self, embeddings: Tensor) -> Tensor:
        return self.module.encode(embeddings)

    def attend(self, states: Tensor) -> Tensor:
        return self.module.attend(states)

    def logits(self, states: Tensor, attention: Tensor) -> Tensor:
        return self.module.logits(states, attention)


class OwnByHours(OnGrid, CustomModel):
    takes_any_length = False

    @property
    def grid(self) -> Grid:  # type: ignore[override]
        return self.module.grid

    @property
    def embedding_size(self) -> int:
        return call(self.module, "embed", torch.tensor(self.grid.document(0)[None])).shape[-1]


class OwnByOtherUnits(Model):
    """Its embeddings and its attention are of hours, so of variables or cells it can only be asked for scores."""

    def __init__(self, module: FromUnits, labels: int) -> None:
        self._module, self.labels = module, labels

    @torch.no_grad()
    def logits_of(self, documents: Sequence[np.ndarray], token_cap: int) -> np.ndarray:
        module, found = self._module, [np.empty((0, self.labels))]
        at_once = max(1, token_cap // module.grid.values.shape[1])
        for first in range(0, len(documents), at_once):
            ids = torch.tensor(np.array([*map(module.grid.completed, documents[first : first + at_once])]))
            states = call(module, "encode", call(module, "embed", ids))
            found.append(as_float64(call(module, "logits", states, call(module, "attend", states))))
        return np.concatenate(found)
