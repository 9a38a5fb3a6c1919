"""How well attention finds the units that are marked as evidence."""

from collections.abc import Iterator

import numpy as np

from raysweep._util.columns import BY_LABEL, Row, columns
from raysweep.audit.analyses.base import Analysis
from raysweep.audit.documents import Encoded
from raysweep.audit.rankings import ranking
from raysweep.audit.settings import SEED
from raysweep.models.capabilities import Capability


def evidence_precision(order: np.ndarray, marked: np.ndarray) -> float | None:
    """Average precision for the `marked` tokens, scaled so that a random order scores 0 on average and the best 1."""
    tokens, count = len(marked), marked.sum()
    if count in (0, tokens):
        return None
    precision = np.mean(np.arange(1, count + 1) / (np.flatnonzero(marked[order]) + 1))
    harmonic = np.sum(1 / np.arange(1, tokens + 1))
    chance = (harmonic + (count - 1) / (tokens - 1) * (tokens - harmonic)) / tokens
    return float((precision - chance) / (1 - chance))


def _rows(encoded: Encoded, *, seed: int) -> Iterator[Row]:
    for document in encoded.documents:
        marked = np.zeros((encoded.model.labels, len(document.units)), dtype=bool)
        for label, start, stop in document.evidence:
            marked[label, start:stop] = True
        order = ranking(document.attention, document.generator(seed))
        yield {"evidence_precision": [evidence_precision(order, of_label) for of_label in marked]}


ANALYSIS = Analysis(
    run=_rows,
    needs=Capability.EXPOSE_ATTENTION,
    columns=columns(BY_LABEL, "evidence_precision"),
    settings=[SEED],
    reads="evidence",
    on_baselines=False,
)
