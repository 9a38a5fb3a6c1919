"""The variants of a note, and of a patient's values. Stand-ins are unflagged patients', and never leave here."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np

from raysweep.arrays.corpus import Corpus
from raysweep.evidence.passages import Passages
from raysweep.evidence.rule import Case, Chosen, Random

_NEAREST_PASSAGES, _NEAREST_NOTES, _NEAREST_OWN = 30, 20, 5
_WORD = re.compile(r"\d+|[^\W\d_]+")


def _lengths(texts: Sequence[str]) -> np.ndarray:
    """(texts, 2): in words and in characters."""
    return np.array([(len(text.split()), len(text)) for text in texts])


def _nearest(lengths: np.ndarray, wanted: np.ndarray, most: int, allowed: np.ndarray) -> np.ndarray:
    distances = np.abs(np.log(lengths[allowed] / wanted)).sum(axis=1)
    return np.flatnonzero(allowed)[np.argsort(distances, kind="stable")[:most]]


@dataclass(frozen=True)
class StandIns:
    """Some notes, at one grain."""

    notes: list[Passages]
    note_lengths: np.ndarray
    texts: list[str]
    lengths: np.ndarray
    owners: np.ndarray
    """These three are of their distinct passages. Each has the first note that holds it, and the last."""
    words: dict[tuple[int, bool], list[str]]
    """By their length, and whether they are digits."""

    @classmethod
    def of(cls, texts: Sequence[str], grain: str) -> "StandIns":
        notes = [Passages.of(text, grain) for text in texts]
        owners: dict[str, list[int]] = {}
        for owner, note in enumerate(notes):
            for passage in note.texts:
                owners.setdefault(passage, [owner, owner])[1] = owner
        words = defaultdict(list)
        for word in _WORD.findall(" ".join(texts).lower()):
            words[len(word), word.isdigit()].append(word)
        return cls(notes, _lengths(texts), [*owners], _lengths([*owners]), np.array([*owners.values()]), dict(words))


class NoteCase(Case):
    """A variant is a whole text, so what lay past a model's cut moves up as it would for a user."""

    def __init__(self, note: Passages, is_read: np.ndarray, pool: StandIns, allowed: np.ndarray) -> None:
        """`is_read` is a mask of the note's passages, and `allowed` one of the pool's notes."""
        self._note, self._pool, self._allowed = note, pool, allowed
        self._texts, self._gaps, self._read = note.texts, note.gaps, np.flatnonzero(is_read)
        self._lengths = _lengths(self._texts)[self._read]
        self.sizes, self.seed = self._lengths[:, 0], crc32(note.text.encode())
        self._near: dict[int, np.ndarray] = {}

    def spans(self, chosen: Chosen) -> list[tuple[int, int]]:
        return self._note.spans(self._read[list(chosen)].tolist())

    def deleted(self, chosen: Chosen) -> str:
        edges = [0, *(edge for span in self.spans(chosen) for edge in span), None]
        return "".join(self._note.text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))

    def draw(self, chosen: Chosen, rng: Random) -> dict[int, Hashable]:
        pool, allowed = self._pool, self._allowed[self._pool.owners].any(axis=1)
        for unit in set(chosen) - self._near.keys():
            self._near[unit] = _nearest(pool.lengths, self._lengths[unit], _NEAREST_PASSAGES, allowed)
        return {unit: pool.texts[rng.choice(self._near[unit])] for unit in chosen}

    def replaced(self, draw: dict[int, Any], rng: Random, nudged: Chosen = ()) -> str:
        texts = list(self._texts)
        for unit, stand_in in draw.items():
            texts[self._read[unit]] = stand_in
        for unit in nudged:
            if free := [
                other for other in (unit - 1, unit + 1) if 0 <= other < len(self._read) and other not in nudged
            ]:
                first, second = self._read[[unit, rng.choice(free)]]
                texts[first], texts[second] = texts[second], texts[first]
        return _joined(texts, self._gaps)

    def reworded(self, chosen: Chosen, rng: Random) -> str:
        def another(word: re.Match[str]) -> str:
            alike = self._pool.words.get((len(word[0]), word[0].isdigit()), ["x" * len(word[0])])
            letters = zip(word[0], alike[rng.integers(len(alike))], strict=True)
            return "".join(new.upper() if old.isupper() else new for old, new in letters)

        return self.replaced({unit: _WORD.sub(another, self._texts[self._read[unit]]) for unit in chosen}, rng)

    def others_like(self, chosen: Chosen, rng: Random) -> list[int]:
        is_free, others = ~np.isin(np.arange(len(self.sizes)), chosen), []
        for unit in chosen:
            others.append(int(rng.choice(_nearest(self._lengths, self._lengths[unit], _NEAREST_OWN, is_free))))
            is_free[others[-1]] = False
        return others

    def transplants(self, draws: Sequence[dict[int, Any]], rng: Random) -> list[tuple[Hashable, Hashable]]:
        near = _nearest(self._pool.note_lengths, _lengths([self._note.text])[0], _NEAREST_NOTES, self._allowed)
        own = {unit: self._texts[self._read[unit]] for unit in draws[0]}
        hosts = (self._pool.notes[host] for host in rng.choice(near, len(draws), replace=False))
        return [(self._put(own, host), self._put(draw, host)) for host, draw in zip(hosts, draws, strict=True)]

    def _put(self, passages: dict[int, str], host: Passages) -> str:
        """At the same relative places."""
        texts, gaps = host.texts, host.gaps
        for unit in sorted(passages, reverse=True):
            number = self._read[unit]
            relative = self._note.starts[number] / len(self._note.text)
            place = int(np.abs(np.array(host.starts) / len(host.text) - relative).argmin())
            texts.insert(place, passages[unit])
            gaps.insert(place + 1, self._gaps[number + 1] or " ")
        return _joined(texts, gaps)


def _joined(texts: Sequence[str], gaps: Sequence[str]) -> str:
    return gaps[0] + "".join(text + gap for text, gap in zip(texts, gaps[1:], strict=True))


class GridCase(Case):
    """A variant is the bytes of its units' ids. A draw takes all its values from one other patient."""

    def __init__(self, corpus: Corpus, row: int, others: np.ndarray, seed: int) -> None:
        self._corpus, self._units, self._others = corpus, corpus.document(row), others
        self.sizes, self.seed = np.ones(len(self._units)), seed

    def units_of(self, variant: Any) -> np.ndarray:
        return np.frombuffer(variant, self._units.dtype)

    def deleted(self, chosen: Chosen) -> bytes:
        return np.delete(self._units, list(chosen)).tobytes()

    def draw(self, chosen: Chosen, rng: Random) -> dict[int, Hashable]:
        return dict.fromkeys(chosen, int(rng.choice(self._others)))

    def replaced(self, draw: dict[int, Any], rng: Random, nudged: Chosen = ()) -> bytes:
        return self._with(draw).tobytes()

    def _with(self, draw: dict[int, Any]) -> np.ndarray:
        units = self._units.copy()
        for unit, donor in draw.items():
            units[unit] = self._corpus.donated(self._units, self._corpus.document(donor))[unit]
        return units

    def others_like(self, chosen: Chosen, rng: Random) -> list[int]:
        return rng.choice(np.delete(np.arange(len(self.sizes)), list(chosen)), len(chosen), replace=False).tolist()

    def transplants(self, draws: Sequence[dict[int, Any]], rng: Random) -> list[tuple[Hashable, Hashable]]:
        def put(units: np.ndarray, host: int) -> bytes:
            return self._corpus.inserted(self._corpus.document(host), units[list(draws[0])]).tobytes()

        hosts = rng.choice(self._others, len(draws), replace=False)
        return [(put(self._units, host), put(self._with(draw), host)) for host, draw in zip(hosts, draws, strict=True)]
