"""Documents in the units of a model from elsewhere: its own pieces, or units that are spelt in its symbols."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from raysweep.arrays.corpus import Corpus
from raysweep.arrays.sentences import joined

MOST_IDS = 2**27


@dataclass(frozen=True)
class Pieces(Corpus):
    """A token id stands for a piece within one word, so it keeps its word wherever erasure moves it."""

    piece_ids: np.ndarray  # (token ids,): the model's own id
    words: np.ndarray  # (token ids,): the word's id in the task's vocabulary
    shared_by: np.ndarray  # (token ids,): how many pieces the word has

    def scores(self, word_scores: np.ndarray) -> np.ndarray:
        """Scores whose softmax divides each word's attention equally among its pieces."""
        return word_scores[..., self.words] - np.log(self.shared_by)

    def in_model_ids(self) -> Corpus:
        return replace(self, ids=self.piece_ids[self.ids])


@dataclass(frozen=True)
class Spelling:
    """Units that are each several symbols: a word's pieces, or a sentence's characters.

    Those that are spelt alike share an id, so a unit keeps its spelling wherever erasure moves it.
    """

    symbols: np.ndarray
    bounds: np.ndarray  # (unit ids + 1,): unit i is symbols[bounds[i]:bounds[i + 1]]

    @classmethod
    def of(cls, runs: Iterable[np.ndarray]) -> "Spelling":
        runs = list(runs)
        return cls(np.concatenate(runs).astype(np.int32), np.cumsum([0, *map(len, runs)]))

    def spell(self, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The units' symbols end to end, and for each symbol the place of its unit."""
        starts = self.bounds[units]
        sizes = self.bounds[units + 1] - starts
        owners = np.arange(len(units)).repeat(sizes)
        return self.symbols[np.arange(len(owners)) + (starts + sizes - sizes.cumsum())[owners]], owners

    def unit_texts(self, units: np.ndarray) -> list[str]:
        """Where the symbols are characters."""
        return [self.symbols[self.bounds[unit] : self.bounds[unit + 1]].tobytes().decode("utf-32-le") for unit in units]

    def text_of(self, units: np.ndarray) -> str:
        return joined(self.unit_texts(units))


@dataclass(frozen=True)
class SpeltCorpus(Corpus):
    spelling: Spelling
