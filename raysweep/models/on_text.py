"""A model that is given text itself: units that are spelt in characters, and a memory of every call."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import Self

import numpy as np

from raysweep.arrays.corpus import Spelling
from raysweep.arrays.sentences import joined
from raysweep.models.black_box import BlackBox, own_logits
from raysweep.models.capabilities import ON_TEXT, Capability, Model
from raysweep.models.link import link_for
from raysweep.models.memory import Memory, key_of

_TOGETHER = 1024  # units
Answers = Mapping[int, np.ndarray]
"""What one call gave, by each text's number."""
Known = dict[bytes, np.ndarray]
"""Some texts' probabilities, by a hash of each."""


class TextModel(Model):
    spelling: Spelling
    memory: Memory
    _asking = ""

    def __init__(self, outputs: np.ndarray, *, exclusive: bool) -> None:
        """`outputs` is (the model's own logits, labels): how much of each goes into each label's."""
        self.outputs, self.labels, self.link = outputs, outputs.shape[1], link_for(exclusive=exclusive)

    @property
    def capabilities(self) -> Capability:
        return ON_TEXT

    def reading(self, spelling: Spelling, memory: Memory, device: str | None = "cpu") -> Self:
        reader = copy(self)
        reader.spelling, reader.memory = spelling, memory
        return reader

    def asked_again(self, turn: int) -> Self:
        if self.is_steady:
            return self
        again = copy(self)
        again._asking = f" {turn}"
        return again

    @abstractmethod
    def score(self, texts: Sequence[str], token_cap: int) -> Iterator[Answers]:
        """The model's own logits for the texts, in any order, as soon as they are known."""

    def own_logits(self, documents: Sequence[np.ndarray], token_cap: int) -> np.ndarray:
        texts = [*map(self.spelling.text_of, documents)]
        kind = f"logits{self._asking}"
        logits = self.remembered(kind, texts, lambda new: self.score([texts[n] for n in new], token_cap))
        return np.reshape(logits, (-1, len(self.outputs)))

    def logits_of(self, documents: Sequence[np.ndarray], token_cap: int) -> np.ndarray:
        return self.own_logits(documents, token_cap) @ self.outputs

    def leave_each_out(self, documents: Sequence[np.ndarray], token_cap: int) -> list[np.ndarray]:
        """All are asked first and remembered, so that a server has more of them to answer side by side."""
        if sum(map(len, documents)) <= _TOGETHER:
            variants = [np.delete(units, n) for units in documents if len(units) > 1 for n in range(len(units))]
            self.logits_of(variants, token_cap)
        return super().leave_each_out(documents, token_cap)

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

    def keys_of(self, documents: Sequence[np.ndarray], numbers: Sequence[int]) -> list[str]:
        """To remember a value for each unit by."""
        pairs = zip(documents, numbers, strict=True)
        return [repr((number, self.spelling.unit_texts(units))) for units, number in pairs]

    def unit_starts(self, units: np.ndarray) -> np.ndarray:
        """In the document's text."""
        sizes = [len(joined([text, ""])) for text in self.spelling.unit_texts(units)]
        return np.cumsum([0, *sizes[:-1]])

    def keep_answers(self) -> None:
        self.memory.sync()


class TextFunction(TextModel):
    def __init__(self, box: BlackBox, outputs: np.ndarray, *, exclusive: bool, is_softmax: bool, known: Known) -> None:
        super().__init__(outputs, exclusive=exclusive)
        self._box, self._is_softmax, self._known = box, is_softmax, known

    def score(self, texts: Sequence[str], token_cap: int) -> Iterator[Answers]:
        keys = [key_of("whole", text) for text in texts]
        if known := [n for n, key in enumerate(keys) if key in self._known]:
            yield self._answers(known, np.array([self._known[keys[n]] for n in known]))
        others = [n for n, key in enumerate(keys) if key not in self._known]
        for some, probabilities in self._box.answers([texts[n] for n in others], len(self.outputs)):
            yield self._answers(others[some], probabilities)

    def _answers(self, numbers: list[int], probabilities: np.ndarray) -> Answers:
        return dict(zip(numbers, own_logits(probabilities, is_softmax=self._is_softmax), strict=True))


def whole_scores(box: BlackBox, texts: Sequence[str], columns: int) -> Known:
    """Each distinct text is asked once."""
    distinct = list(dict.fromkeys(texts))
    return {
        key_of("whole", text): row for text, row in zip(distinct, box.probabilities(distinct, columns), strict=True)
    }
