"""Patients' hourly values end to end, their folds, and the imputation and scaling of any series."""

from dataclasses import astuple, dataclass, replace
from typing import Self

import numpy as np

_CLIP = 5.0
_VALIDATION_EVERY = 10


@dataclass(frozen=True)
class Stays:
    """Consecutive hours of many patients, end to end. Patients are in a shuffled order that the folds follow."""

    values: np.ndarray  # (hours, variables), NaN where nothing was measured
    bounds: np.ndarray  # (patients + 1,)
    outcome: np.ndarray  # (hours,): 0, 1, or NaN where unknown

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.bounds)

    @property
    def hour_of_stay(self) -> np.ndarray:
        return np.arange(len(self.values)) - np.repeat(self.bounds[:-1], self.lengths)

    def only(self, patients: np.ndarray) -> "Stays":
        hours = np.concatenate([np.arange(self.bounds[patient], self.bounds[patient + 1]) for patient in patients])
        return Stays(self.values[hours], np.cumsum([0, *self.lengths[patients]]), self.outcome[hours])

    def carried_forward(self) -> np.ndarray:
        """The values, with each gap filled by the patient's last measurement, if there has been one."""
        hours = np.arange(len(self.values))[:, None]
        source = np.where(np.isnan(self.values) & (self.hour_of_stay > 0)[:, None], 0, hours)
        return np.take_along_axis(self.values, np.maximum.accumulate(source, axis=0), axis=0)


@dataclass(frozen=True)
class Scaling:
    """Imputation and standardisation, fitted on training patients. Each field is (variables,)."""

    median: np.ndarray
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    """0 for a variable that is empty or constant, which then stays 0 for everyone."""

    @classmethod
    def fit(cls, stays: Stays) -> "Scaling":
        fences = [_centre_and_fences(column[~np.isnan(column)]) for column in stays.values.T]
        median, low, high = np.reshape(fences, (-1, 3)).T
        filled = _filled(stays.carried_forward(), median, low, high)
        return cls(median, low, high, filled.mean(axis=0), np.where(np.ptp(filled, axis=0) > 0, filled.std(axis=0), 0))

    @property
    def active(self) -> np.ndarray:
        return self.sd > 0

    def apply(self, stays: Stays) -> Stays:
        return replace(stays, values=self.standardised(stays.carried_forward(), np.float64))

    def standardised(self, values: np.ndarray, precision: type = np.float32) -> np.ndarray:
        """Worked out in `precision`, and given in float32. What is missing takes the median."""
        median, low, high, mean, sd = np.array(astuple(self), precision)
        centred = _filled(values, median, low, high) - mean
        return (centred / np.where(sd > 0, sd, np.inf)).clip(-_CLIP, _CLIP).astype(np.float32, copy=False)


def _filled(values: np.ndarray, median: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), median, values).clip(low, high)


def _centre_and_fences(measured: np.ndarray) -> tuple[float, float, float]:
    """The median, and limits that stop one wild value from inflating the SD until the rest look constant."""
    if not len(measured):
        return 0.0, 0.0, 0.0
    low, high = np.quantile(measured, 0.01, method="higher"), np.quantile(measured, 0.99, method="lower")
    if low >= high:
        low, high = measured.min(), measured.max()
    return float(np.median(measured)), low - (high - low), high + (high - low)


@dataclass(frozen=True)
class Fold:
    """Scaled by its own training patients."""

    scaling: Scaling
    training: Stays
    validation: Stays
    held_out: Stays
    held_out_patients: np.ndarray
    measured: np.ndarray

    @classmethod
    def of(cls, stays: Stays, folds: int, fold: int) -> Self:
        patients = fold_patients(len(stays), folds, fold)
        training, validation, held_out = map(stays.only, patients)
        scaling = Scaling.fit(training)
        if not scaling.active.any():
            raise ValueError("no variable varies among this fold's training patients")
        scaled = scaling.apply(training), scaling.apply(validation), scaling.apply(held_out)
        return cls(scaling, *scaled, patients[2], ~np.isnan(held_out.values))


def fold_patients(patients: int, folds: int, fold: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One fold's training, validation and held-out patients. Validation is a tenth of those not held out."""
    held_out = np.arange(patients) % folds == fold
    rest = np.flatnonzero(~held_out)
    validation = np.arange(len(rest)) % _VALIDATION_EVERY == 0
    return rest[~validation], rest[validation], np.flatnonzero(held_out)
