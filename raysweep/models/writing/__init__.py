"""Language models that write, and how likely they find a statement given all or part of its source."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from raysweep.models.memory import Memory

if TYPE_CHECKING:
    from raysweep.models.writing.entailment import Judge

MADE_UP = "She has had a cough. There is no fever.", ["She coughs.", "No fever is reported."]
Asked = Sequence[tuple[str, Sequence[str]]]
"""Sources, each with the statements to score after it."""


class Writer(ABC):
    """A model and a prompt. Each statement is scored as if it began the reply, so none can stand in for the source."""

    has_attention = is_remote = False
    judge: "Judge | None" = None

    def on(self, device: str) -> Self:
        if self.judge:
            self.judge.model.to(device)
        return self

    def vouching(self, memory: Memory) -> Memory:
        """One that keeps only what is known to be this model's."""
        return memory

    @abstractmethod
    def scores(self, asked: Asked) -> Iterator[tuple[int, list[float]]]:
        """Each source's number and its statements' summed log probabilities, in any order.

        A source that has outgrown the model's room loses its end.
        """

    @abstractmethod
    def require_room(self, source: str, statements: Sequence[str]) -> None:
        """Raises ModelError unless the whole source is read before each. With no statements, before a reply."""

    @abstractmethod
    def write(self, source: str) -> tuple[str, bool]:
        """The greedy reply, and whether it came to its own end."""

    def attention(self, source: str, statement: str) -> np.ndarray:
        """On each of the source's characters."""
        raise NotImplementedError
