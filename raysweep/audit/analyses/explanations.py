"""Explanations from elsewhere, scored by erasure beside attention on the same documents."""

from collections.abc import Iterator

import numpy as np

from raysweep._util.columns import COUNT, FLOAT, Row, columns
from raysweep.audit.analyses.base import Analysis
from raysweep.audit.documents import Encoded
from raysweep.audit.explain import supplied
from raysweep.audit.measures import kendall
from raysweep.audit.methods.base import Sample
from raysweep.audit.settings import SAMPLE, SEED
from raysweep.audit.variants import MEASURES, deleted_and_kept, logits_after, measures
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
        for label in np.unique(document.explanations["label"]).tolist():
            given = supplied(document.explanations, label, len(document.units))
            scores = {name: np.abs(explanation.scores) for name, explanation in given.items()}
            sizes = attention | scores | {"random": np.zeros(len(document.units))}
            alone = Sample(encoded.model, [(document, label)], {}, encoded.token_cap)
            (logits,) = logits_after(alone, [deleted_and_kept(document, sizes, seed)])
            found = {name: measures(link, document, label, after) for name, after in zip(sizes, logits, strict=True)}
            beside = {f"{name}_{key}": value for name in _BESIDE for key, value in found.get(name, {}).items()}
            for name, values in scores.items():
                tau = kendall(document.attention, values)[0] if attention else None
                explained.append({"label": label, "explanation": int(name), "tau": tau} | found[name] | beside)
        yield {"explained": explained}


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
