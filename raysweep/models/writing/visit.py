"""One source and its statements as a model: each statement is a label, whose logit is its log probability."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from raysweep.arrays.corpus import Corpus
from raysweep.models.capabilities import ON_TEXT, Capability, Gradients, Model, Reading
from raysweep.models.memory import Memory, key_of
from raysweep.models.writing import Writer

Variant = tuple[int, ...]
"""The numbers of the units that are read, in order."""
SHORT = 12
"""Up to this many units, each is left out for every statement."""
_BLOCKS, _KEPT_BLOCKS, _SHORTLIST, _ALIKE = 6, 2, 3, 2


class Visit(Model):
    removal_counts = (1, 2, 3)

    def __init__(
        self,
        writer: Writer,
        memory: Memory,
        units: Sequence[str],
        statements: Sequence[str],
        *,
        cited: Sequence[Sequence[int]] = (),
        others: Sequence[str] = (),
    ) -> None:
        """`cited` has each statement's units. `others` are another visit's units, numbered on from its own."""
        self._writer, self._memory, self._cited = writer, memory, cited
        self.whole, self.statements, self.labels = tuple(range(len(units))), statements, len(statements)
        self._own: Sequence[int] = range(self.labels)
        # So that taking the last unit away, or putting another after it, changes nothing else.
        gaps = [unit[len(unit.rstrip()) :] for unit in units]
        self._end, between = gaps[-1], (gaps[-2:-1] or [" "])[0]
        self._units = [*units[:-1], *(unit.rstrip() + between for unit in (units[-1], *others))]

    @property
    def capabilities(self) -> Capability:
        able = ON_TEXT | Capability.WRITE | Capability.ATTEND_PER_LABEL
        if self._writer.has_attention:
            able |= Capability.EXPOSE_ATTENTION
        return able | Capability.CITE if self._cited else able

    def text_of(self, variant: Iterable[int]) -> str:
        return "".join(self._units[unit] for unit in variant).rstrip() + self._end

    def without(self, *units: int) -> Variant:
        return tuple(unit for unit in self.whole if unit not in units)

    def scores(self, asked: Iterable[tuple[Variant, int]]) -> dict[tuple[Variant, int], float]:
        """By variant and statement. Each variant is read once for all of its statements, and never again."""
        keys, wanted = {}, dict[str, dict[str, bytes]]()
        for variant, number in asked:
            source, statement = self.text_of(variant), self.statements[number]
            keys[variant, number] = key = key_of("statement", repr((source, statement)))
            if key not in self._memory:
                wanted.setdefault(source, {})[statement] = key
        new = [(source, list(statements)) for source, statements in wanted.items()]
        for place, scores in self._writer.scores(new) if new else ():
            for key, score in zip(wanted[new[place][0]].values(), scores, strict=True):
                self._memory[key] = np.array([score])
            self._memory.sync(if_due=True)
        return {pair: float(self._memory[key][0]) for pair, key in keys.items()}

    def logits_of(self, documents: Sequence[np.ndarray], token_cap: int) -> np.ndarray:
        variants = [tuple(units.tolist()) for units in documents]
        scores = self.scores((variant, number) for variant in variants for number in range(len(self.statements)))
        return np.array([[scores[variant, number] for number in self._own] for variant in variants])

    def read(
        self, corpus: Corpus, rows: np.ndarray, token_cap: int, *, keep_graph: bool = False
    ) -> Iterator[tuple[Model, list[Reading], Gradients | None]]:
        """A statement's own model still scores the others, as they will soon want the same variants."""
        (units,) = [corpus.document(row) for row in rows]
        for number in self._own:
            alone = copy(self)
            alone._own, alone.labels = [number], 1
            logits = alone.logits_of([units], token_cap)[0]
            yield alone, [Reading(units=units, logits=logits, attention=self._attention(number))], None

    def _attention(self, number: int) -> np.ndarray | None:
        if not self._writer.has_attention:
            return None
        by_character = self._writer.attention(self.text_of(self.whole), self.statements[number])
        weights = np.add.reduceat(by_character, np.cumsum([0, *(len(self._units[unit]) for unit in self.whole[:-1])]))
        return weights / (weights.sum() or 1)

    def leave_one_out(self, units: np.ndarray, token_cap: int) -> np.ndarray:
        """Of its own source. A unit that is no candidate is taken to change nothing."""
        logits, numbers = np.tile(self.logits_of([units], token_cap), (len(units), 1)), range(len(self.statements))
        scores = self.scores((self.without(unit), number) for number in numbers for unit in self.candidates[number])
        for label, number in enumerate(self._own):
            for unit in self.candidates[number]:
                logits[unit, label] = scores[self.without(unit), number]
        return logits

    @cached_property
    def candidates(self) -> list[list[int]]:
        """For each statement, the units that are worth leaving out.

        A long source is searched from coarse to fine: of some blocks, each read alone, the best are divided again.
        """
        kept = {number: [self.whole] for number in range(len(self.statements))}
        if len(self.whole) <= SHORT:
            return [list(self.whole) for _ in kept]
        while coarse := [number for number, blocks in kept.items() if max(map(len, blocks)) > 1]:
            parts = {number: [part for block in kept[number] for part in _divided(block)] for number in coarse}
            scores = self.scores((part, number) for number in coarse for part in parts[number])
            for number, own in parts.items():
                best = sorted(own, key=lambda part: -scores[part, number])
                kept[number] = best[: _KEPT_BLOCKS if max(map(len, own)) > 1 else _SHORTLIST]
        alike = [[unit for unit in np.argsort(-row)[:_ALIKE].tolist() if row[unit]] for row in self._overlaps]
        return [sorted({*(unit for (unit,) in kept[number]), *alike[number]}) for number in kept]

    @cached_property
    def _overlaps(self) -> np.ndarray:
        """(statements, units): the cosine of their TF-IDF vectors."""
        from sklearn.feature_extraction.text import TfidfVectorizer

        units = [self._units[unit] for unit in self.whole]
        vectors = TfidfVectorizer(token_pattern=r"\w+|\S").fit(units)
        return (vectors.transform(self.statements) @ vectors.transform(units).T).toarray()

    def overlap(self, labels: Sequence[int]) -> list[np.ndarray]:
        return [self._overlaps[self._own[label]] for label in labels]

    def cited(self, documents: Sequence[np.ndarray], labels: Sequence[int], *_: Any) -> list[np.ndarray]:
        """A reader takes a statement's citations alike, so their order counts for nothing."""
        return [np.isin(self.whole, self._cited[self._own[label]]).astype(float) for label in labels]

    def keep_answers(self) -> None:
        self._memory.sync()


def _divided(block: Variant) -> list[Variant]:
    return [tuple(part.tolist()) for part in np.array_split(block, min(_BLOCKS, len(block)))]
