"""A document as the sequences that a classifier is given, and their logits as the document's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from torch import Tensor

LongNotes = Literal["cut", "mean", "max"]
SPECIAL = -1


class Window(NamedTuple):
    ids: np.ndarray
    owners: np.ndarray
    """For each piece, the place of its unit in the document, or SPECIAL."""

    def by_unit(self, values: np.ndarray, units: int) -> np.ndarray:
        """The sum of each unit's pieces' values."""
        return np.bincount(self.owners - SPECIAL, values, units + 1)[1:]


@dataclass(frozen=True, kw_only=True)
class Framing:
    opening: tuple[int, ...]
    closing: tuple[int, ...]
    """The special ids around every sequence."""
    max_length: int
    keeps_end: bool = False
    long_notes: LongNotes = "cut"
    stride: int = 0
    """How many pieces a window shares with the one before it."""

    @property
    def room(self) -> int:
        return self.max_length - len(self.opening) - len(self.closing)

    @property
    def seen(self) -> slice:
        """Which of a document's pieces the model is given."""
        if self.long_notes != "cut":
            return slice(None)
        return slice(-self.room, None) if self.keeps_end else slice(self.room)

    def windows(self, pieces: np.ndarray, owners: np.ndarray) -> list[Window]:
        pieces, owners, found = pieces[self.seen], owners[self.seen], []
        for start in range(0, max(len(pieces) - self.stride, 1), self.room - self.stride):
            # As in transformers, the first window is at the end that is kept.
            end = len(pieces) - start
            part = slice(max(end - self.room, 0), end) if self.keeps_end else slice(start, start + self.room)
            ids = np.concatenate([self.opening, pieces[part], self.closing]).astype(np.int64)
            found.append(Window(ids, np.full(len(ids), SPECIAL)))
            found[-1].owners[len(self.opening) : len(ids) - len(self.closing)] = owners[part]
        return found

    def pool(self, logits: Tensor, windows: Sequence[Window], *, exclusive: bool) -> Tensor:
        """(…, labels) from (…, windows, labels). Under a softmax, only normalised logits can be compared."""
        if len(windows) == 1:
            return logits[..., 0, :]
        if self.long_notes != "max":
            return logits.new_tensor(self.shares(logits, windows, exclusive=exclusive)) @ logits
        return (logits.log_softmax(dim=-1) if exclusive else logits).max(dim=-2).values

    def shares(self, logits: Tensor, windows: Sequence[Window], *, exclusive: bool) -> np.ndarray:
        """(windows,): how much each counts. In a plain mean, one more word could add a window that halves the rest."""
        if self.long_notes != "max":
            sizes = np.array([max((window.owners != SPECIAL).sum(), 1) for window in windows])
            return sizes / sizes.sum()
        winners = (logits.log_softmax(dim=-1) if exclusive else logits).argmax(dim=0).numpy()
        return np.bincount(winners, minlength=len(logits)) / len(winners)
