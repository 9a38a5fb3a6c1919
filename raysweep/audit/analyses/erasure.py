"""Removing the units that each explanation ranks first, on a sample of documents."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from raysweep._util.columns import BY_LABEL, Row, columns
from raysweep.audit.analyses.base import Analysis
from raysweep.audit.analyses.explanations import unit_scores
from raysweep.audit.documents import Document, Encoded
from raysweep.audit.drops import DROP_FIELDS, MEASURES, SCORE_FIELDS, Contest, Explanation, deleted_and_kept, measures
from raysweep.audit.explain import method_scores
from raysweep.audit.limit import searched
from raysweep.audit.measures import kendall
from raysweep.audit.methods import METHODS
from raysweep.audit.methods.base import Sample
from raysweep.audit.settings import SEED, Setting
from raysweep.audit.variants import logits_after
from raysweep.models.capabilities import Capability

# Stored ids hash these for every model.
_IN_EVERY_ID = {"attention", "contribution", "coefficient", "gradient", "attingrad", "integrated", "loo", "random"}
_NAMES = [
    "sample_weight",
    *(f"{name}_tau" for name, method in METHODS.items() if method.has_tau),
    *(f"{name}_{measure}" for name in METHODS for measure in MEASURES),
]


def _rows(encoded: Encoded, **settings: Any) -> Iterator[Row]:
    """Each column holds a value for each label, and is null for a document that is in no label's sample."""
    rows: dict[int, Row] = {
        document.position: dict.fromkeys(_NAMES) | {"drops": [], "scores": []} for document in encoded.documents
    }
    pairs = [
        (document, int(label))
        for document in encoded.documents
        for label in np.union1d(np.flatnonzero(document.weights), document.supplied[:, 0])
    ]
    if pairs:
        _fill(rows, Sample(encoded.model, pairs, settings, encoded.token_cap))
    yield from rows.values()


def _fill(rows: dict[int, Row], sample: Sample) -> None:
    (explained, sizes), link, seed = _explain(sample), sample.model.link, sample.settings["seed"]
    contests = [
        Contest(document, label, document.calibration[label], ours | _supplied(document, label))
        for (document, label), ours in zip(sample.pairs, explained, strict=True)
        if document.calibration
    ]
    searches = searched(sample, [contest.sign for contest in contests]) if contests else []
    signed = [contest.removals(found, seed) for contest, found in zip(contests, searches, strict=True)]
    # No verdict rests on these measures, so a model whose calls are counted is spared them.
    measured = Capability.FEW_UNITS not in sample.model.capabilities
    unsigned = [deleted_and_kept(pair[0], its, seed) for pair, its in zip(sample.pairs, sizes, strict=True) if measured]
    logits = iter(logits_after(sample, unsigned + [removal for removals in signed for removal in removals]))
    for (document, label), its in zip(sample.pairs, sizes, strict=True):
        by_method = dict(zip(its, next(logits), strict=True)) if measured else {}
        if not document.weights[label]:  # it is here for a supplied explanation's sake
            continue
        found: Row = {"sample_weight": document.weights[label]}
        for name, after in by_method.items():
            found |= {f"{name}_{key}": value for key, value in measures(link, document, label, after).items()}
        for name in (name for name in its if METHODS[name].has_tau and "attention" in its):
            found[f"{name}_tau"] = kendall(document.attention, its[name])[0]
        row = rows[document.position]
        for name in _NAMES:
            row[name] = row[name] or [None] * len(document.weights)
            row[name][label] = found.get(name)
    for contest, removals in zip(contests, signed, strict=True):
        row = rows[contest.document.position]
        row["drops"] += contest.drops(link, [*islice(logits, len(removals))])
        row["scores"] += contest.scores()


def _explain(sample: Sample) -> tuple[list[dict[str, Explanation]], list[dict[str, np.ndarray]]]:
    """For each pair, each method's explanation, and the sizes by which its columns rank."""
    explained: list[dict[str, Explanation]] = [{} for _ in sample.pairs]
    sizes: list[dict[str, np.ndarray]] = [{} for _ in sample.pairs]
    for name, scores, seconds in method_scores(sample, METHODS):
        method = METHODS[name]
        for_columns = (method.for_columns and method.for_columns(sample)) or scores
        for number, (document, label) in enumerate(sample.pairs):
            sizes[number][name] = np.abs(for_columns[number])
            explained[number][name] = Explanation(
                scores=scores[number],
                signed=method.signed,
                weight=document.weights[label],
                passes=method.passes(sample.settings, len(document.units)),
                seconds=seconds,
            )
    return explained, sizes


def _supplied(document: Document, label: int) -> dict[str, Explanation]:
    spans = document.supplied[document.supplied[:, 0] == label]
    about = {str(int(number)): (weight, bool(signed)) for number, weight, signed in spans[:, [3, 5, 6]]}
    return {
        name: Explanation(scores=scores, weight=about[name][0], signed=about[name][1])
        for name, scores in unit_scores(spans, len(document.units)).items()
    }


def _identity(capabilities: Capability) -> dict[str, Any]:
    """A new method costs no new audit of a model that cannot have it."""
    entered = (name for name, method in METHODS.items() if method.needs in capabilities or name in _IN_EVERY_ID)
    return {"methods": {name: METHODS[name].revision for name in entered}}


ANALYSIS = Analysis(
    run=_rows,
    needs=Capability.SCORE,
    columns=columns(BY_LABEL, " ".join(_NAMES)),
    listed={"drops": DROP_FIELDS, "scores": SCORE_FIELDS},
    revision=2,
    settings=[*(setting for method in METHODS.values() for setting in method.settings), SEED],
    identity=_identity,
    switches=[Setting("max_calls", None, int | None, gt=0)],
    sampled=True,
    uses=["calibration", "explanations"],
    prefers_gpu=True,
)
