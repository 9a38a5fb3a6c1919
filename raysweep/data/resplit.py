"""A task's examples under other splits: each fold of a cross-validation, and another hospital's as the test set."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from raysweep.data.examples import Examples
from raysweep.data.splits import copies_across, folds_by_patient, split_by_patient
from raysweep.errors import InputError, UnsupportedTask, counted

Kind = TypeVar("Kind", bound=Examples)


def cross_validated(cohort: Kind, folds: int, seed: int) -> tuple[Kind, list[Kind]]:
    """All the examples as one test set, which is the folds' test sets end to end; and each fold."""
    patients = cohort.examples["group_id"]
    if patients.nunique() < 3 * folds:
        raise UnsupportedTask(
            f"{cohort.origin}: task '{cohort.task}' has {counted(patients.nunique(), 'patient')}, too few for "
            f"{folds} `folds`."
        )
    fold_of = folds_by_patient(
        patients, cohort.labels.to_numpy(), seed, folds, exclusive=cohort.exclusive, contents=cohort.contents
    ).to_numpy()
    cohort = cohort.with_splits(fold_of).without_copies(fold_of)
    fold_of = cohort.examples["split"].to_numpy()
    ordered = cohort.taken(np.argsort(fold_of, kind="stable"))
    return ordered.with_splits("test"), list(_each_fold(ordered, np.sort(fold_of), seed))


def _each_fold(cohort: Kind, fold_of: np.ndarray, seed: int) -> Iterator[Kind]:
    patients, labels = cohort.examples["group_id"], cohort.labels.to_numpy()
    for fold in np.unique(fold_of):
        splits, rest = pd.Series("test", patients.index), fold_of != fold
        contents = None if cohort.contents is None else cohort.contents[rest]
        # A seed of its own, or the same few patients would validate every fold.
        splits[rest] = split_by_patient(
            patients[rest],
            labels[rest],
            seed + 1 + fold,
            ("validation",),
            exclusive=cohort.exclusive,
            contents=contents,
        )
        is_copy = copies_across(patients, cohort.contents, splits.eq("validation").to_numpy(int))
        yield replace(cohort.with_splits(splits).taken(np.flatnonzero(~is_copy)), task=f"{cohort.task}, fold {fold}")


def without_internal(external: Kind, internal: Kind, *, same_ids: bool) -> tuple[Kind, dict[str, int]]:
    """Without the patients and the texts that the task's own table has, and how many those were."""
    patients, shared = external.examples["group_id"], {}
    is_known = patients.isin(internal.examples["group_id"]).to_numpy() & same_ids
    shared["patients"], is_copy = patients[is_known].nunique(), np.zeros(len(patients), bool)
    if external.contents is not None:
        both = internal.followed_by(external).examples
        ranks = np.repeat([0, 1], [len(internal.examples), len(patients)])
        is_copy = copies_across(both["group_id"], both["content"], ranks)[ranks == 1]
        shared["texts"] = int(is_copy.sum())
    if (is_copy | is_known).all():
        raise InputError(
            f"{external.origin}: the task's own table has every patient or text of it. If the two only number their "
            "patients alike, give the external table `same_ids: false`."
        )
    external = external.without(is_copy, "Its text is in the task's own table")
    return external.without(is_known[~is_copy], "Its patient is in the task's own table (same_ids)"), shared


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
