"""A task's examples under other splits: each fold of a cross-validation, and another hospital's as the test set."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from raysweep.data.examples import Examples
from raysweep.data.splits import folds_by_patient, split_by_patient
from raysweep.errors import UnsupportedTask, counted

Kind = TypeVar("Kind", bound=Examples)


def cross_validated(cohort: Kind, folds: int, seed: int) -> tuple[Kind, list[Kind]]:
    """All the examples as one test set, which is the folds' test sets end to end; and each fold."""
    patients = cohort.examples["group_id"]
    if patients.nunique() < 3 * folds:
        raise UnsupportedTask(
            f"{cohort.origin}: task '{cohort.task}' has {counted(patients.nunique(), 'patient')}, too few for "
            f"{folds} `folds`."
        )
    fold_of = folds_by_patient(patients, cohort.labels.to_numpy(), seed, folds, exclusive=cohort.exclusive).to_numpy()
    ordered = cohort.taken(np.argsort(fold_of, kind="stable"))
    return ordered.with_splits("test"), list(_each_fold(ordered, np.sort(fold_of), seed))


def _each_fold(cohort: Kind, fold_of: np.ndarray, seed: int) -> Iterator[Kind]:
    patients, labels = cohort.examples["group_id"], cohort.labels.to_numpy()
    for fold in np.unique(fold_of):
        splits, rest = pd.Series("test", patients.index), fold_of != fold
        # A seed of its own, or the same few patients would validate every fold.
        splits[rest] = split_by_patient(
            patients[rest], labels[rest], seed + 1 + fold, ("validation",), exclusive=cohort.exclusive
        )
        yield replace(cohort.with_splits(splits), task=f"{cohort.task}, fold {fold}")


def tested_on(internal: Kind, external: Kind) -> Kind:
    """The training and validation examples stay, so that all that follows from them is as the models had it."""
    kept = internal.taken(np.flatnonzero(internal.examples["split"] != "test"))
    shared: dict[str, Any] = {
        "task": external.task,
        "origin": external.origin,
        "flow": external.flow,
        "warnings": external.warnings,
    }
    return replace(
        kept.followed_by(external.with_splits("test")), synthetic=internal.synthetic or external.synthetic, **shared
    )
