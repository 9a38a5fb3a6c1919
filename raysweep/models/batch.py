"""Documents as tensors, padded on the right."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from raysweep.units.corpus import PADDING, Corpus


@dataclass(frozen=True)
class Batch:
    ids: Tensor  # (documents, tokens)
    lengths: Tensor  # (documents,)
    beside: dict[str, Tensor] = field(default_factory=dict)
    """From `Corpus.beside`, padded with zeros."""

    @classmethod
    def of(cls, documents: Sequence[np.ndarray], device: torch.device | str = "cpu") -> "Batch":
        lengths = [len(document) for document in documents]
        ids = np.full((len(documents), max(lengths)), PADDING, dtype=np.int64)
        for row, document in zip(ids, documents, strict=True):
            row[: len(document)] = document
        return cls(torch.from_numpy(ids).to(device), torch.tensor(lengths, device=device))

    @classmethod
    def from_corpus(cls, corpus: Corpus, rows: np.ndarray, device: torch.device | str = "cpu") -> "Batch":
        batch = cls.of([corpus.document(row) for row in rows], device)
        for name, arrays in corpus.beside(rows).items():
            batch.beside[name] = pad_sequence([*map(torch.tensor, arrays)], batch_first=True).to(device)
        return batch

    @cached_property
    def mask(self) -> Tensor:
        """(documents, tokens): True at a real token, False at padding."""
        return torch.arange(self.ids.shape[1], device=self.ids.device) < self.lengths[:, None]
