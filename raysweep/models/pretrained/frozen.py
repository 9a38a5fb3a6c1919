"""A corpus whose batches bring a frozen transformer's states with them, a few packs of documents at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from raysweep.arrays.corpus import SPLITS, Corpus

_PACK_TOKENS = 65_536
_PACKS_SHUFFLED_TOGETHER, _PACKS_IN_MEMORY = 4, 8
_BYTES_IN_MEMORY = 4e9


def packs(corpus: Corpus) -> Iterator[np.ndarray]:
    """Each pack's rows. Training documents are dealt out at random, since a table may be sorted by its label."""
    for split in SPLITS:
        rows = np.random.default_rng(0).permutation(corpus.rows(split)) if split == "train" else corpus.rows(split)
        yield from np.split(rows, np.flatnonzero(np.diff(corpus.lengths[rows].cumsum() // _PACK_TOKENS)) + 1)


@dataclass(frozen=True)
class FrozenCorpus(Corpus):
    pack_of: np.ndarray  # (documents,)
    first_state: np.ndarray  # (documents,): where each starts in its pack
    states_of: Callable[[int], np.ndarray | None]

    @classmethod
    def of(cls, corpus: Corpus, read: Callable[[np.ndarray], np.ndarray | None]) -> "FrozenCorpus":
        """`read` gives what `encode_pack` gave for a pack's rows, or None if that was not kept."""
        members = list(packs(corpus))
        pack_of, first_state = np.zeros((2, len(corpus.lengths)), int)
        for pack, rows in enumerate(members):
            pack_of[rows], first_state[rows] = pack, corpus.lengths[rows].cumsum() - corpus.lengths[rows]
        states_of = lru_cache(_PACKS_IN_MEMORY)(lambda pack: read(members[pack]))
        return cls(**corpus.arrays(), pack_of=pack_of, first_state=first_state, states_of=states_of)

    @classmethod
    def in_memory(cls, corpus: Corpus, encode: Callable[[np.ndarray], np.ndarray]) -> "FrozenCorpus":
        """For documents that one trial alone sees. Packs are encoded when first needed, and kept while they fit."""
        kept: dict[int, np.ndarray] = {}

        def read(rows: np.ndarray) -> np.ndarray | None:
            if rows[0] not in kept and sum(pack.nbytes for pack in kept.values()) < _BYTES_IN_MEMORY:
                kept[rows[0]] = encode(rows)
            return kept.get(rows[0])

        return cls.of(corpus, read)

    def stretches(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> list[np.ndarray]:
        present = np.unique(self.pack_of[rows])
        order = present if rng is None else rng.permutation(present)
        together = np.array_split(order, -(-len(order) // _PACKS_SHUFFLED_TOGETHER))
        return [np.flatnonzero(np.isin(self.pack_of[rows], some)) for some in together]

    def beside(self, rows: np.ndarray) -> dict[str, list[np.ndarray]]:
        states = []
        for row in rows:
            if (pack := self.states_of(int(self.pack_of[row]))) is None:
                return {}
            states.append(pack[self.first_state[row] :][: self.lengths[row]])
        return {"states": states}
