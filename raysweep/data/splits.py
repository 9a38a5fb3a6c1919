"""Splits by patient."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd

HELD_OUT = 0.15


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
) -> pd.Series:
    """Give each of `held_out` 15% of the patients, and `train` the rest.

    Patients with and without a positive label are divided separately, so that a rare outcome reaches every split.
    With `exclusive` classes, those of each class are, and a patient of several goes with the rarest.
    """
    assigned = {}
    for stratum in _strata(patients, outcomes, exclusive):
        size = max(round(HELD_OUT * len(stratum)), 1) if len(stratum) > len(held_out) else 0
        for rank, patient in enumerate(shuffled_patients(stratum, seed)):
            assigned[patient] = held_out[rank // size] if rank < size * len(held_out) else "train"
    return patients.map(assigned)


def folds_by_patient(patients: pd.Series, outcomes: np.ndarray, seed: int, folds: int, *, exclusive: bool) -> pd.Series:
    """Patients are dealt out in turn, stratum by stratum as above."""
    order = [one for stratum in _strata(patients, outcomes, exclusive) for one in shuffled_patients(stratum, seed)]
    return patients.map({patient: rank % folds for rank, patient in enumerate(order)})


def _strata(patients: pd.Series, outcomes: np.ndarray, exclusive: bool) -> Iterable[pd.Index]:
    rarity = np.argsort(np.argsort(-outcomes.sum(axis=0, dtype=int), kind="stable"))
    kinds = pd.Series(rarity[outcomes.argmax(axis=1)] if exclusive else outcomes.any(axis=1), patients.to_numpy())
    kinds = kinds.groupby(level=0).max()
    return kinds.groupby(kinds).groups.values()
