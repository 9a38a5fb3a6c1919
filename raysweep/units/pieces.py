"""Notes in the units of a model from elsewhere, and the way back from those to words."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep._util.ids import chained_id
from raysweep.arrays import sentences
from raysweep.arrays.corpus import MOST_IDS, SPLITS, Corpus, Pieces, Spelling, SpeltCorpus
from raysweep.data.examples import stored_spans
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.evidence import spans_in_tokens
from raysweep.data.text.tokeniser import TokenCache
from raysweep.data.text.vocabulary import word_places
from raysweep.store.entries import ImportedEntry, TaskEntry
from raysweep.store.parts import Store
from raysweep.units.base import Divided, Imported, Spread, Units

_REVISION, _TEXTS_AT_ONCE = 1, 64
# A piece's id, its word's and the word's number of pieces, packed into one integer.
_KEY_SHAPE = (MOST_IDS, 2**25, 2**10)
_PLACES = pa.schema(dict.fromkeys(("words", "starts", "ends"), pa.list_(pa.int32())))


Batch = tuple[np.ndarray, Sequence[str], pa.Table]
"""Some documents' rows and texts, and the `starts` and `ends` of their words."""


class ModelUnits(Units):
    """Each model has a part of its own for a task's notes."""

    splits: Sequence[str]
    """Those that the model is given."""

    @abstractmethod
    def divide(self, words: Corpus, batches: Iterable[Batch], divide: Any) -> Divided: ...

    def divider_id(self, model: Imported) -> str:
        return model.divider_id

    def entry(self, model: Imported, inputs_id: str) -> ImportedEntry:
        pieces_id = chained_id("pieces", _REVISION, inputs_id, {"tokeniser": self.divider_id(model)})
        return model.entry.model_copy(update={"pieces_id": pieces_id})

    def part(self, task: TaskEntry, model: ImportedEntry | None) -> tuple[str, str]:
        assert model
        return "pieces", model.pieces_id

    def store(self, store: Store, part_id: str, words: Corpus, cohort: Cohort, model: Imported) -> None:
        cache, given = TokenCache(store.files, cohort.tokens), np.sort(np.concatenate([*map(words.rows, self.splits)]))
        batches = ((rows, cohort.texts(rows), word_places(words, cohort, cache, rows)) for rows in cohort.slices(given))
        divided = self.divide(words, batches, model.divide)
        lengths = pa.table({"tokens": divided.corpus.lengths[words.rows("test")]})
        contents = {"corpus": divided.corpus.arrays(), "test": divided.places, "lengths": lengths}
        store.put("pieces", part_id, divided.record, **contents, **divided.arrays)

    def of_new(self, own: Divided, inputs: Sequence[str], divide: Any) -> Divided:
        return self.divide(own.corpus, [(np.arange(len(inputs)), inputs, own.places)], divide)

    def spans(self, store: Store, task: TaskEntry, model: ImportedEntry | None) -> dict[str, np.ndarray]:
        return {
            name: spans_in_tokens(spans, store.table(*self.part(task, model), "test"))
            for name, spans in stored_spans(store, task).items()
        }

    def spread(self, store: Store, task: TaskEntry, model: ImportedEntry | None) -> Spread:
        """A word has the sum of its units' values, or its sentence's value."""
        words = store.table("tokens", task.inputs_id, "test", ["starts"])["starts"]
        places = store.table(*self.part(task, model), "test")

        def on_words(position: int, values: np.ndarray) -> np.ndarray:
            if (owners := places["words"][position]).is_valid:
                return np.bincount(owners.values.to_numpy(), values, len(words[position]))
            starts, first, last = (
                each[position].values.to_numpy() for each in (words, places["starts"], places["ends"])
            )
            return np.where(starts < last[-1], values[np.searchsorted(first, starts, "right") - 1], 0)

        return on_words


class ModelPieces(ModelUnits):
    """The model's `divide` gives, for each text, (pieces, 3): an id, and a start and an end in characters."""

    noun, scores_each_word, scores_punctuation = "word", True, True

    def __init__(self, *, trained_on: bool) -> None:
        """If it is `trained_on`, it reads the words that `max_tokens` keeps. If not, it reads test notes, whole."""
        self._trained_on, self.splits = trained_on, SPLITS if trained_on else ["test"]

    def divide(self, words: Corpus, batches: Iterable[Batch], divide: Any) -> Divided:
        is_test = words.splits == SPLITS.index("test")
        keys, test = [np.empty(0, np.int64)] * len(is_test), []
        for rows, texts, places in batches:
            for some in np.array_split(np.arange(len(rows)), -(-len(rows) // _TEXTS_AT_ONCE)):
                skipped = [places["starts"][n][0].as_py() if self._trained_on else 0 for n in some]
                tokens = divide([texts[n][skip:] for n, skip in zip(some, skipped, strict=True)])
                for n, skip, pieces in zip(some, skipped, tokens, strict=True):
                    starts, ends = pieces[:, 1:].T + skip
                    owners = _owners(starts, ends, places["ends"][n].values.to_numpy())
                    triple = pieces[:, 0], words.document(rows[n])[owners], np.bincount(owners)[owners]
                    keys[rows[n]] = np.ravel_multi_index(triple, _KEY_SHAPE, mode="clip")
                    if is_test[rows[n]]:
                        test.append({"words": owners, "starts": starts, "ends": ends})
        ids, distinct = pd.factorize(np.concatenate(keys), sort=True)
        vocabulary = dict(zip(("piece_ids", "words", "shared_by"), np.unravel_index(distinct, _KEY_SHAPE), strict=True))
        bounds, counted = np.cumsum([0, *map(len, keys)]), words.in_regression[vocabulary["words"]]
        corpus = Pieces(ids.astype(np.int32), bounds, words.labels, words.splits, counted, **vocabulary)
        return Divided(corpus, pa.Table.from_pylist(test, _PLACES), {"pieces": len(ids)}, {"vocabulary": vocabulary})

    def load(self, store: Store, part_id: str) -> Pieces:
        return Pieces(**store.arrays("pieces", part_id, "corpus"), **store.arrays("pieces", part_id, "vocabulary"))

    def spans(self, store: Store, task: TaskEntry, model: ImportedEntry | None) -> dict[str, np.ndarray]:
        """Evidence marks whole words, where an explanation may score each piece."""
        spans = super().spans(store, task, model)
        if "evidence" in spans:
            words = store.table("tokens", task.inputs_id, "test", ["starts", "ends"])
            owners = store.table(*self.part(task, model), "test")["words"]
            spans["evidence"] = spans_in_tokens(stored_spans(store, task)["evidence"], words)
            for span in spans["evidence"]:
                span[2:] = np.searchsorted(np.maximum.accumulate(owners[span[0]].values.to_numpy()), span[2:])
        return spans


class Division(NamedTuple):
    """One text's units, as far as the model reads it."""

    spellings: list[bytes]
    """Each is int32 symbols."""
    starts: np.ndarray
    ends: np.ndarray
    is_cut: bool
    words: np.ndarray | None = None
    """Which word each unit is, if it is one."""


Divide = Callable[[Sequence[str], Sequence[np.ndarray]], list[Division]]
"""From texts, and where each one's words end."""


class SpeltUnits(ModelUnits):
    """Words or sentences, spelt in characters, unless the model has a `Divide` of its own."""

    splits = ("validation", "test")

    def __init__(self, noun: str, *, scores_punctuation: bool = False) -> None:
        self.noun, self.scores_each_word, self.scores_punctuation = noun, noun == "word", scores_punctuation

    def divider_id(self, model: Imported) -> str:
        plural = f"{self.noun}s"
        return model.divider_id or chained_id("spelt", sentences.REVISIONS[plural], None, {"units": plural})

    def divide(self, words: Corpus, batches: Iterable[Batch], divide: Divide | None) -> Divided:
        divide = divide or ByCharacters(f"{self.noun}s")
        numbers: dict[bytes, int] = {}
        documents, test, unseen = [np.empty(0, np.int32)] * len(words.lengths), [], []
        for rows, texts, places in batches:
            starts, ends = ([each.values.to_numpy() for each in places[name]] for name in ("starts", "ends"))
            for first in range(0, len(rows), _TEXTS_AT_ONCE):
                some = slice(first, first + _TEXTS_AT_ONCE)
                for n, division in enumerate(divide(texts[some], ends[some]), start=first):
                    ids = [numbers.setdefault(run, len(numbers)) for run in division.spellings]
                    documents[rows[n]] = np.array(ids, np.int32)
                    if words.splits[rows[n]] != SPLITS.index("test"):
                        continue
                    test.append({name: getattr(division, name) for name in _PLACES.names})
                    if division.is_cut:
                        unseen.append(((ends[n] <= division.starts[0]) | (starts[n] >= division.ends[-1])).sum())
        bounds, all_words = np.cumsum([0, *map(len, documents)]), words.lengths[words.rows("test")].sum()
        spelling, counted = Spelling.of(np.frombuffer(run, np.int32) for run in numbers), np.zeros(len(numbers), bool)
        corpus = SpeltCorpus(np.concatenate(documents), bounds, words.labels, words.splits, counted, spelling)
        record = {"cut_documents": len(unseen), "unseen_share": float(sum(unseen) / all_words)}
        return Divided(corpus, pa.Table.from_pylist(test, _PLACES), record, {"spelling": vars(spelling)})

    def to_score(self, divide: Divide | None) -> Divide:
        """A model that is given text need not have it divided."""
        return replace(divide, units="notes") if isinstance(divide, ByCharacters) else divide or ByCharacters("notes")

    def load(self, store: Store, part_id: str) -> SpeltCorpus:
        spelling = Spelling(**store.arrays("pieces", part_id, "spelling"))
        return SpeltCorpus(**store.arrays("pieces", part_id, "corpus"), spelling=spelling)


OF_MODELS: dict[str, ModelUnits] = {
    "pieces": ModelPieces(trained_on=True),
    "tokens": ModelPieces(trained_on=False),
    "words of pieces": SpeltUnits("word", scores_punctuation=True),
    "spaced words": SpeltUnits("word"),
    "sentences": SpeltUnits("sentence"),
}
BY_CHARACTERS = {"words": "spaced words", "sentences": "sentences"}
"""By a model's key `units`."""


def by_pieces(tokenise: Callable[[Sequence[str]], list[np.ndarray]], seen: slice) -> Divide:
    """Words, spelt in a tokeniser's pieces. A text that it empties has one unit of nothing."""

    def divide(whole: np.ndarray, word_ends: np.ndarray) -> Division:
        if not len(pieces := whole[seen]):
            return Division([b""], np.zeros(1, int), np.zeros(1, int), False, np.zeros(1, int))
        owners = np.maximum.accumulate(_owners(whole[:, 1], whole[:, 2], word_ends))[seen]
        words, firsts = np.unique(owners, return_index=True)
        spellings = [run.tobytes() for run in np.split(pieces[:, 0].astype(np.int32), firsts[1:])]
        return Division(
            spellings, pieces[firsts, 1], np.maximum.reduceat(pieces[:, 2], firsts), len(pieces) < len(whole), words
        )

    return lambda texts, word_ends: [*map(divide, tokenise(texts), word_ends)]


@dataclass(frozen=True)
class ByCharacters:
    units: str
    kept: Callable[[str], int] | int = len
    """How many of a text's characters the model has room for."""

    def __call__(self, texts: Sequence[str], _: Sequence[np.ndarray]) -> list[Division]:
        return [*map(self._divided, texts)]

    def _divided(self, whole: str) -> Division:
        text = whole[: max(self.kept(whole) if callable(self.kept) else self.kept, 1)]
        starts = sentences.UNITS[self.units](text)
        parts = [text[start:end] for start, end in pairwise([*starts, len(text)])]
        ends = np.add(starts, [len(part.rstrip()) for part in parts])
        return Division([part.encode("utf-32-le") for part in parts], np.array(starts), ends, len(text) < len(whole))


def _owners(starts: np.ndarray, ends: np.ndarray, word_ends: np.ndarray) -> np.ndarray:
    """The word that holds each piece's middle character or, where that is a space, the next word."""
    return np.searchsorted(word_ends, (starts + ends) // 2, "right").clip(max=len(word_ends) - 1)
