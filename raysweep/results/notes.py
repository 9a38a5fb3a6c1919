"""A text word by word, with how many patients have each, so that a report can leave out the rare ones."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysweep.store.entries import TaskEntry
from raysweep.store.parts import Store

_WORD = re.compile(r"\w+(?:['’]\w+)?|[^\w\s]")  # noqa: RUF001


@dataclass(frozen=True)
class Note:
    text: str
    starts: np.ndarray
    ends: np.ndarray
    words: np.ndarray
    """As a vocabulary has them, without their letter case."""
    patients: np.ndarray

    def within(self, start: int, end: int) -> range:
        """The words in a span of characters."""
        return range(int(np.searchsorted(self.ends, start, "right")), int(np.searchsorted(self.starts, end)))


def test_notes(store: Store, task: TaskEntry) -> Callable[[int], Note]:
    """By position."""
    vocabulary = store.table("tokens", task.inputs_id, "vocabulary", ["word", "patients"]).to_pandas()
    words, patients = vocabulary["word"].to_numpy(), vocabulary["patients"].to_numpy()
    texts, tokens = (
        store.table("cohort", task.cohort_id, "texts")["text"],
        store.table("tokens", task.inputs_id, "test"),
    )

    def note(position: int) -> Note:
        starts, ends, ids = (tokens[name][position].values.to_numpy() for name in ("starts", "ends", "token_ids"))
        return Note(texts[position].as_py(), starts, ends, words[ids], patients[ids])

    return note


def notes_among(texts: Iterable[str], owners: Iterable[str]) -> Callable[[str], Note]:
    """For texts that have no vocabulary: their words are counted among these."""
    by_patient = pd.Series(list(texts)).str.lower().groupby(list(owners)).agg(" ".join)
    patients = Counter(word for text in by_patient for word in set(_WORD.findall(text)))

    def note(text: str) -> Note:
        starts, ends = np.array([word.span() for word in _WORD.finditer(text)], int).reshape(-1, 2).T
        words = [text[start:end].lower() for start, end in zip(starts, ends, strict=True)]
        return Note(text, starts, ends, np.array(words, object), np.array([patients[word] for word in words]))

    return note
