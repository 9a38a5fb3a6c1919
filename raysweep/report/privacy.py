"""What a report leaves out: a note's rare words and, with `--aggregate`, small counts.

Every table and plotted count of such a report passes through here. A `Finding` hides its own.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from raysweep.evidence.passages import negates
from raysweep.findings import HIDDEN, rounded
from raysweep.limits import LEAST_COUNT
from raysweep.report.exhibits.base import Table
from raysweep.results.leanings import LEAST_PATIENTS
from raysweep.results.names import in_a_cell, spelt_out
from raysweep.results.notes import Note
from raysweep.results.stored import SweepResults
from raysweep.verdict.terms import AT_CHANCE, FEW_PATIENTS, UNASKED

MOST_WORDS, _MOST_SHARE = 8, 0.05
# Places among the test set's values. A word such as "usual" would read as a clinical judgement.
_BANDS = "lowest 5%", "lower 20%", "middle 50%", "upper 20%", "highest 5%"
WITHHELD = f"Its figures are hidden, as the test set has {HIDDEN} patients of one class."
# Not worked out from patients.
_SETTINGS = re.compile(r"seeds?|margin|lambda|published\w*|gap|hours|variables")
# Whole numbers over a count, which three digits would give away.
_DIGITS = {"observed_rate": 2, "brier_without_model": 2, "significant_share": 2, "passes": 0, "mean_tokens": 0}
_DIGITS |= dict.fromkeys(["covered", "covered_low", "covered_high", "confirmed", "undone"], 1)
_DIGITS |= dict.fromkeys(["traced", "used", "doubted", "cited", "sound", "sound_low", "sound_high"], 1)


def without_digits(word: str) -> str:
    """A word of the vocabulary, as the report gives it. A clinical term could as well be a login or a bed."""
    return "[term]" if any(map(str.isdigit, word)) else spelt_out(word)


def worded(
    note: Note, strongest: Iterable[Sequence[range]], marked: Iterable[range], show_text: bool, is_counted: bool
) -> dict[str, Any]:
    """Its `words` that may be shown, and the `gaps` before them that are not one space, each by its place.

    `strongest` has each method's top units, and `marked` any checked evidence. Unless it `is_counted` by patients, no
    word is known to be common.
    """
    shown = {"length": len(note.words), "isRedacted": not show_text}
    if show_text:
        text, spans = note.text, list(zip(note.starts.tolist(), note.ends.tolist(), strict=True))
        gaps = ["… " if text[:start].strip() else "" for start, _ in spans[:1]]
        gaps += [text[end:start] for (_, end), (start, _) in pairwise(spans)]
        words = {place: text[start:end] for place, (start, end) in enumerate(spans)}
        return shown | {"words": words, "gaps": {place: gap for place, gap in enumerate(gaps) if gap != " "}}
    most, passages, places = min(MOST_WORDS, math.ceil(_MOST_SHARE * len(note.words))), list(marked), set[int]()
    is_common = (note.patients >= LEAST_PATIENTS) & is_counted
    for units in strongest:
        # The rarest words of a passage say most of what it is about.
        rarest = [sorted(filter(is_common.item, unit), key=note.patients.item) for unit in units[:most]]
        places.update([place for turn in zip_longest(*rarest) for place in turn if place is not None][:most])
        passages += [unit for unit in units[:most] if len(unit) > 1]
    # A passage must not seem to say the opposite.
    places.update(place for unit in passages for place in unit if is_common[place] and negates(note.words[place]))
    return shown | {"words": {place: without_digits(note.words[place]) for place in sorted(places)}, "gaps": {}}


class Value(NamedTuple):
    height: float
    """On its chart, from 0 to 1."""
    text: str


def exactly(values: np.ndarray) -> list[Value | None]:
    """One variable's, hour by hour."""
    numbers = pd.to_numeric(pd.Series(values), errors="coerce")
    heights = ((numbers - numbers.min()) / (numbers.max() - numbers.min())).fillna(0.5)
    return [
        Value(height, text) if (text := in_a_cell(value)) else None
        for height, value in zip(heights, values, strict=True)
    ]


def in_bands(everyones: np.ndarray, patients: np.ndarray) -> Callable[[np.ndarray], list[Value | None]]:
    """From a variable's (examples, hours) values. A band or a category says little only if many patients share it."""

    def is_common(has: np.ndarray) -> bool:
        return len(np.unique(patients[has.any(axis=1)])) >= LEAST_COUNT

    if any(isinstance(value, str) for value in everyones.flat if everyones.dtype == object):
        return lambda values: [Value(0.5, value) if is_common(everyones == value) else None for value in values]
    if not is_common(measured := ~np.isnan(everyones.astype(float))):
        return lambda _: []
    edges = np.percentile(everyones[measured], (5, 25, 75, 95))

    def banded(value: float) -> Value | None:
        band = int((value >= edges[:2]).sum() + (value > edges[2:]).sum())
        return None if np.isnan(value) else Value(band / (len(_BANDS) - 1), _BANDS[band])

    return lambda values: [*map(banded, values)]


@dataclass(frozen=True)
class SmallClasses:
    """The tasks, by split, in which every label has a small class; and such labels of the other tasks' test sets.

    A score gives the count away: the ROC AUC of 8 positives moves in steps of an eighth of a negative's share.
    """

    train: set[str] = field(default_factory=set)
    validation: set[str] = field(default_factory=set)
    test: set[str] = field(default_factory=set)
    labels: set[tuple[str, str]] = field(default_factory=set)

    @classmethod
    def of(cls, results: SweepResults) -> "SmallClasses":
        classes, store = cls(), results.store
        tasks = *results.manifest.tasks.values(), *results.manifest.derived.values()
        for task in (task for task in tasks if store.has("cohort", task.cohort_id)):
            sizes = store.record("cohort", task.cohort_id)["splits"]
            for size, names in ((sizes["train"], classes.train), (sizes["validation"], classes.validation)):
                if size["examples"] and all(min(n, size["examples"] - n) < LEAST_COUNT for n in size["positives"]):
                    names.add(task.parent or task.name)
            test = store.table("cohort", task.cohort_id, "test", ["group_id", "labels"]).to_pandas()
            by_patient = pd.DataFrame(np.stack(test["labels"]), columns=task.labels).groupby(test["group_id"])
            small = np.minimum(by_patient.max().sum(), (1 - by_patient.min()).sum()) < LEAST_COUNT
            classes.labels.update((task.name, label) for label in small.index[small])
            if small.all():
                classes.test.add(task.name)
        few = results.statement_summary.query("patients < @LEAST_COUNT")["task"]
        classes.labels.update((task, label) for task in few for label in results.manifest.task(task).labels)
        return classes


def _is_small(counts: np.ndarray) -> np.ndarray:
    return (counts > 0) & (counts < LEAST_COUNT)


def joined_until_large(bins: list[np.ndarray], labels: np.ndarray, patients: np.ndarray) -> list[np.ndarray]:
    """Neighbouring bins of places in `labels` and `patients`, joined so that no rate rests on a small class."""

    def is_large(members: np.ndarray) -> bool:
        return all(len(np.unique(patients[members][labels[members] == label])) >= LEAST_COUNT for label in (0, 1))

    joined = bins[:1]
    for members in bins[1:]:
        joined.append(members if is_large(joined[-1]) else np.append(joined.pop(), members))
    return joined if is_large(joined[-1]) else [*joined[:-2], np.concatenate(joined[-2:])]


def without_small_counts(table: Table, classes: SmallClasses | None = None) -> Table:
    """A row's `patients`, where a table has that column, is how many its figures rest on."""
    frame, counts = table.frame.copy(), list(table.counts)
    figures = [name for name in frame.select_dtypes("float") if name not in counts and not _SETTINGS.fullmatch(name)]
    small, blank = _is_small(frame[counts].to_numpy(float)), np.zeros(len(frame), bool)
    if "patients" in counts:
        small[few := _is_small(frame["patients"].to_numpy())] = True
        blank = few | _is_small(frame.filter(regex="^(posi|nega)tive(s|_patients)$").to_numpy(float)).any(axis=1)
    if classes and "task" in frame:
        blank |= _hide_small_classes(frame, figures, classes)
    if "reason_codes" in frame:  # such an estimate may rest on a single patient
        blank |= frame["reason_codes"].map({FEW_PATIENTS, AT_CHANCE}.intersection).to_numpy(bool)
    frame.loc[blank, figures] = np.nan
    frame[figures] = frame[figures].round(dict.fromkeys(figures, 3) | _DIGITS)
    for name, hidden in zip(counts, small.T, strict=True):
        frame[name] = pd.Series(rounded(frame[name]), frame.index).astype("Int64").astype(object).mask(hidden, HIDDEN)
    caption = table.caption
    if counts:
        caption += f" Counts under {LEAST_COUNT} are hidden, and the others are rounded to tens, and up to 20 at least."
    return replace(table, frame=frame, caption=caption)


def _hide_small_classes(frame: pd.DataFrame, figures: list[str], classes: SmallClasses) -> np.ndarray:
    """Blanks what rests on a small class in training or validation, and returns the rows that do in test."""
    frame.loc[frame["task"].isin(classes.train), [name for name in figures if name == "brier_without_model"]] = np.nan
    frame.loc[frame["task"].isin(classes.validation), [name for name in figures if "validation" in name]] = np.nan
    tested = frame["tested"] if "tested" in frame else frame["task"]  # an external table has classes of its own
    pairs = zip(tested, frame.get("label", tested), strict=True)
    rows = np.array(
        [task in classes.test or ("label" in frame and (task, label) in classes.labels) for task, label in pairs], bool
    )
    if {"label", "roc_auc"} <= set(frame):
        # One hidden score would follow from the others and their mean, so a second goes with it.
        alone = {task for task, count in Counter(task for task, _ in classes.labels).items() if count == 1}
        spare = frame["label"].mask(rows).groupby(tested).transform("first")
        frame.loc[tested.isin(alone) & (frame["label"] == spare), [name for name in figures if "_auc" in name]] = np.nan
    unasked = frame["reason_codes"].map(lambda codes: list(codes) == [UNASKED]) if "reason_codes" in frame else False
    for name in frame.columns.intersection(["reason", "advice"]):  # they may quote a figure
        frame[name] = frame[name].mask(frame[name].notna() & rows & np.logical_not(unasked), WITHHELD)
    return rows
