"""Splits by patient, in which patients who share a text stay together.

`examples` has each one's `group_id`, and may have its `content` from `contents_of`.
"""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

_HELD_OUT = 0.15
_FEW_PATIENTS, _MANY_PATIENTS, _GOOD_PART = 10, 100, 0.1


def contents_of(examples: pd.Series, keys: pd.Series, characters: pd.Series) -> pd.Series:
    """By example, from its notes: the keys of those that are a good part of it, or else one for them all."""
    is_large = characters >= _GOOD_PART * characters.groupby(examples).transform("sum")
    large = (keys + " ").where(is_large, "").groupby(examples).sum()
    return large.where(large != "", keys.groupby(examples).sum())


def shuffled_patients(patients: Iterable[str], seed: int) -> list[str]:
    """The distinct patients in an order set by the seed, whatever the order of the rows or the version of NumPy."""
    return sorted(set(patients), key=lambda patient: hashlib.sha256(f"{seed}:{patient}".encode()).digest())


def split_by_patient(
    examples: pd.DataFrame,
    labels: pd.DataFrame,
    seed: int,
    held_out: Sequence[str] = ("test", "validation"),
    *,
    exclusive: bool = False,
) -> pd.Series:
    """Give each of `held_out` 15% of the patients, and `train` the rest.

    Patients with and without a positive label are divided separately, so that a rare outcome reaches every split.
    With `exclusive` classes, those of each class are, and a patient of several goes with the rarest.
    """
    circles, assigned = _circles(examples), {}
    sizes = examples["group_id"].groupby(circles).nunique().to_dict()
    for stratum in _strata(circles, labels.to_numpy(), exclusive):
        wanted = max(round(_HELD_OUT * sum(map(sizes.get, stratum))), 1) if len(stratum) > len(held_out) else 0
        room = dict.fromkeys(held_out, wanted)
        for circle in shuffled_patients(stratum, seed):
            split = next((name for name in held_out if room[name] >= sizes[circle] / 2), "train")
            assigned[circle], room[split] = split, room.get(split, 0) - sizes[circle]
    return circles.map(assigned)


def folds_by_patient(
    examples: pd.DataFrame, labels: pd.DataFrame, seed: int, folds: int, *, exclusive: bool
) -> pd.Series:
    """Each goes to the smallest fold, stratum by stratum as above."""
    circles, assigned, filled = _circles(examples), {}, [0] * folds
    sizes = examples["group_id"].groupby(circles).nunique().to_dict()
    for stratum in _strata(circles, labels.to_numpy(), exclusive):
        for circle in shuffled_patients(stratum, seed):
            assigned[circle] = fold = filled.index(min(filled))
            filled[fold] += sizes[circle]
    return circles.map(assigned)


def copies_across(examples: pd.DataFrame, ranks: np.ndarray) -> np.ndarray:
    """The examples whose text is also in a part of a lower rank."""
    if "content" not in examples:
        return np.zeros(len(examples), bool)
    texts = _shared_texts(examples)
    rank = pd.Series(ranks[texts.index], texts.index)
    is_later = rank > rank.groupby(texts["text"].to_numpy()).transform("min")
    return np.isin(np.arange(len(examples)), rank.index[is_later])


def _most_together(patients: pd.Series) -> float:
    return np.clip(_HELD_OUT * patients.nunique(), _FEW_PATIENTS, _MANY_PATIENTS)


def _shared_texts(examples: pd.DataFrame) -> pd.DataFrame:
    """By the examples' places. Boilerplate is left out: new patients will have it too, so it belongs in every split."""
    patients, contents = examples["group_id"], examples["content"]
    texts = pd.DataFrame({"patient": patients.to_numpy(), "text": contents.str.split().to_numpy()}).explode("text")
    texts = texts[texts["text"].duplicated(keep=False).to_numpy()]
    return texts[texts.groupby("text")["patient"].transform("nunique").to_numpy() <= _most_together(patients)]


def _circles(examples: pd.DataFrame) -> pd.Series:
    """For each example, the first of the patients who are linked to its own by shared texts.

    Rarer texts link first. One that would make a circle too large links nobody, and `copies_across` finds it.
    """
    from scipy.cluster.hierarchy import DisjointSet

    patients = examples["group_id"]
    if "content" not in examples or (texts := _shared_texts(examples)).empty:
        return patients
    circles, most = DisjointSet(texts["patient"].unique()), _most_together(patients)
    owners = texts.groupby("text")["patient"].unique()
    for sharers in sorted(owners, key=len):
        if sum(map(circles.subset_size, {circles[patient] for patient in sharers})) <= most:
            for patient in sharers[1:]:
                circles.merge(sharers[0], patient)
    first = {patient: min(circle) for circle in circles.subsets() for patient in circle}
    return patients.map(first).fillna(patients)


def _strata(patients: pd.Series, outcomes: np.ndarray, exclusive: bool) -> Iterable[pd.Index]:
    rarity = np.argsort(np.argsort(-outcomes.sum(axis=0, dtype=int), kind="stable"))
    kinds = pd.Series(rarity[outcomes.argmax(axis=1)] if exclusive else outcomes.any(axis=1), patients.to_numpy())
    kinds = kinds.groupby(level=0).max()
    return kinds.groupby(kinds).groups.values()
