"""Each method's scores on a fixed sample of documents, with DeYoung et al.'s measures (2020) of them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from raysweep._util.columns import BY_LABEL, COUNT, FLAG, FLOAT, TEXT, Row, columns
from raysweep.audit.analyses.base import Analysis
from raysweep.audit.documents import Encoded
from raysweep.audit.explain import Explanation, explanations_of
from raysweep.audit.measures import kendall
from raysweep.audit.methods import METHODS
from raysweep.audit.methods.base import Sample
from raysweep.audit.settings import SEED, Setting
from raysweep.audit.variants import MEASURES, deleted_and_kept, logits_after, measures
from raysweep.models.capabilities import Capability

_SCORES = pa.schema(
    {"label": COUNT, "method": TEXT, "signed": FLAG, "largest": FLOAT, "scores": pa.list_(pa.float16())}
)
# Stored ids hash these for every model.
_IN_EVERY_ID = {"attention", "contribution", "coefficient", "gradient", "attingrad", "integrated", "loo", "random"}
_OF_LABELS = {name: method for name, method in METHODS.items() if method.needs != Capability.WRITE}
_NAMES = [
    "sample_weight",
    *(f"{name}_tau" for name, method in _OF_LABELS.items() if method.has_tau),
    *(f"{name}_{measure}" for name in _OF_LABELS for measure in MEASURES),
]


def _rows(encoded: Encoded, **settings: Any) -> Iterator[Row]:
    """Each column holds a value for each label, and is null for a document that is in no label's sample."""
    rows: dict[int, Row] = {document.position: dict.fromkeys(_NAMES) | {"scores": []} for document in encoded.documents}
    pairs = [
        (document, int(label))
        for document in encoded.documents
        for label in np.union1d(np.flatnonzero(document.weights), document.supplied["label"])
    ]
    if pairs:
        _fill(rows, Sample(encoded.model, pairs, settings, encoded.token_cap))
    yield from rows.values()


def _fill(rows: dict[int, Row], sample: Sample) -> None:
    explained = explanations_of(sample)
    sizes, link, seed = _sizes(sample, explained), sample.model.link, sample.settings["seed"]
    # No verdict rests on these measures, so a model whose calls are counted is spared them.
    measured = Capability.FEW_UNITS not in sample.model.capabilities
    removals = [deleted_and_kept(pair[0], its, seed) for pair, its in zip(sample.pairs, sizes, strict=True) if measured]
    logits = iter(logits_after(sample, removals))
    for (document, label), explanations, its in zip(sample.pairs, explained, sizes, strict=True):
        row, by_method = rows[document.position], dict(zip(its, next(logits), strict=True)) if measured else {}
        row["scores"] += stored_scores(label, explanations)
        if not document.weights[label]:  # it is here for a supplied explanation's sake
            continue
        figures: Row = {"sample_weight": document.weights[label]}
        for name, after in by_method.items():
            figures |= {f"{name}_{key}": value for key, value in measures(link, document, label, after).items()}
        for name in (name for name in its if METHODS[name].has_tau and "attention" in its):
            figures[f"{name}_tau"] = kendall(document.attention, its[name])[0]
        for name in _NAMES:
            row[name] = row[name] or [None] * len(document.weights)
            row[name][label] = figures.get(name)


def _sizes(sample: Sample, explained: list[dict[str, Explanation]]) -> list[dict[str, np.ndarray]]:
    """For each pair, those by which each method's columns rank."""
    sizes: list[dict[str, np.ndarray]] = [{} for _ in sample.pairs]
    for name, method in METHODS.items():
        if name in explained[0]:
            scores = (method.for_columns and method.for_columns(sample)) or [its[name].scores for its in explained]
            for its, values in zip(sizes, scores, strict=True):
                its[name] = np.abs(values)
    return sizes


def stored_scores(label: int, explanations: Mapping[str, Explanation]) -> Iterator[Row]:
    """As shares of the largest in size, which float16 holds to three digits."""
    for name, explanation in explanations.items():
        largest = np.abs(explanation.scores).max()
        row = {"label": label, "method": name, "signed": explanation.signed, "largest": largest}
        yield row | {"scores": (explanation.scores / (largest or 1)).astype(np.float16)}


def _identity(capabilities: Capability) -> dict[str, Any]:
    """A new method costs no new audit of a model that cannot have it."""
    entered = (name for name, method in METHODS.items() if method.needs in capabilities or name in _IN_EVERY_ID)
    return {"methods": {name: METHODS[name].revision for name in entered}}


ANALYSIS = Analysis(
    run=_rows,
    needs=Capability.SCORE,
    columns=columns(BY_LABEL, " ".join(_NAMES)),
    listed={"scores": list(_SCORES)},
    revision=2,
    settings=[*(setting for method in METHODS.values() for setting in method.settings), SEED],
    identity=_identity,
    switches=[Setting("max_calls", None, int | None, gt=0)],
    sampled=True,
    uses=["calibration", "explanations"],
    prefers_gpu=True,
)
