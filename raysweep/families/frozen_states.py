"""A frozen transformer's states: worked out once, kept under `cache/`, and read a few packs at a time."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import safetensors.numpy

from raysweep.arrays.corpus import SPLITS, Corpus, Pieces
from raysweep.store.entries import ImportedEntry
from raysweep.store.files import Files
from raysweep.store.parts import UNREADABLE

_PACK_TOKENS = 65_536
_PACKS_SHUFFLED_TOGETHER, _PACKS_IN_MEMORY = 4, 8
_BYTES_IN_MEMORY = 4e9
_FOLDER = "cache/states"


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


@dataclass(frozen=True)
class Pack:
    model: ImportedEntry
    rows: np.ndarray
    name: str

    @classmethod
    def of(cls, model: ImportedEntry, pieces: Pieces, rows: np.ndarray) -> "Pack":
        """Named by its content, so that tasks with the same documents share it, and then by its size in bytes."""
        ids = pieces.piece_ids[np.concatenate([pieces.document(row) for row in rows])]
        content = hashlib.sha256(np.append(pieces.lengths[rows], ids).astype("<i8").tobytes()).hexdigest()
        return cls(
            model, rows, f"{model.model_id}-{content[:20]}-{2 * len(ids) * model.facts['hidden_size']}.safetensors"
        )

    def read(self, files: Files) -> np.ndarray | None:
        try:
            return safetensors.numpy.load(files.read(f"{_FOLDER}/{self.name}"))["states"]
        except UNREADABLE:  # they are worked out again
            return None

    def write(self, files: Files, states: np.ndarray) -> None:
        files.write(f"{_FOLDER}/{self.name}", safetensors.numpy.save({"states": states}))


def with_cached_states(files: Files, model: ImportedEntry, pieces: Pieces) -> FrozenCorpus:
    return FrozenCorpus.of(pieces, lambda rows: Pack.of(model, pieces, rows).read(files))


def make_room(files: Files, models: Iterable[tuple[ImportedEntry, Pieces]], limit: float) -> tuple[list[Pack], int]:
    """The packs that are to be encoded, and how many do not fit in `limit` bytes. Other sweeps' packs give way."""
    every = (Pack.of(model, pieces, rows) for model, pieces in models for rows in packs(pieces))
    wanted, present = {pack.name: pack for pack in every}, files.names(_FOLDER)
    names = list(dict.fromkeys([*wanted, *present]))
    sizes = [int(name.removesuffix(".safetensors").rpartition("-")[2]) for name in names]
    kept = set(names[: np.searchsorted(np.cumsum(sizes), limit, "right")])
    for name in set(present) - kept:
        files.remove(f"{_FOLDER}/{name}")
    absent = kept.difference(present)
    return [pack for name, pack in wanted.items() if name in absent], len(wanted.keys() - kept)
