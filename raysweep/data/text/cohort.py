"""A text task's examples, whatever their source."""

import hashlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from raysweep._util.hashing import digest
from raysweep.data.examples import Examples
from raysweep.store.ids import chained_id

NOTE_SEPARATOR = "\n\n"
_REVISION = 1
_CHARACTERS_AT_ONCE = 200_000_000

TextReader = Callable[[Collection[str]], Iterator[tuple[str, str]]]
"""Given some notes' keys, streams (key, text) once for each."""


def note_key(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(frozen=True, kw_only=True)
class Cohort(Examples):
    id_name: str = "doc_id"
    """What the source calls `doc_id`."""
    places: list[str] | None = None
    """Where each example starts in a user's table."""
    subgroups: pd.DataFrame
    notes: pd.DataFrame
    """`example`, `key` and `characters`, in reading order. Text stays in its source until it is asked for."""
    read_texts: TextReader
    evidence: pd.DataFrame | None = None
    """`example`, `label`, `start` and `end`: character spans of an example's text that are known to be evidence."""
    explanations: pd.DataFrame | None = None
    """From `read_explanations`."""
    published: str | None = None
    """The task of paper A that this one is comparable with."""

    @cached_property
    def id(self) -> str:
        content = digest(
            *(self.examples[name] for name in ("doc_id", "group_id", "split")),
            self.labels.to_numpy(int).ravel(),
            self.notes["example"],
            self.notes["key"],
        )
        settings = {"task": self.task, "labels": list(self.labels), "synthetic": self.synthetic, "content": content}
        return chained_id("cohort", _REVISION, None, settings | ({"exclusive": True} if self.exclusive else {}))

    def slices(self, rows: np.ndarray) -> list[np.ndarray]:
        """Runs of `rows` whose text fits in memory."""
        characters = self.notes.groupby("example")["characters"].sum().to_numpy()[rows].cumsum()
        return np.split(rows, np.flatnonzero(np.diff(characters // _CHARACTERS_AT_ONCE)) + 1)

    def texts(self, rows: np.ndarray) -> list[str]:
        """The whole text of each example in `rows`."""
        notes = self.notes[self.notes["example"].isin(rows)]
        text_of = dict(self.read_texts(set(notes["key"])))
        keys = notes.groupby("example")["key"].agg(list)
        return [NOTE_SEPARATOR.join(text_of[key] for key in keys[row]) for row in rows]


def note_offsets(notes: pd.DataFrame) -> pd.Series:
    """Where each note starts in its example's text."""
    taken = notes["characters"] + len(NOTE_SEPARATOR)
    return taken.groupby(notes["example"]).cumsum() - taken
