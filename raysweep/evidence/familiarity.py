"""Whether a patient is like those that a model was audited on: in a note's length and words, or in their values."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import bdtr

from raysweep.arrays.corpus import UNKNOWN, Corpus
from raysweep.data.text.tokeniser import NUMBER
from raysweep.findings import Finding
from raysweep.store.entries import TaskEntry
from raysweep.store.parts import Store
from raysweep.units.notes import WORDS

UNLIKE = "unlike"
_MOST_TURNED_AWAY, _CONFIDENCE = 0.02, 0.9
_MOST_NOTES, _STRETCH = 2000, 10
_LEEWAY = 2
"""A limit that rests on the one most extreme note is this factor beyond it."""
_RANGES_AWAY = 10
_LONGEST_GAP = 200  # characters. A model may skip stop words
_WORD = re.compile(r"[^\W_]\S*")


class Familiarity:
    """Words and pairs are counted in the training notes, and the limits are set on validation's.

    Where a task has not both, half of its patients serve for each.
    """

    def __init__(self, store: Store, task: TaskEntry) -> None:
        corpus = WORDS.load(store, task.inputs_id)
        words = store.table("tokens", task.inputs_id, "vocabulary", ["word"])["word"].to_pandas()
        self._is_word = np.array(words.str.contains(r"^[^\W\d_]") & (words != NUMBER))
        self._is_telling = self._is_word & corpus.in_regression & (words.str.len() > 2).to_numpy()
        self._is_word[UNKNOWN] = self._is_telling[UNKNOWN] = True
        known, held_out = ([*map(corpus.document, rows)] for rows in _two_sets(store, task, corpus))
        self._words, self._pairs = _counts(known), _counts([*map(self._pairs_of, known)])
        lengths = [self._is_word[ids].sum() for ids in (*known, *held_out)]
        self._shortest, self._longest = max(1, min(lengths) / _LEEWAY), max(lengths) * _LEEWAY
        scores = np.sort([*map(self._scores, held_out)], axis=0)
        # The most of these notes that may lie at or under a limit, if so few new ones are to be turned away.
        spare = (bdtr(np.arange(len(scores)), len(scores), _MOST_TURNED_AWAY) <= 1 - _CONFIDENCE).sum()
        rank = spare // scores.shape[1]
        self._least = scores[rank - 1] if rank else scores[0] / _LEEWAY

    def objection(self, ids: np.ndarray) -> Finding | None:
        """`ids` are a note's words in the task's vocabulary."""
        if (length := self._is_word[ids].sum()) < self._shortest:
            how = "it is far shorter"
        elif length > self._longest:
            how = "it is far longer"
        elif (self._scores(ids) < self._least).any():
            how = "few of its words or phrases were met there, so it may be in another language or of another kind"
        else:
            return None
        return Finding(UNLIKE, "This note is unlike those that the model was audited on: {how}.", how=how)

    def _pairs_of(self, ids: np.ndarray) -> np.ndarray:
        telling = ids[self._is_telling[ids]].astype(np.int64)
        is_known = (telling[:-1] != UNKNOWN) & (telling[1:] != UNKNOWN)
        return np.where(is_known, telling[:-1] * len(self._is_word) + telling[1:], UNKNOWN)

    def _scores(self, ids: np.ndarray) -> np.ndarray:
        """How common its words are, and the pairs of its most usual stretch, which even a garbled scan has."""
        words, pairs = _log_counts(self._words, ids[self._is_word[ids]]), _log_counts(self._pairs, self._pairs_of(ids))
        return np.array([words.mean(), np.convolve(pairs, np.ones(_STRETCH)).max()])


def _two_sets(store: Store, task: TaskEntry, corpus: Corpus) -> list[np.ndarray]:
    sets, rng = [corpus.rows("train"), corpus.rows("validation")], np.random.default_rng(0)
    if not all(map(len, sets)):
        patients = store.table("cohort", task.cohort_id, "test", ["group_id"])["group_id"].to_pandas().factorize()[0]
        test = corpus.rows("test")
        sets = [test[patients % 2 == half] if patients.any() else test for half in (0, 1)]
    return [rng.permutation(rows)[:_MOST_NOTES] for rows in sets]


def _counts(documents: list[np.ndarray]) -> pd.Series:
    """How many have each."""
    counts = pd.Series(np.concatenate([*map(np.unique, documents)]).astype(np.int64)).value_counts()
    return counts.drop(UNKNOWN, errors="ignore")


def _log_counts(counts: pd.Series, keys: np.ndarray) -> np.ndarray:
    return np.log1p(counts.reindex(keys.astype(np.int64), fill_value=0).to_numpy(float)) if len(keys) else np.zeros(1)


class Ranges:
    """Values have long tails, so only what no measurement could be is turned away, such as one in another unit."""

    def __init__(self, audited: np.ndarray, variables: list[str]) -> None:
        """Values are (examples, hours, variables)."""
        numbers = pd.DataFrame(_numbers(audited).reshape(-1, len(variables)))
        least, most, self._variables = numbers.min().to_numpy(), numbers.max().to_numpy(), variables
        leeway = np.where(most > least, _RANGES_AWAY * (most - least), np.inf)
        self._least, self._most = least - leeway, most + leeway

    def objections(self, values: np.ndarray) -> list[Finding | None]:
        numbers, said = (
            _numbers(values),
            "This patient's {name} is far outside the range that the model was audited on.",
        )
        outside = ((numbers < self._least) | (numbers > self._most)).any(axis=1)
        return [Finding(UNLIKE, said, name=self._variables[its.argmax()]) if its.any() else None for its in outside]


def _numbers(values: np.ndarray) -> np.ndarray:
    is_text = np.vectorize(lambda value: isinstance(value, str), [bool])(values) if values.dtype == object else False
    return np.where(is_text, np.nan, values).astype(float)


def share_read(text: str, starts: pa.ListScalar, ends: pa.ListScalar) -> float:
    """Of a note's words, all but those before a model's first unit, after its last, or in a long gap between two."""
    firsts, lasts = starts.values.to_numpy(), ends.values.to_numpy()
    firsts, lasts = (np.sort(edges[lasts > firsts]) for edges in (firsts, lasts))
    gaps = np.column_stack([np.append(0, lasts), np.append(firsts, len(text))])
    is_unread = np.diff(gaps)[:, 0] > _LONGEST_GAP
    is_unread[[0, -1]] = True
    unread = sum(len(_WORD.findall(text, start, end)) for start, end in gaps[is_unread].tolist())
    return max(0, 1 - unread / len(_WORD.findall(text))) if unread else 1.0
