"""Which of a classifier's outputs stand for which of a task's labels."""

import re
from collections.abc import Sequence

import numpy as np

from raysweep._util.spelling import plain_name
from raysweep.data.text.cohort import Cohort
from raysweep.errors import InputError, counted


def class_outputs(
    names: Sequence[str], wanted: Sequence[str], cohort: Cohort, origin: str, warnings: list[str]
) -> np.ndarray:
    """(outputs, labels) for a softmax over `names`, where the table was read by the classes `wanted`."""
    own, keys = [*map(plain_name, names)], [*map(plain_name, wanted)]
    if len(own) != len(keys):
        raise InputError(f"{origin}: it has {len(own)} classes, and the task has {len(keys)}.")
    by_name = sorted(own) == sorted(keys)
    if not by_name and not are_unnamed(names):
        warnings.append(f"Its classes ({', '.join(names)}) are taken to be, in this order, {', '.join(wanted)}.")
    chosen = np.eye(len(own))[:, [own.index(key) for key in keys] if by_name else slice(None)]
    return chosen if cohort.exclusive else chosen @ [[-1], [1]]


def label_outputs(names: Sequence[str], cohort: Cohort, origin: str, warnings: list[str]) -> np.ndarray:
    """(outputs, labels) for outputs that each have a sigmoid."""
    labels, own = list(cohort.labels), [*map(plain_name, names)]
    if cohort.exclusive:
        raise InputError(f"{origin}: each output has its own sigmoid, so name columns of 0 and 1 as `labels`.")
    known = {str(number): number for number in range(len(own))} | {name: own.index(name) for name in own}
    if all(plain_name(label) in known for label in labels):
        return np.eye(len(own))[:, [known[plain_name(label)] for label in labels]]
    if len(labels) == len(own) and (len(own) == 1 or are_unnamed(names)):
        warnings += [f"Its outputs have no names, and are taken to be, in this order, {', '.join(labels)}."] * (
            len(own) > 1
        )
        return np.eye(len(own))
    stray = next(label for label in labels if plain_name(label) not in known)
    raise InputError(
        f"{origin}: it has {counted(len(own), 'output')}, and the label '{stray}' is neither one of their names "
        f"({', '.join(names[:12])}{', …' * (len(own) > 12)}) nor an index. Name each column as its output is named."
    )


def assumed_order(classes: Sequence[str]) -> str:
    return f"Its outputs are taken to be, in this order, {', '.join(classes)}. If they are not, set `class_names`."


def are_unnamed(names: Sequence[str]) -> bool:
    return all(re.fullmatch(r"(LABEL_)?\d+", name) for name in names)
