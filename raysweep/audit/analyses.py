"""The analyses by name. Each turns an encoded batch into one row a document, keyed by stored column names."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import expit

from raysweep.audit.adversary import adversary_inside
from raysweep.audit.encoded import Document, Encoded, encode
from raysweep.audit.gradients import Gradients, kendall
from raysweep.audit.measures import jsd, output_change
from raysweep.audit.permutation import permutation_delta
from raysweep.audit.search import search_adversaries
from raysweep.fitting import denormals_flushed
from raysweep.notes.attention import log_odds_scores
from raysweep.notes.classifier import Classifier
from raysweep.notes.corpus import Corpus, under_cap
from raysweep.notes.memory import TokenCap

Row = dict[str, Any]


def _attention(encoded: Encoded) -> Iterator[Row]:
    for document in encoded.documents:
        yield {"max_attention": document.attention.max(), "attention_profile": _profile(document.attention)}


def _gradient(encoded: Encoded, *, seed: int) -> Iterator[Row]:
    shuffles = np.zeros(encoded.batch.ids.shape)
    for row, document in zip(shuffles, encoded.documents, strict=True):
        row[: len(document.attention)] = document.generator(seed).permutation(document.attention)
    with denormals_flushed():
        gradients = Gradients(encoded.model, encoded.batch)
        own = gradients.attention
        fixed = gradients.importances(own.detach())
        flowing = gradients.importances(own) if own.requires_grad else fixed
        # τ is undefined for level attention, so its shuffles need no passes.
        level = all(np.ptp(document.attention) == 0 for document in encoded.documents)
        shuffled = fixed if level else gradients.importances(torch.tensor(shuffles).to(own))
    for row, document in enumerate(encoded.documents):
        tokens = row, slice(len(document.attention))
        tau, p = kendall(document.attention, fixed[tokens])
        yield {
            "gradient_tau": tau,
            "gradient_p": p,
            "gradient_tau_through_attention": kendall(document.attention, flowing[tokens])[0],
            "gradient_tau_shuffled": kendall(shuffles[tokens], shuffled[tokens])[0],
            "max_gradient": fixed[tokens].max(),
            "gradient_profile": _profile(fixed[tokens]),
        }


def _permutation(encoded: Encoded, *, permutations: int, seed: int) -> Iterator[Row]:
    for document in encoded.documents:
        rng = document.generator(seed)
        yield {"permutation_delta": permutation_delta(document.attention, document.token_logits, permutations, rng)}


def _logodds(encoded: Encoded) -> Iterator[Row]:
    word_scores = torch.tensor(encoded.word_scores)
    for document in encoded.documents:
        swapped = log_odds_scores(word_scores, document.ids.cpu()).softmax(dim=0).numpy()
        logits = swapped @ document.token_logits
        yield {
            "logodds_jsd": jsd(swapped, document.attention),
            "logodds_delta": output_change(logits, document.logits).mean(),
            "logodds_predictions": expit(logits),
        }


def _adversary(encoded: Encoded, *, epsilon: float) -> Iterator[Row]:
    for document in encoded.documents:
        # The model computes in float32, so aim inside ε, and further inside if its own check says so.
        for margin in (_margin(epsilon), 10 * _margin(epsilon), epsilon):
            found = adversary_inside(document.attention, document.token_logits, epsilon, margin)
            if document.largest_change(found.attention) <= epsilon:
                break
        row = _checked("adversary", document, found.attention, epsilon)
        yield row | {"adversary_bound": max(found.bound, row["adversary_jsd"]), "epsilon": epsilon}


def _search(encoded: Encoded, *, epsilon: float, search_steps: int, seed: int) -> Iterator[Row]:
    documents = encoded.documents
    with denormals_flushed():
        found = search_adversaries(
            [document.attention for document in documents],
            [document.token_logits for document in documents],
            [document.generator(seed) for document in documents],
            epsilon=epsilon - _margin(epsilon),
            steps=search_steps,
            device=encoded.model.device,
        )
    for document, attention in zip(documents, found, strict=True):
        yield _checked("search", document, attention, epsilon)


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
        f"{name}_predictions": expit(attention @ document.token_logits),
        f"{name}_positions": positions.astype(np.int32),
        f"{name}_weights": attention[positions].astype(np.float32),
    }


def _profile(values: np.ndarray) -> np.ndarray:
    """`values` as shares of their largest, which float16 holds to three digits however long the document is."""
    return (values / (values.max() or 1)).astype(np.float16)


@dataclass(frozen=True)
class Analysis:
    run: Callable[..., Iterator[Row]]
    settings: tuple[str, ...] = ()
    """The keys under `audit` in a space that `run` takes. They alone enter its id."""
    revision: int = 1
    """Raise this when a change alters the analysis's results."""
    needs_regression: bool = False
    prefers_gpu: bool = False


ANALYSES = {
    "attention": Analysis(_attention),
    "gradient": Analysis(_gradient, ("seed",), prefers_gpu=True),
    "permutation": Analysis(_permutation, ("permutations", "seed")),
    "logodds": Analysis(_logodds, needs_regression=True),
    "adversary": Analysis(_adversary, ("epsilon",)),
    "search": Analysis(_search, ("epsilon", "search_steps", "seed"), prefers_gpu=True),
}


def audit_documents(
    model: Classifier,
    corpus: Corpus,
    positions: np.ndarray,
    requests: Mapping[str, Mapping[str, Any]],
    *,
    token_cap: int,
    word_scores: np.ndarray | None = None,
) -> dict[str, list[Row]]:
    """Run each analysis in `requests`, with its settings, on the test documents at `positions`, in that order."""
    rows = corpus.rows("test")[positions]

    def audit(cap: int) -> dict[str, list[Row]]:
        results: dict[str, dict[int, Row]] = {name: {} for name in requests}
        for group in under_cap(corpus.lengths[rows], cap):
            encoded = encode(model, corpus.batch(rows[group], model.device), positions[group].tolist(), word_scores)
            for name, settings in requests.items():
                results[name].update(zip(group.tolist(), ANALYSES[name].run(encoded, **settings), strict=True))
        return {name: [found[place] for place in range(len(rows))] for name, found in results.items()}

    return TokenCap(token_cap).run(audit)
