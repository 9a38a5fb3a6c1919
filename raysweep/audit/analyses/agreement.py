"""How far attention agrees with gradient × input, and with the units that are marked as evidence."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from raysweep._util.columns import BY_LABEL, FLOAT, Row, columns
from raysweep.audit.analyses.base import PROFILE, Analysis, profile
from raysweep.audit.documents import Encoded
from raysweep.audit.measures import kendall, ranking
from raysweep.audit.settings import SEED, Setting
from raysweep.models.capabilities import Capability, HeldAttention

_FIGURES = "gradient_tau gradient_p gradient_tau_through_attention gradient_tau_shuffled max_gradient"
_NAMES = [*_FIGURES.split(), "gradient_profile"]
_SAMPLED = Setting("sample_gradients", None, bool | None)


def _gradient_rows(encoded: Encoded, *, seed: int, sampled: bool = False) -> Iterator[Row]:
    covered = encoded.sampled() if sampled else encoded
    rows = dict(_by_position(covered, seed)) if covered.documents else {}
    for document in encoded.documents:
        yield rows.get(document.position, dict.fromkeys(_NAMES))


def _by_position(encoded: Encoded, seed: int) -> Iterator[tuple[int, Row]]:
    documents = encoded.documents
    gradients = encoded.gradients or cast(HeldAttention, encoded.model).gradients([one.units for one in documents])
    fixed = gradients.importances()
    flowing = gradients.importances(flowing=True) if gradients.flows_through_attention else fixed
    shuffles = np.zeros(fixed.shape)
    for row, document in zip(shuffles, documents, strict=True):
        row[: len(document.units)] = document.generator(seed).permutation(document.attention)
    # τ is undefined for level attention, so its shuffles need no passes.
    shuffled = gradients.importances(shuffles) if any(np.ptp(one.attention) for one in documents) else fixed
    for row, document in enumerate(documents):
        units = row, slice(len(document.units))
        values = (
            *kendall(document.attention, fixed[units]),
            kendall(document.attention, flowing[units])[0],
            kendall(shuffles[units], shuffled[units])[0],
            fixed[units].max(),
            profile(fixed[units]),
        )
        yield document.position, dict(zip(_NAMES, values, strict=True))


GRADIENT = Analysis(
    run=_gradient_rows,
    needs=Capability.DIFFERENTIATE | Capability.SUBSTITUTE_ATTENTION,
    columns=columns(FLOAT, _FIGURES),
    unit_columns=columns(PROFILE, "gradient_profile"),
    settings=[SEED],
    switches=[_SAMPLED],
    sampled=_SAMPLED,
    prefers_gpu=True,
)
"""The rank correlation of attention with gradient × input."""


def evidence_precision(order: np.ndarray, marked: np.ndarray) -> float | None:
    """Average precision for the `marked` tokens, scaled so that a random order scores 0 on average and the best 1."""
    tokens, count = len(marked), marked.sum()
    if count in (0, tokens):
        return None
    precision = np.mean(np.arange(1, count + 1) / (np.flatnonzero(marked[order]) + 1))
    harmonic = np.sum(1 / np.arange(1, tokens + 1))
    chance = (harmonic + (count - 1) / (tokens - 1) * (tokens - harmonic)) / tokens
    return float((precision - chance) / (1 - chance))


def _evidence_rows(encoded: Encoded, *, seed: int) -> Iterator[Row]:
    for document in encoded.documents:
        marked = np.zeros((encoded.model.labels, len(document.units)), dtype=bool)
        for label, start, stop in document.evidence[["label", "start", "stop"]]:
            marked[label, start:stop] = True
        order = ranking(document.attention, document.generator(seed))
        yield {"evidence_precision": [evidence_precision(order, of_label) for of_label in marked]}


EVIDENCE = Analysis(
    run=_evidence_rows,
    needs=Capability.EXPOSE_ATTENTION,
    columns=columns(BY_LABEL, "evidence_precision"),
    settings=[SEED],
    reads="evidence",
    on_baselines=False,
)
"""How well attention finds the units that are marked as evidence."""
