"""Explanations from elsewhere, scored by erasure beside attention on the same documents."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from raysweep.audit.encoded import Document, Encoded
from raysweep.audit.erasure import erase_by_each
from raysweep.audit.gradients import kendall


def explanation_rows(encoded: Encoded, *, seed: int) -> Iterator[dict[str, Any]]:
    """A document's `explained` has an entry for each label and explanation that scores it, both by number."""
    for document in encoded.documents:
        explained = []
        for label in np.unique(document.explanations[:, 0]).astype(int).tolist():
            scores = _token_scores(document, label)
            rankings = {"attention": document.attention} | scores
            found = erase_by_each(encoded.model, document, label, rankings, seed, encoded.token_cap)
            beside = {f"{name}_{key}": value for name in ("attention", "random") for key, value in found[name].items()}
            for name, values in scores.items():
                tau = kendall(document.attention, values)[0]
                explained.append({"label": label, "explanation": int(name), "tau": tau} | found[name] | beside)
        yield {"explained": explained}


def _token_scores(document: Document, label: int) -> dict[str, np.ndarray]:
    """A token takes the sum of the spans that touch it. As with gradients, its size counts and its sign does not."""
    scores: dict[str, np.ndarray] = {}
    for _, start, stop, explanation, score in document.explanations[document.explanations[:, 0] == label]:
        scores.setdefault(str(int(explanation)), np.zeros(len(document.text)))[int(start) : int(stop)] += score
    return {name: np.abs(values) for name, values in scores.items()}
