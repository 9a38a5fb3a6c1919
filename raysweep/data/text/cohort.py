"""A text task's examples, whatever their source."""

import hashlib
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from raysweep.data.examples import Examples
from raysweep.store.entries import TaskEntry

_NOTE_SEPARATOR = "\n\n"
_REVISION = 1
_CHARACTERS_AT_ONCE = 200_000_000

TextReader = Callable[[Collection[str]], Iterator[tuple[str, str]]]
"""Given some notes' keys, streams (key, text) once for each."""


@dataclass(frozen=True, kw_only=True)
class Cohort(Examples):
    id_name: str = "doc_id"
    """What the source calls `doc_id`."""
    places: list[str] | None = None
    """Where each example starts in a user's table."""
    notes: pd.DataFrame
    """`example`, `key` and `characters`, in reading order. Text stays in its source until it is asked for."""
    read_texts: TextReader
    published: str | None = None
    """The task of paper A that this one is comparable with."""
    tokens: str = "paper"
    """The space's `notes.tokens`."""
    notes_elsewhere: Sequence[str] = ()
    """The `telling_notes` of its external tables."""
    whole_times: bool | None = None
    """Whether its notes' times were counted in whole hours or days."""

    @classmethod
    def of_texts(cls, task: TaskEntry, ids: list[str], texts: list[str], labels: Any = 0) -> Self:
        """A test set for a task's models, in which each text is an example and a patient."""
        examples, keys = pd.DataFrame({"doc_id": ids, "group_id": ids, "split": "test"}), [*map(note_key, texts)]
        by_key = dict(zip(keys, texts, strict=True))
        return cls(
            task=task.name,
            origin="the stored test notes",
            synthetic=task.synthetic,
            examples=examples,
            labels=pd.DataFrame(labels, examples.index, task.labels, np.int8),
            exclusive=task.exclusive,
            flow=[],
            notes=pd.DataFrame({"example": examples.index, "key": keys, "characters": [*map(len, texts)]}),
            read_texts=lambda wanted: ((key, text) for key, text in by_key.items() if key in wanted),
        )

    def with_tokens(self, tokens: str) -> Self:
        return replace(self, tokens=tokens)

    @cached_property
    def id(self) -> str:
        content = self._digest(self.notes["example"], self.notes["key"])
        return self._id("cohort", _REVISION, content=content, **({"exclusive": True} if self.exclusive else {}))

    def taken(self, rows: np.ndarray) -> Self:
        def renumbered(frame: pd.DataFrame) -> pd.DataFrame:
            places = pd.Index(rows).get_indexer(frame["example"])
            return frame.assign(example=places)[places >= 0].sort_values("example", kind="stable", ignore_index=True)

        return replace(
            super().taken(rows),
            places=self.places and [self.places[row] for row in rows],
            notes=renumbered(self.notes),
            evidence=None if self.evidence is None else renumbered(self.evidence),
        )

    def followed_by(self, other: Self) -> Self:
        """With the other's evidence alone."""

        def moved(frame: pd.DataFrame) -> pd.DataFrame:
            return frame.assign(example=frame["example"] + len(self.examples))

        def read_texts(wanted: Collection[str]) -> Iterator[tuple[str, str]]:
            theirs = set(other.notes["key"]).intersection(wanted)
            for source, keys in ((other, theirs), (self, set(wanted) - theirs)):
                yield from source.read_texts(keys) if keys else ()

        return replace(
            super().followed_by(other),
            places=None,
            notes=pd.concat([self.notes, moved(other.notes)], ignore_index=True),
            read_texts=read_texts,
            evidence=None if other.evidence is None else moved(other.evidence),
            published=None,
        )

    @property
    def characters(self) -> np.ndarray:
        """Of each example's notes together."""
        return self.notes.groupby("example")["characters"].sum().to_numpy()

    @property
    def longest(self) -> int:
        return self.characters.max()

    def telling_notes(self) -> list[str]:
        """Of those that a user's model will be given: the shortest, a typical one and the longest."""
        rows = np.flatnonzero(self.examples["split"] != "train")
        rows = rows[np.argsort(self.characters[rows], kind="stable")]
        notes = [*self.texts(np.unique(rows[[0, len(rows) // 2, -1]])), *self.notes_elsewhere]
        return sorted(notes, key=len)

    def some_test_texts(self, most: int) -> list[str]:
        """Spread over the table."""
        rows = self.rows("test")
        return self.texts(rows[:: math.ceil(len(rows) / most)])

    def slices(self, rows: np.ndarray) -> list[np.ndarray]:
        """Runs of `rows` whose text fits in memory."""
        characters = self.characters[rows].cumsum()
        return np.split(rows, np.flatnonzero(np.diff(characters // _CHARACTERS_AT_ONCE)) + 1)

    def texts(self, rows: np.ndarray) -> list[str]:
        """The whole text of each example in `rows`."""
        notes = self.notes[self.notes["example"].isin(rows)]
        text_of = dict(self.read_texts(set(notes["key"])))
        keys = notes.groupby("example")["key"].agg(list)
        return [_NOTE_SEPARATOR.join(text_of[key] for key in keys[row]) for row in rows]


def note_offsets(notes: pd.DataFrame) -> pd.Series:
    """Where each note starts in its example's text."""
    taken = notes["characters"] + len(_NOTE_SEPARATOR)
    return taken.groupby(notes["example"]).cumsum() - taken


def note_key(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def content_key(text: str) -> str:
    """The same for texts that differ only in their spaces and letter case, which most models cannot tell apart."""
    return note_key(" ".join(text.casefold().split()))
