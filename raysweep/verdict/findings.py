"""What one model's audits found under each of its seeds, as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from raysweep.audit.measures import jsd
from raysweep.audit.methods import METHODS
from raysweep.models.capabilities import Capability

COLUMNS = (
    "predictions",
    "permutation_by_label",
    "unique",
    "evidence_precision",
    "sample_weight",
    *(f"{name}_erasure" for name in METHODS),
)
"""The columns of `instances` that a verdict reads."""


@dataclass(frozen=True, kw_only=True)
class Findings:
    labels: np.ndarray  # (documents, labels)
    patients: np.ndarray  # (documents,)
    columns: Mapping[str, np.ndarray]
    """Each of COLUMNS as (seeds, documents, labels), NaN where it was not measured."""
    uniform: np.ndarray | None
    """The predictions of the same encoder and seeds under uniform attention."""
    seed_jsd: Mapping[int | None, np.ndarray] | None
    """From `between_seeds`: by label, or under None for a shared attention. None if it is the same for every seed."""
    capabilities: Capability


def by_label(seeds: Sequence[Sequence[Mapping[str, Any]]], labels: int) -> dict[str, np.ndarray]:
    """COLUMNS, from each seed's rows."""
    missing = [None] * labels
    return {
        name: np.array([[missing if row.get(name) is None else row[name] for row in rows] for rows in seeds], float)
        for name in COLUMNS
    }


def between_seeds(attention: Sequence[Sequence[np.ndarray]], seed: int) -> np.ndarray:
    """(2, seeds, seeds, documents): the JSD between two seeds' attention, and then with one of them shuffled."""
    found = np.zeros((2, len(attention), len(attention), len(attention[0])))
    rng = np.random.default_rng(seed)
    for first, second in combinations(range(len(attention)), 2):
        for document, (one, other) in enumerate(zip(attention[first], attention[second], strict=True)):
            found[:, first, second, document] = jsd(one, np.stack([other, rng.permutation(other)]))
    return found + found.swapaxes(1, 2)
