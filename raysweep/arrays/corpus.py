"""A task's documents as the ids of their units, and how they are grouped into batches."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from raysweep.arrays.sentences import joined

PADDING, UNKNOWN = 0, 1
NEW_WORDS = MASK, FIRST, SECOND, DECOY = range(4)
"""What tests by retraining add to a vocabulary, after its last word."""
SPLITS = ("train", "validation", "test")

CPU_TOKEN_CAP = 32_768
TRANSFORMER_MEMORY = 8
"""A token cap is divided by this for a transformer, whose backward pass holds far more than a BiLSTM's."""
BATCH_TOKEN_BYTES = 40_000
"""About what a padded token takes in a BiLSTM's backward pass."""

# Documents are sorted by length within pools of this many batches: little padding, yet new neighbours each epoch.
_BATCHES_PER_POOL = 20
MOST_IDS = 2**27


@dataclass(frozen=True)
class Corpus:
    """Flat numeric arrays, which Ray shares between workers without a copy. It holds no text."""

    ids: np.ndarray  # (all tokens,)
    bounds: np.ndarray  # (documents + 1,): document i is ids[bounds[i]:bounds[i + 1]]
    labels: np.ndarray  # (documents, labels), 0 or 1
    splits: np.ndarray  # (documents,), positions in SPLITS
    in_regression: np.ndarray  # (words,): False for padding, <unk> and stop words

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.bounds)

    @property
    def vocabulary_size(self) -> int:
        return len(self.in_regression)

    def held_out(self) -> np.ndarray:
        """The test documents, and after them validation's."""
        return np.append(self.rows("test"), self.rows("validation"))

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.splits == SPLITS.index(split))

    def document(self, row: int) -> np.ndarray:
        return self.ids[self.bounds[row] : self.bounds[row + 1]]

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(Corpus)}

    def donated(self, units: np.ndarray, donor: np.ndarray) -> np.ndarray:
        """The units that take the places of a document's own, from another patient's document."""
        return donor

    def inserted(self, units: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Where units have fixed places: a document's, with some of another's in theirs."""
        raise NotImplementedError

    def with_new_words(self, rows: np.ndarray, places: np.ndarray, words: np.ndarray) -> "Corpus":
        """With some of NEW_WORDS in the places of documents' own units."""
        return self._altered(self.bounds[rows] + places, words)

    def masked(self, hidden: np.ndarray) -> "Corpus":
        """`hidden` has a flag for each of `ids`."""
        return self._altered(hidden, MASK)

    def restored(self, plain: "Corpus", where: np.ndarray) -> "Corpus":
        """Without the new words at some places of `ids`. `plain` is what they were put into."""
        ids = self.ids.copy()
        ids[where] = plain.ids[where]
        return replace(self, ids=ids)

    def _altered(self, where: np.ndarray, words: np.ndarray | int) -> "Corpus":
        ids, counted = self.ids.astype(np.int32), np.append(self.in_regression, np.array(NEW_WORDS) != MASK)
        ids[where] = self.vocabulary_size + words
        return Corpus(ids, self.bounds, self.labels, self.splits, counted)

    def presence(self, rows: np.ndarray, counted: np.ndarray) -> Any:
        """(rows, words): 1 where a document has a word, among those in the mask `counted`."""
        from scipy import sparse  # `status` reads this file, and must start quickly

        words = [ids[counted[ids]] for ids in (np.unique(self.document(row)) for row in rows)]
        bounds = np.cumsum([0, *map(len, words)])
        return sparse.csr_matrix((np.ones(bounds[-1]), np.concatenate(words), bounds), (len(rows), len(counted)))

    def beside(self, rows: np.ndarray) -> dict[str, list[np.ndarray]]:
        """What goes in a batch besides the ids, with an array for each of `rows`."""
        return {}

    def stretches(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> list[np.ndarray]:
        """Groups of positions in `rows`. Batches keep within one, so that all it needs stays in memory."""
        return [np.arange(len(rows))]

    def groups(self, rows: np.ndarray, token_cap: int) -> Iterator[np.ndarray]:
        """Positions in `rows` that can go in one batch."""
        for stretch in self.stretches(rows):
            yield from (stretch[group] for group in under_cap(self.lengths[rows[stretch]], token_cap))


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


def shuffled_batches(lengths: np.ndarray, size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """One epoch's batches of documents of like length, as positions in `lengths`."""
    order = rng.permutation(len(lengths))
    batches = []
    for pool in np.split(order, range(size * _BATCHES_PER_POOL, len(order), size * _BATCHES_PER_POOL)):
        batches += np.split(pool[np.argsort(lengths[pool], kind="stable")], range(size, len(pool), size))
    return [batches[number] for number in rng.permutation(len(batches))]


def under_cap(lengths: np.ndarray, token_cap: int) -> Iterator[np.ndarray]:
    """Groups of positions in `lengths` that each pad to at most `token_cap` tokens. A longer document goes alone."""
    remaining = np.argsort(-lengths, kind="stable")
    while len(remaining):
        longest = lengths[remaining[0]]
        group = remaining[: max(1, token_cap // longest)]
        # A document under half the longest would be mostly padding.
        group = group[2 * lengths[group] >= longest]
        yield group
        remaining = remaining[len(group) :]
