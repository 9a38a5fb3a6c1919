"""Splits by patient, in which patients who share a text stay together."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

HELD_OUT = 0.15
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
    patients: pd.Series,
    outcomes: np.ndarray,
    seed: int,
    held_out: tuple[str, ...] = ("test", "validation"),
    *,
    exclusive: bool = False,
    contents: pd.Series | None = None,
) -> pd.Series:
    """Give each of `held_out` 15% of the patients, and `train` the rest.

    Patients with and without a positive label are divided separately, so that a rare outcome reaches every split.
    With `exclusive` classes, those of each class are, and a patient of several goes with the rarest.
    `contents` is from `contents_of`.
    """
    circles, assigned = _circles(patients, contents), {}
    sizes = patients.groupby(circles).nunique().to_dict()
    for stratum in _strata(circles, outcomes, exclusive):
        wanted = max(round(HELD_OUT * sum(map(sizes.get, stratum))), 1) if len(stratum) > len(held_out) else 0
        room = dict.fromkeys(held_out, wanted)
        for circle in shuffled_patients(stratum, seed):
            split = next((name for name in held_out if room[name] >= sizes[circle] / 2), "train")
            assigned[circle], room[split] = split, room.get(split, 0) - sizes[circle]
    return circles.map(assigned)


def folds_by_patient(
    patients: pd.Series, outcomes: np.ndarray, seed: int, folds: int, *, exclusive: bool, contents: pd.Series | None
) -> pd.Series:
    """Each goes to the smallest fold, stratum by stratum as above."""
    circles, assigned, filled = _circles(patients, contents), {}, [0] * folds
    sizes = patients.groupby(circles).nunique().to_dict()
    for stratum in _strata(circles, outcomes, exclusive):
        for circle in shuffled_patients(stratum, seed):
            assigned[circle] = fold = filled.index(min(filled))
            filled[fold] += sizes[circle]
    return circles.map(assigned)


def copies_across(patients: pd.Series, contents: pd.Series | None, ranks: np.ndarray) -> np.ndarray:
    """The examples whose text is also in a part of a lower rank."""
    if contents is None:
        return np.zeros(len(patients), bool)
    texts = _shared_texts(patients, contents)
    own = pd.Series(ranks[texts.index], texts.index)
    is_later = own > own.groupby(texts["text"].to_numpy()).transform("min")
    return np.isin(np.arange(len(patients)), own.index[is_later])


def _most_together(patients: pd.Series) -> float:
    return np.clip(HELD_OUT * patients.nunique(), _FEW_PATIENTS, _MANY_PATIENTS)


def _shared_texts(patients: pd.Series, contents: pd.Series) -> pd.DataFrame:
    """By the examples' places. Boilerplate is left out: new patients will have it too, so it belongs in every split."""
    texts = pd.DataFrame({"patient": patients.to_numpy(), "text": contents.str.split().to_numpy()}).explode("text")
    texts = texts[texts["text"].duplicated(keep=False).to_numpy()]
    return texts[texts.groupby("text")["patient"].transform("nunique").to_numpy() <= _most_together(patients)]


def _circles(patients: pd.Series, contents: pd.Series | None) -> pd.Series:
    """For each example, the first of the patients who are linked to its own by shared texts.

    Rarer texts link first. One that would make a circle too large links nobody, and `copies_across` finds it.
    """
    if contents is None or (texts := _shared_texts(patients, contents)).empty:
        return patients
    circles, most = DisjointSet(texts["patient"].unique()), _most_together(patients)
    owners = texts.groupby("text")["patient"].unique()
    for own in sorted(owners, key=len):
        if sum(map(circles.subset_size, {circles[patient] for patient in own})) <= most:
            for patient in own[1:]:
                circles.merge(own[0], patient)
    first = {patient: min(circle) for circle in circles.subsets() for patient in circle}
    return patients.map(first).fillna(patients)


def _strata(patients: pd.Series, outcomes: np.ndarray, exclusive: bool) -> Iterable[pd.Index]:
    rarity = np.argsort(np.argsort(-outcomes.sum(axis=0, dtype=int), kind="stable"))
    kinds = pd.Series(rarity[outcomes.argmax(axis=1)] if exclusive else outcomes.any(axis=1), patients.to_numpy())
    kinds = kinds.groupby(level=0).max()
    return kinds.groupby(kinds).groups.values()
