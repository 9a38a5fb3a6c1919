"""The methods' scores for any of a corpus's documents. Audits, tests by retraining and `predict` all get them here."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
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
class Explanation:
    """One method's, for one document and label."""

    scores: np.ndarray
    signed: bool
    passes: float | None = None
    seconds: float | None = None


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


def explanations_of(sample: Sample, unwanted: Sequence[Collection[str]] = ()) -> list[dict[str, Explanation]]:
    """For each pair: every method's but those that are `unwanted` for it, and any supplied ones, by number."""
    explained: list[dict[str, Explanation]] = [{} for _ in sample.pairs]
    for name, method in METHODS.items():
        numbers = [number for number in range(len(explained)) if not unwanted or name not in unwanted[number]]
        some = replace(sample, pairs=[sample.pairs[number] for number in numbers])
        for _, scores, seconds in method_scores(some, [name] if numbers else []):
            for number, its in zip(numbers, scores, strict=True):
                passes = method.passes(sample.settings, len(its))
                explained[number][name] = Explanation(its, method.signed, passes, seconds)
    for (document, label), explanations in zip(sample.pairs, explained, strict=True):
        explanations |= supplied(document.supplied, label, len(document.units))
    return explained


def supplied(spans: np.ndarray, label: int, units: int) -> dict[str, Explanation]:
    """By the explanation's number. A unit takes the sum of the spans that touch it."""
    explanations: dict[str, Explanation] = {}
    for span in spans[spans["label"] == label]:
        if (name := str(span["explanation"])) not in explanations:
            explanations[name] = Explanation(np.zeros(units), bool(span["signed"]))
        explanations[name].scores[span["start"] : span["stop"]] += span["score"]
    return explanations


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
