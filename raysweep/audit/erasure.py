"""Deleting the tokens that each explanation ranks first (DeYoung et al., 2020), on a sample of documents."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import expit

from raysweep.audit.encoded import Document, Encoded
from raysweep.audit.gradients import kendall
from raysweep.audit.leave_one_out import leave_one_out
from raysweep.audit.measures import output_change
from raysweep.audit.rankings import ranking, top_count
from raysweep.audit.variants import gradient_attributions, logits_of
from raysweep.models.auditable import Auditable
from raysweep.models.fitting import denormals_flushed

PERCENTS = (1, 5, 10, 20, 50)
RANKINGS = ("attention", "gradient", "integrated", "loo", "random")
_MEASURES = ("erasure", "comprehensiveness", "sufficiency")
_COLUMNS = ["sample_weight", "integrated_tau", "loo_tau", *(f"{a}_{b}" for a in RANKINGS for b in _MEASURES)]


def erasure_rows(
    encoded: Encoded, *, integration_steps: int, slow_leave_one_out: bool, seed: int
) -> Iterator[dict[str, Any]]:
    """Each column holds a value for each label, and is null for a document that is in no label's sample."""
    model, cap = encoded.model, encoded.token_cap
    pairs = [(document, int(label)) for document in encoded.documents for label in np.flatnonzero(document.weights)]
    rows: dict[int, dict[str, Any]] = {}
    with denormals_flushed():
        texts, labels = [document.text for document, _ in pairs], [label for _, label in pairs]
        attributions = gradient_attributions(model, texts, labels, integration_steps, cap) if pairs else []
        left_out = {
            document.position: output_change(leave_one_out(model, document.text, cap), document.logits)
            for document in encoded.documents
            if document.weights.any() and (slow_leave_one_out or model.reach is not None)
        }
        for (document, label), (gradient, integrated) in zip(pairs, attributions, strict=True):
            scores = {"attention": document.attention, "gradient": np.abs(gradient), "integrated": np.abs(integrated)}
            if document.position in left_out:
                scores["loo"] = left_out[document.position][:, label]
            found: dict[str, float | None] = {"sample_weight": document.weights[label]}
            for name in scores.keys() & {"integrated", "loo"}:
                found[f"{name}_tau"] = kendall(document.attention, scores[name])[0]
            for name, measures in erase_by_each(model, document, label, scores, seed, cap).items():
                found |= {f"{name}_{measure}": value for measure, value in measures.items()}
            row = rows.setdefault(document.position, {name: [None] * len(document.weights) for name in _COLUMNS})
            for name, value in found.items():
                row[name][label] = value
    for document in encoded.documents:
        yield rows.get(document.position, dict.fromkeys(_COLUMNS))


def erase_by_each(
    model: Auditable, document: Document, label: int, scores: dict[str, np.ndarray], seed: int, token_cap: int
) -> dict[str, dict[str, float]]:
    """The measures of each ranking in `scores`, and of a `random` one."""
    found = {}
    scores = scores | {"random": np.zeros(len(document.text))}
    # The same draws break every ranking's ties, and so make the random one.
    orders = [ranking(values, document.generator(seed)) for values in scores.values()]
    texts = [text for order in orders for text in _deleted_and_kept(document.text, order)]
    own = expit(document.logits[label])
    drops = (own - expit(logits_of(model, texts, token_cap)[:, label])) * (1 if own >= 0.5 else -1)
    for name, (deleted, kept) in zip(scores, drops.reshape(len(scores), 2, len(PERCENTS)), strict=True):
        values = np.abs(deleted).mean(), deleted.mean(), kept.mean()
        found[name] = dict(zip(_MEASURES, values, strict=True))
    return found


def _deleted_and_kept(text: np.ndarray, order: np.ndarray) -> list[np.ndarray]:
    """The text without its top tokens at each percentage, then with them alone. One token always stays."""
    counts = [top_count(len(text), percent) for percent in PERCENTS]
    deleted = [text[np.sort(order[min(count, len(text) - 1) :])] for count in counts]
    return deleted + [text[np.sort(order[:count])] for count in counts]
