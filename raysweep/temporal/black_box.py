"""Explainability as a number for any frozen model: definitions 1 and 2 of paper B."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.model_selection import GroupShuffleSplit
from sklearn.preprocessing import StandardScaler

from raysweep._util.arrays import as_float64
from raysweep.models.fitting import seeded
from raysweep.models.process import state_kept
from raysweep.temporal.autoencoder import Observer, log_prior, unexplained
from raysweep.temporal.evaluation import mean_distribution

_BATCH, _LEARNING_RATE, _SIZE = 256, 5e-3, 64
_LEAST_ROWS = 20


@dataclass(frozen=True)
class Explainability:
    """Measured on a fifth of the patients, whom the observer was not fitted to. Shorter is more explainable."""

    description_length: float
    """e^ag, or e^aw under a prior: `complexity` + `fit`."""
    complexity: float
    """L(observer) in nats: the entropy of an output's explanation, or its cross-entropy with the prior."""
    fit: float
    """L(outputs | observer): the share of the outputs' variance that the observer misses, which is 1 − R²."""
    attention: np.ndarray
    """(outputs, inputs): the mean share of each output's explanation that falls on each input."""


@state_kept()
def explainability(
    inputs: Any, outputs: Any, prior: Any = None, *, patients: Any = None, steps: int = 1500, seed: int = 0
) -> Explainability:
    """Fit an observer to a black box's behaviour, and return the length of its description.

    `inputs` is (rows, m) and `outputs` is (rows, k) or (rows,), in NumPy or torch; (patients, hours, ·) works too.
    `prior` is a (k, m) array that is positive where an output is expected to draw on an input. `patients` gives each
    row's patient, so that none is on both sides of the split; without it, rows count as patients.
    """
    inputs, outputs, patients = _as_rows(as_float64(inputs), as_float64(outputs), patients)
    fitted, held_out = next(GroupShuffleSplit(1, test_size=0.2, random_state=seed).split(inputs, groups=patients))
    active = np.ptp(inputs[fitted], axis=0) > 0
    if not active.any() or not (np.ptp(outputs[fitted], axis=0).all() and np.ptp(outputs[held_out], axis=0).all()):
        raise ValueError("Every output must vary between rows, and so must at least one input.")
    log_beta = None
    if prior is not None:
        prior, shape = as_float64(prior), (outputs.shape[1], inputs.shape[1])
        if prior.shape != shape or not (np.isfinite(prior).all() and (prior >= 0).all() and prior.any(axis=1).all()):
            raise ValueError(f"prior must have shape {shape}, no negative entry and no empty row; it is {prior.shape}.")
        log_beta = log_prior(prior, active)
    x, y = (
        torch.tensor(StandardScaler().fit(values[fitted]).transform(values), dtype=torch.float32)
        for values in (inputs, outputs)
    )
    with seeded(seed):
        observer = Observer(variables=x.shape[1], dimensions=y.shape[1], size=_SIZE)
    observer.active.copy_(torch.from_numpy(active))
    _fit(observer, x[fitted], y[fitted], log_beta, steps, np.random.default_rng(seed))
    with torch.no_grad():
        estimate, attention = observer(x[held_out])
        complexity, fit = observer.complexity(attention, log_beta).item(), unexplained(y[held_out], estimate).item()
    return Explainability(complexity + fit, complexity, fit, mean_distribution(observer, attention))


def _fit(
    observer: Observer,
    x: torch.Tensor,
    y: torch.Tensor,
    log_beta: torch.Tensor | None,
    steps: int,
    rng: np.random.Generator,
) -> None:
    optimiser = torch.optim.Adam(observer.parameters(), lr=_LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for step in range(steps):
        rows = rng.integers(len(x), size=_BATCH)
        estimate, attention = observer(x[rows])
        # Complexity comes in gradually, or entropy locks each output onto whichever input starts largest.
        strength = min(1.0, (2 * step / steps) ** 2)
        optimiser.zero_grad()
        (unexplained(y[rows], estimate) + strength * observer.complexity(attention, log_beta)).backward()
        optimiser.step()
        schedule.step()


def _as_rows(inputs: np.ndarray, outputs: np.ndarray, patients: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows = inputs.shape[:-1]
    if inputs.ndim not in (2, 3) or rows not in (outputs.shape, outputs.shape[:-1]):
        raise ValueError(
            f"Expected inputs (rows, m) and outputs (rows, k), but got {inputs.shape} and {outputs.shape}."
        )
    if not (np.isfinite(inputs).all() and np.isfinite(outputs).all()):
        raise ValueError("inputs and outputs must be finite: impute missing values first.")
    patients = patients.cpu() if isinstance(patients, torch.Tensor) else patients
    patients = np.arange(len(inputs)) if patients is None else np.asarray(patients)
    if patients.shape != rows[:1]:
        raise ValueError(f"Expected patients of shape {rows[:1]}, but got {patients.shape}.")
    count = int(np.prod(rows))
    if count < _LEAST_ROWS or len(np.unique(patients)) < 2:
        raise ValueError(f"At least {_LEAST_ROWS} rows from two patients are needed.")
    return inputs.reshape(count, -1), outputs.reshape(count, -1), np.repeat(patients, count // len(patients))
