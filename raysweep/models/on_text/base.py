"""What a black box and a prompted model share: units that are spelt in characters, and a memory of every call."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import Protocol, Self

import numpy as np

from raysweep.models.capabilities import Capability, Model
from raysweep.models.link import link_for
from raysweep.units.sentences import joined
from raysweep.units.spelling import Spelling

ON_TEXT = Capability.SCORE | Capability.FEW_UNITS

Answers = Mapping[int, np.ndarray]
"""What one call gave, by each text's number."""


class Memory(Protocol):
    def __contains__(self, key: bytes) -> bool: ...

    def __getitem__(self, key: bytes) -> np.ndarray: ...

    def __setitem__(self, key: bytes, values: np.ndarray) -> None: ...

    def sync(self, *, if_due: bool = False) -> None:
        """Keep what is new here, and take in what other workers have kept."""


class TextModel(Model):
    spelling: Spelling
    memory: Memory

    def __init__(self, outputs: np.ndarray, *, exclusive: bool) -> None:
        """`outputs` is (the model's own logits, labels): how much of each goes into each label's."""
        self.outputs, self.labels, self.link = outputs, outputs.shape[1], link_for(exclusive=exclusive)

    @property
    def capabilities(self) -> Capability:
        return ON_TEXT

    def reading(self, spelling: Spelling, memory: Memory, device: str = "cpu") -> Self:
        reader = copy(self)
        reader.spelling, reader.memory = spelling, memory
        return reader

    @abstractmethod
    def score(self, texts: Sequence[str], token_cap: int) -> Iterator[Answers]:
        """The model's own logits for the texts, in any order, as soon as they are known."""

    def unit_texts(self, units: np.ndarray) -> list[str]:
        symbols, bounds = self.spelling.symbols, self.spelling.bounds
        return [symbols[bounds[unit] : bounds[unit + 1]].tobytes().decode("utf-32-le") for unit in units]

    def text_of(self, units: np.ndarray) -> str:
        return joined(self.unit_texts(units))

    def own_logits(self, documents: Sequence[np.ndarray], token_cap: int) -> np.ndarray:
        texts = [*map(self.text_of, documents)]
        found = self.remembered("logits", texts, lambda new: self.score([texts[n] for n in new], token_cap))
        return np.reshape(found, (-1, len(self.outputs)))

    def logits_of(self, documents: Sequence[np.ndarray], token_cap: int) -> np.ndarray:
        return self.own_logits(documents, token_cap) @ self.outputs

    def remembered(
        self, kind: str, texts: Sequence[str], work: Callable[[list[int]], Iterable[Answers]]
    ) -> list[np.ndarray]:
        """`work` takes the places of the distinct texts that are new, and numbers its answers as that list does."""
        keys = [key_of(kind, text) for text in texts]
        if new := list({key: place for place, key in enumerate(keys) if key not in self.memory}.values()):
            for answers in work(new):
                for number, values in answers.items():
                    self.memory[keys[new[number]]] = values
                self.memory.sync(if_due=True)
        return [self.memory[key] for key in keys]

    def keep_answers(self) -> None:
        self.memory.sync()


def key_of(kind: str, text: str) -> bytes:
    return hashlib.sha256(f"{kind}:{text}".encode()).digest()[:16]
