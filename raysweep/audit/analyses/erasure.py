"""Deleting the units that each explanation ranks first (DeYoung et al., 2020), on a sample of documents."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from raysweep._util.columns import BY_LABEL, Row, columns
from raysweep.audit.analyses.base import Analysis
from raysweep.audit.documents import Document, Encoded
from raysweep.audit.methods import METHODS
from raysweep.audit.methods.base import Sample
from raysweep.audit.rankings import kendall, ranking, top_count
from raysweep.audit.settings import SEED
from raysweep.models.capabilities import Capability

PERCENTS = (1, 5, 10, 20, 50)
MEASURES = ("erasure", "comprehensiveness", "sufficiency")
_NAMES = [
    "sample_weight",
    *(f"{name}_tau" for name, method in METHODS.items() if method.has_tau),
    *(f"{name}_{measure}" for name in METHODS for measure in MEASURES),
]
# Those that the first ids stood for. Any other method, or revision of one, enters the id.
_FIRST = {(name, 1) for name in ("attention", "gradient", "integrated", "loo", "random")}
_LATER = {name: method.revision for name, method in METHODS.items() if (name, method.revision) not in _FIRST}


def _rows(encoded: Encoded, **settings: Any) -> Iterator[Row]:
    """Each column holds a value for each label, and is null for a document that is in no label's sample."""
    pairs = [(document, int(label)) for document in encoded.documents for label in np.flatnonzero(document.weights)]
    sample, rows = Sample(encoded.model, pairs, settings, encoded.token_cap), dict[int, Row]()
    able = {name: method for name, method in METHODS.items() if pairs and method.needs in encoded.model.capabilities}
    by_method = {name: scores for name, method in able.items() if (scores := method.scores(sample))}
    for number, (document, label) in enumerate(pairs):
        sizes = {name: np.abs(scores[number]) for name, scores in by_method.items()}
        found: Row = {"sample_weight": document.weights[label]}
        for name, measures in erase_by_each(encoded, document, label, sizes, settings["seed"]).items():
            found |= {f"{name}_{measure}": value for measure, value in measures.items()}
            if METHODS[name].has_tau and "attention" in sizes:
                found[f"{name}_tau"] = kendall(document.attention, sizes[name])[0]
        row = rows.setdefault(document.position, {name: [None] * len(document.weights) for name in _NAMES})
        for name, value in found.items():
            row[name][label] = value
    for document in encoded.documents:
        yield rows.get(document.position, dict.fromkeys(_NAMES))


def erase_by_each(
    encoded: Encoded, document: Document, label: int, scores: Mapping[str, np.ndarray], seed: int
) -> dict[str, dict[str, float]]:
    """The measures of each ranking in `scores`. The same draws break every ranking's ties."""
    model, found = encoded.model, {}
    orders = [ranking(values, document.generator(seed)) for values in scores.values()]
    variants = [variant for order in orders for variant in _deleted_and_kept(document.units, order)]
    whole = model.link(document.logits)[label]
    drops = (whole - model.link(model.logits_of(variants, encoded.token_cap))[:, label]) * (1 if whole >= 0.5 else -1)
    for name, (deleted, kept) in zip(scores, drops.reshape(len(scores), 2, len(PERCENTS)), strict=True):
        found[name] = dict(zip(MEASURES, (np.abs(deleted).mean(), deleted.mean(), kept.mean()), strict=True))
    return found


def _deleted_and_kept(units: np.ndarray, order: np.ndarray) -> list[np.ndarray]:
    """The document without its top units at each percentage, then with them alone. One unit always stays."""
    counts = [top_count(len(units), percent) for percent in PERCENTS]
    deleted = [units[np.sort(order[min(count, len(units) - 1) :])] for count in counts]
    return deleted + [units[np.sort(order[:count])] for count in counts]


ANALYSIS = Analysis(
    run=_rows,
    needs=Capability.SCORE,
    columns=columns(BY_LABEL, " ".join(_NAMES)),
    settings=[*(setting for method in METHODS.values() for setting in method.settings), SEED],
    identity={"methods": _LATER} if _LATER else {},
    sampled=True,
    on_baselines=False,
    prefers_gpu=True,
)
