"""From cached tokens to a task's vocabulary and token ids."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep._util.ids import chained_id
from raysweep.arrays.corpus import SPLITS, UNKNOWN, Corpus
from raysweep.data.text import tokeniser
from raysweep.data.text.cohort import Cohort, note_offsets
from raysweep.data.text.tokeniser import TokenCache

_REVISION = 1
_RESERVED = ["<pad>", "<unk>"]
_BLOCK = 1 << 22


def tokens_id(cohort_id: str, *, min_documents: int, max_tokens: int, tokens: str = "paper") -> str:
    settings = {"tokeniser": tokeniser.REVISION, "min_documents": min_documents, "max_tokens": max_tokens}
    return chained_id("tokens", _REVISION, cohort_id, settings | ({} if tokens == "paper" else {"tokens": tokens}))


@dataclass(frozen=True)
class Tokens:
    corpus: Corpus
    vocabulary: pd.DataFrame
    """By token id: the `word`, how many training `documents` and `patients` have it, and `in_regression`."""
    test: pa.Table
    """For each test document, lists of `token_ids` and of their `starts` and `ends` in its text."""
    cut: int
    """How many documents lost their beginning to `max_tokens`."""


def build_tokens(cohort: Cohort, cache: TokenCache, *, min_documents: int, max_tokens: int) -> Tokens:
    """The vocabulary comes from the training documents alone. With none, nothing is fitted and it comes from all."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    notes = _kept_notes(cohort, cache, max_tokens)
    bounds, (ids, words) = _bounds(notes), _gather_words(notes, cache)
    training = cohort.rows("train") if len(cohort.rows("train")) else np.arange(len(bounds) - 1)
    patients = pd.Series(training).groupby(cohort.examples["group_id"].to_numpy()[training]).agg(list)
    counts = pd.DataFrame(
        {
            "word": words,
            "documents": _owners_of_words(ids, bounds, ([row] for row in training.tolist()), len(words)),
            "patients": _owners_of_words(ids, bounds, patients, len(words)),
        }
    )
    common = counts[counts["documents"] >= min_documents].sort_values(["documents", "word"], ascending=[False, True])
    vocabulary = pd.concat(
        [pd.DataFrame({"word": _RESERVED, "documents": 0, "patients": 0}), common], ignore_index=True
    )
    vocabulary["in_regression"] = (vocabulary.index > UNKNOWN) & ~vocabulary["word"].isin(ENGLISH_STOP_WORDS)
    labels, counted = cohort.labels.to_numpy(np.int8), vocabulary["in_regression"].to_numpy()
    corpus = Corpus(_renumbered(ids, words, vocabulary), bounds, labels, cohort.split_numbers, counted)
    test = _places(corpus, notes, cache, corpus.rows("test"))
    return Tokens(corpus, vocabulary, test, cut=notes["example"][notes["kept"] < notes["tokens"]].nunique())


class KnownWords:
    """Reads new texts by a vocabulary that other documents gave."""

    def __init__(self, vocabulary: pd.DataFrame, max_tokens: int, tokens: str, labels: int) -> None:
        self._ids = {word: number for number, word in enumerate(vocabulary["word"]) if number >= len(_RESERVED)}
        self._counted = vocabulary["in_regression"].to_numpy()
        self._max_tokens, self._tokens, self._labels = max_tokens, tokens, labels

    def read(self, texts: Sequence[str]) -> tuple[Corpus, pa.Table]:
        """As a test set, with its `starts` and `ends`."""
        table = tokeniser.tokenise(texts, self._tokens)
        words, starts, lengths = (table[name].chunk(0) for name in ("words", "starts", "lengths"))
        offsets = words.offsets.to_numpy()
        counts = np.diff(offsets).clip(max=self._max_tokens)
        kept, bounds = _spans(offsets[1:] - counts, counts), np.append(0, counts.cumsum())
        numbers = np.array([self._ids.get(word, UNKNOWN) for word in words.values.dictionary.to_pylist()], np.int32)
        ids, first = numbers[words.values.indices.to_numpy()[kept]], starts.values.to_numpy()[kept]
        labels, splits = np.zeros((len(texts), self._labels), np.int8), np.full(len(texts), SPLITS.index("test"))
        places = {"starts": first, "ends": first + lengths.values.to_numpy()[kept]}
        lists = {name: pa.ListArray.from_arrays(bounds.astype(np.int32), flat) for name, flat in places.items()}
        return Corpus(ids, bounds, labels, splits, self._counted), pa.table(lists)


def word_places(corpus: Corpus, cohort: Cohort, cache: TokenCache, rows: np.ndarray) -> pa.Table:
    """As `Tokens.test`, for any rising `rows`."""
    return _places(corpus, _kept_notes(cohort, cache, int(corpus.lengths.max())), cache, rows)


def _bounds(notes: pd.DataFrame) -> np.ndarray:
    return np.concatenate([[0], notes.groupby("example")["kept"].sum().to_numpy(np.int64).cumsum()])


def _renumbered(ids: np.ndarray, words: list[str], vocabulary: pd.DataFrame) -> np.ndarray:
    places = pd.Index(vocabulary["word"].iloc[len(_RESERVED) :]).get_indexer(words)
    renumber = np.where(places < 0, UNKNOWN, places + len(_RESERVED))
    final = np.empty(len(ids), np.uint16 if len(vocabulary) <= 2**16 else np.int32)
    for start in range(0, len(ids), _BLOCK):  # in blocks, as indexing makes a 64-bit copy of its index
        final[start : start + _BLOCK] = renumber[ids[start : start + _BLOCK]]
    return final


def _kept_notes(cohort: Cohort, cache: TokenCache, max_tokens: int) -> pd.DataFrame:
    notes = cohort.notes.assign(offset=note_offsets(cohort.notes)).join(cache.index(), on="key")
    by_example = notes.groupby("example")["tokens"]
    # Each note gives the tokens that fall within its example's last `max_tokens`.
    later = by_example.transform("sum") - by_example.cumsum()
    notes["kept"] = (max_tokens - later).clip(0, notes["tokens"]).astype(np.int64)
    return notes


def _gather_words(notes: pd.DataFrame, cache: TokenCache) -> tuple[np.ndarray, list[str]]:
    """Every document's tokens end to end, as positions in a list of all the words met."""
    ids = np.empty(notes["kept"].sum(), dtype=np.int32)
    numbers: dict[str, int] = {}
    for pack, members in _by_pack(notes):
        column = cache.read(pack, ["words"])["words"].chunk(0)
        words = column.values
        renumber = np.array([numbers.setdefault(word, len(numbers)) for word in words.dictionary.to_pylist()])
        source, target = _source_and_target(column, members)
        ids[target] = renumber[words.indices.to_numpy()[source]]
    return ids, list(numbers)


def _owners_of_words(ids: np.ndarray, bounds: np.ndarray, owners: Iterable[list[int]], words: int) -> np.ndarray:
    """For each word, how many of `owners` have it in one of their documents."""
    counts = np.zeros(words, dtype=np.int64)
    for rows in owners:
        # Indexed assignment adds once however often a word repeats.
        counts[np.concatenate([ids[bounds[row] : bounds[row + 1]] for row in rows])] += 1
    return counts


def _places(corpus: Corpus, notes: pd.DataFrame, cache: TokenCache, rows: np.ndarray) -> pa.Table:
    notes = notes[notes["example"].isin(rows)]
    starts, ends = np.empty((2, notes["kept"].sum()), dtype=np.int32)
    for pack, members in _by_pack(notes):
        places = cache.read(pack, ["starts", "lengths"])
        source, target = _source_and_target(places["starts"].chunk(0), members)
        shift = np.repeat(members["offset"].to_numpy(), members["kept"])
        starts[target] = places["starts"].chunk(0).values.to_numpy()[source] + shift
        ends[target] = starts[target] + places["lengths"].chunk(0).values.to_numpy()[source]
    bounds = np.concatenate([[0], np.cumsum(corpus.lengths[rows])]).astype(np.int32)
    ids = np.concatenate([corpus.document(row) for row in rows]).astype(np.int32)
    columns = {"token_ids": ids, "starts": starts, "ends": ends}
    return pa.table({name: pa.ListArray.from_arrays(bounds, values) for name, values in columns.items()})


def _by_pack(notes: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each pack's notes, with the `target` at which their tokens go when all of `notes` are laid end to end."""
    return iter(notes.assign(target=notes["kept"].cumsum() - notes["kept"]).groupby("pack"))


def _source_and_target(column: pa.ListArray, notes: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    kept, ends = notes["kept"].to_numpy(), column.offsets.to_numpy()[notes["row"].to_numpy() + 1]
    return _spans(ends - kept, kept), _spans(notes["target"].to_numpy(), kept)


def _spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The concatenation of range(start, start + length) for each pair."""
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
