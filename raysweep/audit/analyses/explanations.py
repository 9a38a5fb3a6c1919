"""Explanations from elsewhere, scored by erasure beside attention on the same documents."""

from collections.abc import Iterator

import numpy as np

from raysweep._util.columns import COUNT, FLOAT, Row, columns
from raysweep.audit.analyses.base import Analysis
from raysweep.audit.documents import Encoded
from raysweep.audit.drops import MEASURES, deleted_and_kept, measures
from raysweep.audit.measures import kendall
from raysweep.audit.methods.base import Sample
from raysweep.audit.settings import SAMPLE, SEED
from raysweep.audit.variants import logits_after
from raysweep.models.capabilities import Capability

_BESIDE = ("attention", "random")
_ERASED = [prefix + measure for prefix in ("", *(f"{name}_" for name in _BESIDE)) for measure in MEASURES]
EXPLAINED = columns(COUNT, "label explanation") + columns(FLOAT, " ".join(["tau", *_ERASED]))


def _rows(encoded: Encoded, *, seed: int, sample: int) -> Iterator[Row]:
    """A document's `explained` has an entry for each label and explanation that scores it, both by number.

    `sample` has already decided which documents have spans.
    """
    link = encoded.model.link
    for document in encoded.documents:
        explained, attention = [], {} if document.attention is None else {"attention": document.attention}
        for label in np.unique(document.explanations[:, 0]).astype(int).tolist():
            scores = unit_scores(document.explanations[document.explanations[:, 0] == label], len(document.units))
            scores = {name: np.abs(values) for name, values in scores.items()}
            sizes = attention | scores | {"random": np.zeros(len(document.units))}
            alone = Sample(encoded.model, [(document, label)], {}, encoded.token_cap)
            (logits,) = logits_after(alone, [deleted_and_kept(document, sizes, seed)])
            found = {name: measures(link, document, label, after) for name, after in zip(sizes, logits, strict=True)}
            beside = {f"{name}_{key}": value for name in _BESIDE for key, value in found.get(name, {}).items()}
            for name, values in scores.items():
                tau = kendall(document.attention, values)[0] if attention else None
                explained.append({"label": label, "explanation": int(name), "tau": tau} | found[name] | beside)
        yield {"explained": explained}


def unit_scores(spans: np.ndarray, units: int) -> dict[str, np.ndarray]:
    """By the explanation's number. A unit takes the sum of the spans that touch it."""
    scores: dict[str, np.ndarray] = {}
    for start, stop, explanation, score in spans[:, 1:5]:
        if (name := str(int(explanation))) not in scores:
            scores[name] = np.zeros(units)
        scores[name][int(start) : int(stop)] += score
    return scores


ANALYSIS = Analysis(
    run=_rows,
    needs=Capability.SCORE,
    columns=[],
    listed={"explained": EXPLAINED},
    settings=[SAMPLE, SEED],
    reads="explanations",
    on_baselines=False,
    prefers_gpu=True,
)
