"""A frozen transformer's states under `cache/`: worked out once for all trials, up to a limit on disk."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import safetensors.numpy

from raysweep.arrays.pieces import Pieces
from raysweep.models.pretrained.frozen import FrozenCorpus, packs
from raysweep.store.entries import ImportedEntry
from raysweep.store.files import Files
from raysweep.store.parts import UNREADABLE

_FOLDER = "cache/states"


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
