"""Documents as tensors, padded on the right."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from raysweep.arrays.corpus import PADDING, Corpus
from raysweep.models.devices import upload


def padded(documents: Sequence[np.ndarray]) -> np.ndarray:
    """(documents, tokens)"""
    ids = np.full((len(documents), max(map(len, documents))), PADDING, dtype=np.int64)
    for row, document in zip(ids, documents, strict=True):
        row[: len(document)] = document
    return ids


@dataclass(frozen=True)
class Batch:
    ids: Tensor  # (documents, tokens)
    lengths: Tensor  # (documents,)
    beside: dict[str, Tensor] = field(default_factory=dict)
    """From `Corpus.beside`, padded with zeros."""

    @classmethod
    def of(cls, documents: Sequence[np.ndarray], device: torch.device | str = "cpu") -> "Batch":
        ids, lengths = padded(documents), np.array([*map(len, documents)])
        batch = cls(upload(ids, device), upload(lengths, device))
        vars(batch).update(host_ids=ids, host_lengths=lengths)
        return batch

    @classmethod
    def from_corpus(cls, corpus: Corpus, rows: np.ndarray, device: torch.device | str = "cpu") -> "Batch":
        batch = cls.of([corpus.document(row) for row in rows], device)
        for name, arrays in corpus.beside(rows).items():
            batch.beside[name] = upload(pad_sequence([*map(torch.tensor, arrays)], batch_first=True), device)
        return batch

    # What is worked out from these costs no wait for the device.
    @cached_property
    def host_ids(self) -> np.ndarray:
        return self.ids.cpu().numpy()

    @cached_property
    def host_lengths(self) -> np.ndarray:
        return self.lengths.cpu().numpy()

    def distinct(self) -> tuple[Tensor, Tensor]:
        """The ids that occur, in rising order, and each token's place among them."""
        places = np.zeros(self.host_ids.max() + 1, np.int64)
        places[self.host_ids] = 1
        words = np.flatnonzero(places)
        places[words] = np.arange(len(words))
        return upload(words, self.ids.device), upload(places[self.host_ids], self.ids.device)

    @cached_property
    def mask(self) -> Tensor:
        """(documents, tokens): True at a real token, False at padding."""
        return torch.arange(self.ids.shape[1], device=self.ids.device) < self.lengths[:, None]
