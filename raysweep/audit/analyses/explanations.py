"""Explanations from elsewhere, scored by erasure beside attention on the same documents."""

from collections.abc import Iterator

import numpy as np

from raysweep._util.columns import COUNT, FLOAT, Row, columns
from raysweep.audit.analyses.base import Analysis
from raysweep.audit.analyses.erasure import MEASURES, erase_by_each
from raysweep.audit.documents import Document, Encoded
from raysweep.audit.rankings import kendall
from raysweep.audit.settings import SEED
from raysweep.models.capabilities import Capability

_BESIDE = ("attention", "random")
_ERASED = [prefix + measure for prefix in ("", *(f"{name}_" for name in _BESIDE)) for measure in MEASURES]
EXPLAINED = columns(COUNT, "label explanation") + columns(FLOAT, " ".join(["tau", *_ERASED]))


def _rows(encoded: Encoded, *, seed: int) -> Iterator[Row]:
    """A document's `explained` has an entry for each label and explanation that scores it, both by number."""
    for document in encoded.documents:
        explained, attention = [], {} if document.attention is None else {"attention": document.attention}
        for label in np.unique(document.explanations[:, 0]).astype(int).tolist():
            scores = _unit_scores(document, label)
            found = erase_by_each(
                encoded, document, label, attention | scores | {"random": np.zeros(len(document.units))}, seed
            )
            beside = {f"{name}_{key}": value for name in _BESIDE for key, value in found.get(name, {}).items()}
            for name, values in scores.items():
                tau = kendall(document.attention, values)[0] if attention else None
                explained.append({"label": label, "explanation": int(name), "tau": tau} | found[name] | beside)
        yield {"explained": explained}


def _unit_scores(document: Document, label: int) -> dict[str, np.ndarray]:
    """A unit takes the sum of the spans that touch it. As with gradients, its size counts and its sign does not."""
    scores: dict[str, np.ndarray] = {}
    for _, start, stop, explanation, score in document.explanations[document.explanations[:, 0] == label]:
        scores.setdefault(str(int(explanation)), np.zeros(len(document.units)))[int(start) : int(stop)] += score
    return {name: np.abs(values) for name, values in scores.items()}


ANALYSIS = Analysis(
    run=_rows,
    needs=Capability.SCORE,
    columns=[],
    settings=[SEED],
    reads="explanations",
    on_baselines=False,
    prefers_gpu=True,
)
