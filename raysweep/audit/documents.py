"""A batch of test documents, read once for all the analyses to share, and which get the costly audits."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Literal

import numpy as np

from raysweep.arrays.corpus import Corpus
from raysweep.audit.calibration import Calibration
from raysweep.models.capabilities import Gradients, Model, Reading

_DONORS = 2  # a stream of random numbers apart from those that break ties


_SPAN = np.dtype(
    [
        *((name, int) for name in ("document", "label", "start", "stop", "explanation")),
        ("score", float),
        ("signed", bool),
    ]
)


def as_spans(rows: Any = ()) -> np.ndarray:
    """Records of some units each, from rows of the first fields of `_SPAN`. Evidence ends at `stop`."""
    spans = np.zeros(len(rows), _SPAN)
    for name, values in zip(_SPAN.names or (), np.transpose(rows), strict=False):
        spans[name] = values
    spans["signed"] = np.isin(spans["explanation"], spans["explanation"][spans["score"] < 0])
    return spans


@dataclass(frozen=True, kw_only=True)
class Document(Reading):
    position: int
    """Its place among the held-out documents, which seeds its randomness: results depend on neither shard nor batch."""
    weights: np.ndarray
    """(labels,): its weight in each label's sample, or 0."""
    evidence: np.ndarray
    explanations: np.ndarray
    supplied: np.ndarray
    stopped: Mapping[int, Collection[str]]
    """Its part of these four `Extras`."""
    calibration: Calibration | None
    donor: np.ndarray | None
    """As many units of another patient's, if there is one."""

    def generator(self, seed: int, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([seed, self.position, *purpose])


@dataclass(frozen=True, kw_only=True)
class Extras:
    """What some analyses need besides the model and the documents."""

    word_scores: np.ndarray | None = None
    """The regression's score for each token id; (labels, token ids) for attention per label."""
    sample: np.ndarray | None = None
    """(test documents, labels) weights. Without them, every document is in every label's sample."""
    evidence: np.ndarray = field(default_factory=as_spans)
    explanations: np.ndarray = field(default_factory=as_spans)
    """The supplied ones, where they are to be measured beside attention."""
    supplied: np.ndarray = field(default_factory=as_spans)
    """The same, where they are entered beside every method."""
    stopped: Mapping[int, Collection[str]] = field(default_factory=dict)
    """For a label, the methods that have failed already."""
    calibration: Calibration | None = None
    """Without it, only the model's own probabilities are audited."""
    donors: Mapping[int, np.ndarray] = field(default_factory=dict)
    """For a test document, the units of another patient's."""

    def for_label(self, label: int) -> "Extras":
        def its(spans: np.ndarray) -> np.ndarray:
            spans = spans[spans["label"] == label]
            spans["label"] = 0
            return spans

        return Extras(
            word_scores=None if self.word_scores is None else self.word_scores[label],
            sample=None if self.sample is None else self.sample[:, [label]],
            evidence=its(self.evidence),
            explanations=its(self.explanations),
            supplied=its(self.supplied),
            calibration=self.calibration and self.calibration[:, [label]],
            stopped={0: self.stopped.get(label, ())},
            donors=self.donors,
        )

    def document(self, reading: Reading, position: int) -> Document:
        def its(spans: np.ndarray) -> np.ndarray:
            return spans[spans["document"] == position]

        return Document(
            **vars(reading),
            position=position,
            weights=np.ones(len(reading.logits)) if self.sample is None else self.sample[position],
            evidence=its(self.evidence),
            explanations=its(self.explanations),
            supplied=its(self.supplied),
            stopped=self.stopped,
            calibration=self.calibration and self.calibration[position],
            donor=np.resize(self.donors[position], len(reading.units)) if position in self.donors else None,
        )


@dataclass(frozen=True)
class Encoded:
    """Under one attention: all of a model's labels, or one that has its own."""

    model: Model
    documents: list[Document]
    word_scores: np.ndarray | Any
    token_cap: int
    gradients: Gradients | None
    """The reading itself, if it was kept differentiable."""

    def sampled(self) -> "Encoded":
        return replace(self, documents=[one for one in self.documents if one.weights.any()], gradients=None)

    def change(self, logits: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Δŷ for each label: the absolute change in probability."""
        return np.abs(self.model.link(logits) - self.model.link(other))

    def calibrated(self, calibration: Calibration, logits: np.ndarray) -> np.ndarray:
        return calibration(self.model.link.log_odds(logits))


def encoded_batches(
    model: Model,
    corpus: Corpus,
    rows: np.ndarray,
    positions: np.ndarray,
    token_cap: int,
    extras: Extras,
    labels: Collection[int] | None = None,
    *,
    keep_graph: bool = False,
) -> Iterator[tuple[np.ndarray, int | None, Encoded]]:
    """Each batch's places in `rows`, and its reading. With attention per label, one for each of `labels` or of all."""
    for group in corpus.groups(rows, token_cap):
        passes = enumerate(model.read(corpus, rows[group], token_cap, keep_graph=keep_graph))
        for label, (seen, readings, graph) in islice(passes, max(labels) + 1 if labels else None):
            if model.per_label and labels and label not in labels:
                continue
            beside = extras.for_label(label) if model.per_label else extras
            documents = [*map(beside.document, readings, positions[group].tolist())]
            yield (
                group,
                label if model.per_label else None,
                Encoded(seen, documents, beside.word_scores, token_cap, graph),
            )


def commonest_labels(labels: np.ndarray, count: int | Literal["all"]) -> np.ndarray:
    return np.argsort(-labels.sum(axis=0, dtype=int), kind="stable")[: None if count == "all" else count]


def sampled_labels(labels: np.ndarray, training: np.ndarray, count: int | Literal["all"]) -> np.ndarray:
    """The commonest in the `training` rows, or the first of a task that has none."""
    return commonest_labels(labels[training], count)


def sample_weights(
    positive: np.ndarray, labels: np.ndarray, size: int, seed: int, among: np.ndarray | None = None
) -> np.ndarray:
    """(documents, all labels): how many documents of its predicted class a sampled one stands for, else 0.

    Each of `labels` gets `size` documents, half from each predicted class as far as the smaller one goes. All models
    draw in the same order, so their samples overlap as much as their predictions allow. `positive` and `among`, which
    limits the draw, are masks of the result's shape.
    """
    everyone, weights = np.random.default_rng(seed).permutation(len(positive)), np.zeros(positive.shape)
    for label in labels:
        order = everyone if among is None else everyone[among[everyone, label]]
        drawn = half_each(order, positive[:, label], size)
        for members in (drawn[positive[drawn, label]], drawn[~positive[drawn, label]]):
            weights[members, label] = np.isin(positive[order, label], positive[members, label]).sum() / max(
                len(members), 1
            )
    return weights


def half_each(order: np.ndarray, positive: np.ndarray, size: int) -> np.ndarray:
    """The first `size` documents of `order`, half from each predicted class as far as the smaller one goes."""
    smaller, larger = sorted((order[positive[order]], order[~positive[order]]), key=len)
    return np.append(taken := smaller[: size // 2], larger[: size - len(taken)])


def plain_sample(among: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Up to `size` of each label's documents in the (documents, labels) mask, whatever is predicted for them."""
    order, drawn = np.argsort(np.random.default_rng(seed).permutation(len(among))), np.zeros_like(among)
    drawn[order] = among[order] & (among[order].cumsum(axis=0) <= size)
    return drawn


def draw_donor(patients: np.ndarray, position: int, seed: int) -> int | None:
    """A test document of some other patient's. `patients` are the test set's, and none of them is in validation."""
    others = np.flatnonzero(patients != patients[position]) if position < len(patients) else np.arange(len(patients))
    return int(np.random.default_rng([seed, position, _DONORS]).choice(others)) if len(others) else None
