"""The analyses but erasure. Each turns an encoded batch into one row a document."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy.special import expit

from raysweep.audit.adversary import adversary_inside
from raysweep.audit.adversary.search import search_adversaries, search_any_head
from raysweep.audit.encoded import Document, Encoded
from raysweep.audit.gradients import Gradients, kendall
from raysweep.audit.measures import jsd, output_change
from raysweep.audit.permutation import permutation_changes
from raysweep.audit.rankings import evidence_precision, is_unique, ranking
from raysweep.models.fitting import denormals_flushed
from raysweep.models.pooled.attention import level_if_none
from raysweep.units.corpus import Batch

Row = dict[str, Any]
"""Keyed by stored column names."""

_GRADIENT_COLUMNS = (
    "gradient_tau",
    "gradient_p",
    "gradient_tau_through_attention",
    "gradient_tau_shuffled",
    "max_gradient",
    "gradient_profile",
)


def attention_rows(encoded: Encoded) -> Iterator[Row]:
    for document in encoded.documents:
        yield {"max_attention": document.attention.max(), "attention_profile": _profile(document.attention)}


def gradient_rows(encoded: Encoded, *, seed: int, sampled: bool = False) -> Iterator[Row]:
    covered = encoded.sampled() if sampled else encoded
    rows = dict(zip((document.position for document in covered.documents), _gradient_rows(covered, seed), strict=True))
    for document in encoded.documents:
        yield rows.get(document.position, dict.fromkeys(_GRADIENT_COLUMNS))


def _gradient_rows(encoded: Encoded, seed: int) -> Iterator[Row]:
    if not encoded.documents:
        return
    batch = Batch.of([document.text for document in encoded.documents], encoded.model.device)
    shuffles = np.zeros(batch.ids.shape)
    for row, document in zip(shuffles, encoded.documents, strict=True):
        row[: len(document.attention)] = document.generator(seed).permutation(document.attention)
    with denormals_flushed():
        gradients = encoded.gradients or Gradients(encoded.model, batch)
        own = gradients.attention
        fixed = gradients.importances(own.detach())
        flowing = gradients.importances(own) if own.requires_grad else fixed
        # τ is undefined for level attention, so its shuffles need no passes.
        level = all(np.ptp(document.attention) == 0 for document in encoded.documents)
        shuffled = fixed if level else gradients.importances(torch.tensor(shuffles).to(own))
    for row, document in enumerate(encoded.documents):
        tokens = row, slice(len(document.attention))
        values = (
            *kendall(document.attention, fixed[tokens]),
            kendall(document.attention, flowing[tokens])[0],
            kendall(shuffles[tokens], shuffled[tokens])[0],
            fixed[tokens].max(),
            _profile(fixed[tokens]),
        )
        yield dict(zip(_GRADIENT_COLUMNS, values, strict=True))


def permutation_rows(encoded: Encoded, *, permutations: int, seed: int) -> Iterator[Row]:
    for document in encoded.documents:
        changes = permutation_changes(document.attention, document.logits_under, permutations, document.generator(seed))
        yield {"permutation_delta": np.median(changes.mean(axis=1)), "permutation_by_label": np.median(changes, axis=0)}


def logodds_rows(encoded: Encoded) -> Iterator[Row]:
    word_scores = torch.tensor(encoded.word_scores)
    for document in encoded.documents:
        swapped = level_if_none(word_scores[document.text]).softmax(dim=0).numpy()
        logits = document.logits_under(swapped)
        yield {
            "logodds_jsd": jsd(swapped, document.attention),
            "logodds_delta": output_change(logits, document.logits).mean(),
            "logodds_predictions": expit(logits),
        }


def adversary_rows(encoded: Encoded, *, epsilon: float) -> Iterator[Row]:
    for document in encoded.documents:
        yield _solved("adversary", document, epsilon, cap=1.0) | {"epsilon": epsilon}


def capped_rows(encoded: Encoded, *, epsilon: float) -> Iterator[Row]:
    """An adversary that is no more peaked than the model's own attention."""
    for document in encoded.documents:
        row = _solved("capped", document, epsilon, cap=document.attention.max())
        yield {name: row[name] for name in ("capped_jsd", "capped_bound", "capped_delta")}


def tight_rows(encoded: Encoded, *, epsilon: float) -> Iterator[Row]:
    for document in encoded.documents:
        row = _solved("tight", document, epsilon, cap=1.0, tight=True)
        yield {name: row[name] for name in ("tight_jsd", "tight_bound", "tight_delta")}


def unique_rows(encoded: Encoded, *, epsilon: float, seed: int) -> Iterator[Row]:
    for document in encoded.documents:
        order = ranking(document.attention, document.generator(seed))
        yield {"unique": is_unique(order, document.logits, document.token_logits, epsilon)}


def evidence_rows(encoded: Encoded, *, seed: int) -> Iterator[Row]:
    for document in encoded.documents:
        marked = np.zeros((encoded.model.labels, len(document.text)), dtype=bool)
        for label, start, stop in document.evidence:
            marked[label, start:stop] = True
        order = ranking(document.attention, document.generator(seed))
        yield {"evidence_precision": [evidence_precision(order, own) for own in marked]}


def search_rows(encoded: Encoded, *, epsilon: float, search_steps: int, seed: int) -> Iterator[Row]:
    documents, aim = encoded.documents, epsilon - _margin(epsilon)
    attentions, generators = [one.attention for one in documents], [one.generator(seed) for one in documents]
    with denormals_flushed():
        if documents[0].linear_terms is None:
            found = [
                search_any_head(one.attention, one.states, one.head, rng, epsilon=aim, steps=search_steps)
                for one, rng in zip(documents, generators, strict=True)
            ]
        else:
            token_logits, device = [one.token_logits for one in documents], encoded.model.device
            found = search_adversaries(
                attentions, token_logits, generators, epsilon=aim, steps=search_steps, device=device
            )
    for document, attention in zip(documents, found, strict=True):
        yield _checked("search", document, attention, epsilon)


def _solved(name: str, document: Document, epsilon: float, cap: float, tight: bool = False) -> Row:
    # The model computes in float32, so aim inside ε, and further inside if its own check says so.
    for margin in (_margin(epsilon), 10 * _margin(epsilon), epsilon):
        found = adversary_inside(document.attention, document.token_logits, epsilon, margin, cap, tight=tight)
        if document.largest_change(found.attention) <= epsilon:
            break
    row = _checked(name, document, found.attention, epsilon)
    return row | {f"{name}_bound": max(found.bound, row[f"{name}_jsd"])}


def _margin(epsilon: float) -> float:
    return min(1e-5, epsilon / 10)


def _checked(name: str, document: Document, attention: np.ndarray | None, epsilon: float) -> Row:
    """An adversary's columns. One that the model itself puts past ε is replaced by the model's own attention."""
    if attention is None or (delta := document.largest_change(attention)) > epsilon:
        attention, delta = document.attention, 0.0
    positions = np.flatnonzero(attention)
    return {
        f"{name}_jsd": jsd(attention, document.attention),
        f"{name}_delta": delta,
        f"{name}_predictions": expit(document.logits_under(attention)),
        f"{name}_positions": positions.astype(np.int32),
        f"{name}_weights": attention[positions].astype(np.float32),
    }


def _profile(values: np.ndarray) -> np.ndarray:
    """`values` as shares of their largest, which float16 holds to three digits however long the document is."""
    return (values / (values.max() or 1)).astype(np.float16)
