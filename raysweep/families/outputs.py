"""Which of a classifier's outputs stand for which of a task's labels."""

import re
from collections.abc import Sequence

import numpy as np

from raysweep._util.wording import plain_name
from raysweep.data.examples import Examples
from raysweep.errors import InputError, counted
from raysweep.findings import Finding
from raysweep.store.entries import ImportedEntry


def class_outputs(
    names: Sequence[str], wanted: Sequence[str], cohort: Examples, origin: str, warnings: list[Finding]
) -> np.ndarray:
    """(outputs, labels) for a softmax over `names`, where the table was read by the classes `wanted`."""
    plain, keys = [*map(plain_name, names)], [*map(plain_name, wanted)]
    if len(plain) != len(keys):
        raise InputError(f"{origin}: it has {len(plain)} classes, and the task has {len(keys)}.")
    by_name = sorted(plain) == sorted(keys)
    if not by_name and not are_unnamed(names):
        assumed = "Its classes ({own}) are taken to be, in this order, {wanted}."
        warnings.append(Finding("assumed_order", assumed, own=", ".join(names), wanted=", ".join(wanted)))
    chosen = np.eye(len(plain))[:, [plain.index(key) for key in keys] if by_name else slice(None)]
    return chosen if cohort.exclusive else chosen @ [[-1], [1]]


def label_outputs(names: Sequence[str], cohort: Examples, origin: str, warnings: list[Finding]) -> np.ndarray:
    """(outputs, labels) for outputs that each have a sigmoid."""
    labels, plain = list(cohort.labels), [*map(plain_name, names)]
    if cohort.exclusive:
        raise InputError(f"{origin}: each output has its own sigmoid, so name columns of 0 and 1 as `labels`.")
    known = {str(number): number for number in range(len(plain))} | {name: plain.index(name) for name in plain}
    if all(plain_name(label) in known for label in labels):
        return np.eye(len(plain))[:, [known[plain_name(label)] for label in labels]]
    if len(labels) == len(plain) and (len(plain) == 1 or are_unnamed(names)):
        if len(plain) > 1:
            assumed = "Its outputs have no names, and are taken to be, in this order, {labels}."
            warnings.append(Finding("assumed_order", assumed, labels=", ".join(labels)))
        return np.eye(len(plain))
    stray = next(label for label in labels if plain_name(label) not in known)
    more = ", …" if len(names) > 12 else ""
    raise InputError(
        f"{origin}: it has {counted(len(plain), 'output')}, and the label '{stray}' is neither one of their names "
        f"({', '.join(names[:12])}{more}) nor an index. Name each column as its output is named."
    )


def assumed_order(classes: Sequence[str]) -> Finding:
    assumed = "Its outputs are taken to be, in this order, {classes}. If they are not, set `class_names`."
    return Finding("assumed_order", assumed, classes=", ".join(classes))


def summary_of(model: ImportedEntry) -> str:
    """For the log."""
    positive = f", and its positive class is {model.facts['positive']}" if model.facts["positive"] else ""
    return f"is a {model.facts['architecture']}, pinned to {model.revision}{positive}"


def are_unnamed(names: Sequence[str]) -> bool:
    return all(re.fullmatch(r"(LABEL_)?\d+", name) for name in names)
