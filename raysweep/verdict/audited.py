"""What one model's audits found under each of its seeds, as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from raysweep.audit.measures import jsd
from raysweep.models.capabilities import Capability
from raysweep.verdict.bootstrap import seed_pairs
from raysweep.verdict.looks import Looks

COLUMNS = (
    "log_odds",
    "calibration_slope",
    "predicted_positive",
    "cross_fitted",
    "calibrated_permutation",
    "calibrated_unique",
    "evidence_precision",
)
"""The columns of `instances` that a verdict reads."""
Highlights = Sequence[Any]
"""For each document, a size for each unit, or None if it was not sampled."""


@dataclass(frozen=True, kw_only=True)
class Audited:
    labels: np.ndarray  # (documents, labels)
    patients: np.ndarray  # (documents,)
    columns: Mapping[str, np.ndarray]
    """Each of COLUMNS as (seeds, documents, labels), NaN where it was not measured."""
    looks: Sequence[Mapping[int, Looks]]
    """For each seed, those of each label that was sampled."""
    seeds_key: str = "notes.seeds"
    """The key of a space that asks for more seeds."""
    uniform: np.ndarray | None = None
    """The log odds of the same encoder and seeds under uniform attention."""
    seed_jsd: Mapping[int | None, np.ndarray] | None = None
    """From `between_seeds`: by label, or under None for a shared attention. None if it is the same for every seed."""
    wording_jsd: Mapping[int | None, np.ndarray] | None = None
    """The same from `between_wordings`, for a prompted model that has others."""
    noise: float = 0
    folds: int = 0
    capabilities: Capability = field(default=Capability.SCORE)

    @property
    def seeds(self) -> int:
        return len(self.columns["log_odds"])


def by_label(seeds: Sequence[Sequence[Mapping[str, Any]]], labels: int) -> dict[str, np.ndarray]:
    """COLUMNS, from each seed's rows."""
    missing = [None] * labels
    return {
        name: np.array([[missing if row.get(name) is None else row[name] for row in rows] for rows in seeds], float)
        for name in COLUMNS
    }


def between_seeds(attention: Sequence[Sequence[np.ndarray]], seed: int) -> np.ndarray:
    """(2, `seed_pairs`, documents): the JSD between two seeds' attention, and then with one of them shuffled."""
    pairs, rng = seed_pairs(len(attention)), np.random.default_rng(seed)
    jsds = np.zeros((2, len(pairs), len(attention[0])))
    for pair, (first, second) in enumerate(pairs):
        for document, (one, other) in enumerate(zip(attention[first], attention[second], strict=True)):
            jsds[:, pair, document] = jsd(one, np.stack([other, rng.permutation(other)]))
    return jsds


def between_wordings(own: Highlights, others: Sequence[Highlights], seed: int) -> np.ndarray:
    """(2, documents): the mean JSD from other prompts' highlights, and from those shuffled, on the units both read."""
    found, rng = np.zeros((2, len(own))), np.random.default_rng(seed)
    for its in others:
        for document, pair in enumerate(zip(own, its, strict=True)):
            if any(values is None for values in pair):
                found[:, document] = np.nan
                continue
            one, other = (values[: min(map(len, pair))].astype(float).clip(1e-30) for values in pair)
            found[:, document] += jsd(one, np.stack([other, rng.permutation(other)])) / len(others)
    return found
