"""The methods' scores for any of a corpus's documents. Audits, tests by retraining and `predict` all get them here."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raysweep.arrays.corpus import Corpus
from raysweep.audit.calibration import Lines
from raysweep.audit.documents import Document, Extras, encoded_batches
from raysweep.audit.methods import METHODS
from raysweep.audit.methods.base import Sample
from raysweep.models.capabilities import Model


@dataclass(frozen=True)
class Target:
    label: int
    lines: Lines
    """That label's."""
    methods: Sequence[str]
    always_for: bool = False
    """A method that explains a class takes the predicted one, unless it is always to speak for the label."""


@dataclass(frozen=True)
class Explained:
    row: int
    label: int
    positive: bool
    scores: dict[str, np.ndarray]
    """By method. Where one has signs, over 0 speaks for the label."""

    def support(self, method: str) -> np.ndarray:
        """For the predicted class."""
        scores = self.scores[method]
        return (scores if self.positive else -scores) if METHODS[method].signed else np.abs(scores)


def method_scores(sample: Sample, methods: Iterable[str]) -> Iterator[tuple[str, list[np.ndarray], float]]:
    """For each method that the model and the settings allow: its name, each pair's scores, and its seconds a pair."""
    for name in methods:
        started = time.perf_counter()
        if METHODS[name].needs in sample.model.capabilities and (scores := METHODS[name].scores(sample)):
            yield name, scores, (time.perf_counter() - started) / len(scores)


def explain(
    model: Model,
    corpus: Corpus,
    rows: np.ndarray,
    targets: Sequence[Target],
    settings: Mapping[str, Any],
    token_cap: int,
    first: int = 0,
) -> Iterator[Explained]:
    """In any order. `first` is added to each row to seed its randomness, for a table that comes in parts."""
    labels = {target.label for target in targets}
    for group, own_label, encoded in encoded_batches(model, corpus, rows, first + rows, token_cap, Extras(), labels):
        for target in (target for target in targets if own_label in (None, target.label)):
            label = target.label if own_label is None else 0
            pairs = [(_calibrated(encoded.model, document, target), label) for document in encoded.documents]
            sample = Sample(encoded.model, pairs, settings, token_cap)
            scored = {name: scores for name, scores, _ in method_scores(sample, target.methods)}
            for n, (row, positive) in enumerate(zip(rows[group].tolist(), sample.positive, strict=True)):
                yield Explained(row, target.label, positive, {name: scores[n] for name, scores in scored.items()})


def _calibrated(model: Model, document: Document, target: Target) -> Document:
    calibration = target.lines.calibration(model.link.log_odds(document.logits))
    return replace(document, calibration=replace(calibration, positive=calibration.positive | target.always_for))
