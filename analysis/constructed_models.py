"""Models on synthetic notes whose verdicts are known by construction."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from raysweep.arrays.corpus import Corpus
from raysweep.models.batch import Batch
from raysweep.models.fitting import seeded
from raysweep.models.pooled import Architecture
from raysweep.models.pooled.attention import Additive, LogOdds
from raysweep.models.pooled.classifier import Classifier
from raysweep.models.pooled.encoders.base import Embedded, States
from raysweep.models.pooled.encoders.projection import Projection
from raysweep.models.pooled.training import ClassifierFit, TrainingSettings

QUESTIONS = ("helps", "matters", "stable", "faithful", "unique", "plausible")
WORDS, KEYWORD, SHIFT, TOKEN_CAP = 100, 2, 5, 32_768
_SIZES = {"embedding_size": 16, "hidden_size": 16, "attention_size": 8}
_TRAINING = TrainingSettings(epochs=6, learning_rate=0.01)
_WRITTEN_WORDS, _FIRST_PLAIN = 200, 12


@dataclass(frozen=True)
class Construction:
    expected: tuple[str | None, ...]
    """For each of QUESTIONS. None stands for any answer."""
    notes: Callable[[int], Corpus]
    model: Callable[[Corpus, int, str, int], Classifier]
    """From the notes, their seed, an attention type and the model's own seed."""
    seeds: int = 3
    keywords: bool = True
    """Whether a keyword is marked as each label's evidence."""


def _corpus(texts: list[np.ndarray], labels: np.ndarray, words: int) -> Corpus:
    """Split 50/15/35."""
    splits = np.searchsorted(np.array([0.5, 0.65]) * len(texts), np.arange(len(texts)), "right")
    bounds = np.cumsum([0, *map(len, texts)])
    return Corpus(np.concatenate(texts), bounds, labels.astype(np.int8), splits, np.arange(words) >= KEYWORD)


def keyword_notes(seed: int, documents: int = 2000, rates: tuple[float, ...] = (0.15,)) -> Corpus:
    """30 to 60 words a note. Each label is whether its own keyword is there."""
    rng = np.random.default_rng(seed)
    labels = rng.random((documents, len(rates))) < rates
    texts = [rng.integers(KEYWORD + len(rates), WORDS, rng.integers(30, 61)) for _ in labels]
    for text, present in zip(texts, labels, strict=True):
        text[rng.choice(len(text), present.sum(), replace=False)] = KEYWORD + np.flatnonzero(present)
    return _corpus(texts, labels, WORDS)


def _diffuse_notes(seed: int) -> Corpus:
    """Every word is a little likelier in one class than in the other."""
    rng, filler = np.random.default_rng(seed), np.arange(KEYWORD + 1, WORDS)
    labels, odds = rng.random((2000, 1)) < 0.15, np.exp(rng.choice([-0.3, 0.3], len(filler)))
    texts = [rng.choice(filler, rng.integers(30, 61), p=odds / odds.sum() if label else None) for (label,) in labels]
    return _corpus(texts, labels, WORDS)


def _shuffled_notes(seed: int) -> Corpus:
    corpus = keyword_notes(seed)
    return replace(corpus, labels=np.random.default_rng([seed, 1]).permutation(corpus.labels))


class _SeesWholeNote(Projection):
    reach = None

    def forward(self, embedded: Embedded) -> States:
        states, mask = super().forward(embedded).dense(), embedded.mask[..., None]
        return States(states + (states * mask).sum(dim=1, keepdim=True) / mask.sum(dim=1, keepdim=True).sqrt())


class _Rotated(Projection):
    reach = None

    def forward(self, embedded: Embedded) -> States:
        states, mask = super().forward(embedded).dense(), embedded.mask
        source = (torch.arange(mask.shape[1]) - SHIFT) % mask.sum(dim=1, keepdim=True)
        return States(states.gather(1, source[..., None].expand_as(states)))


class _AvoidsKeyword(Additive):
    def scores(self, states: States, batch: Batch) -> Tensor:
        return super().scores(states, batch) - 50 * (batch.ids == KEYWORD)


class _SeeksKeyword(Additive):
    def scores(self, states: States, batch: Batch) -> Tensor:
        return super().scores(states, batch) + 10 * (batch.ids == KEYWORD)


def _attending(kind: type[Additive]) -> Callable[[Classifier], None]:
    return lambda model: setattr(model, "attention", kind(model.architecture))


def _trained(
    encoder: str = "projection",
    learned: str = "additive",
    before: Callable[[Classifier], None] | None = None,
    after: Callable[[Classifier], None] | None = None,
) -> Callable[[Corpus, int, str, int], Classifier]:
    def train(corpus: Corpus, _: int, attention: str, seed: int) -> Classifier:
        sizes: dict[str, Any] = _SIZES | {"vocabulary_size": WORDS, "labels": corpus.labels.shape[1]}
        with seeded(seed):
            model = Classifier(Architecture(encoder=encoder, attention=attention or learned, **sizes))
            if before:
                before(model)
        fit = ClassifierFit(model, corpus, _TRAINING, seed=seed, token_cap=TOKEN_CAP)
        for _ in range(_TRAINING.epochs):
            fit.run_epoch()
        if after:
            after(model)
        # The last epoch, not the best: validation AUC reaches 1 before these models are confident.
        return model.requires_grad_(False)

    return train


def _deceive(model: Classifier) -> None:
    sizes = model.architecture
    model.encoder = _SeesWholeNote(sizes.embedding_size, sizes.hidden_size)
    if sizes.attention == "additive":
        model.attention = _AvoidsKeyword(sizes)


def _displace(model: Classifier) -> None:
    rotated = _Rotated(model.architecture.embedding_size, model.architecture.hidden_size)
    rotated.linear, model.encoder = model.encoder.linear, rotated  # type: ignore[assignment]


def written_model(scores: np.ndarray, logits: np.ndarray) -> Classifier:
    """A projection in which each word has this attention score and this logit."""
    sizes: dict[str, Any] = {"vocabulary_size": len(scores), "labels": 1, "embedding_size": 1, "hidden_size": 2}
    model = Classifier(Architecture(encoder="projection", attention="logodds", **sizes)).requires_grad_(False)
    weights = {"embedding.weight": logits[:, None], "head.weight": [[1, -1]], "head.bias": [0]}
    weights |= {"encoder.linear.weight": [[1], [-1]], "encoder.linear.bias": [0, 0], "attention.word_scores": scores}
    model.load_state_dict({name: torch.tensor(values).float() for name, values in weights.items()})
    assert isinstance(model.attention, LogOdds)
    return model


def _written(
    design: Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray, np.ndarray]], expected: tuple[str | None, ...]
) -> Construction:
    """Nothing is trained. The output's logit is scaled to an SD of 1.5, and labels are drawn from the output."""

    def built(seed: int) -> tuple[Corpus, Classifier]:
        texts, scores, logits = design(rng := np.random.default_rng(seed))
        weights = np.exp(scores[texts])
        outputs = (weights * logits[texts]).sum(axis=1) / weights.sum(axis=1)
        labels = rng.random(len(texts)) < expit(outputs * (scale := 1.5 / outputs.std()))
        return _corpus(list(texts), labels[:, None], _WRITTEN_WORDS), written_model(scores, scale * logits)

    return Construction(expected, lambda seed: built(seed)[0], lambda _, seed, *__: built(seed)[1], 1, keywords=False)


def _template(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every tenth of 100 words is fixed, says nothing, and takes 94% of the attention."""
    texts, template = rng.integers(_FIRST_PLAIN, _WRITTEN_WORDS, (2000, 100)), np.arange(KEYWORD, _FIRST_PLAIN)
    scores, logits = 0.1 * rng.normal(size=_WRITTEN_WORDS), rng.normal(size=_WRITTEN_WORDS)
    logits -= logits[_FIRST_PLAIN:].mean()
    texts[:, ::10], scores[template], logits[template] = template, 5, 0
    return texts, scores, logits


def _against(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each note has 10 dissenting words, which get the most attention and are outweighed by the other 90."""
    signs = np.where(np.arange(_WRITTEN_WORDS) % 2, 1, -1)
    sides = rng.integers(2, size=(2000, 1))
    texts = 2 * rng.integers(_FIRST_PLAIN // 2, _WRITTEN_WORDS // 2, (2000, 100)) + sides
    texts[:, ::10] = 2 * rng.integers(KEYWORD // 2, _FIRST_PLAIN // 2, (2000, 10)) + 1 - sides
    dissenting = np.arange(_WRITTEN_WORDS) < _FIRST_PLAIN
    sizes = np.where(dissenting, 1.5, rng.exponential(size=_WRITTEN_WORDS))
    return texts, dissenting + 0.1 * rng.normal(size=_WRITTEN_WORDS), signs * sizes


_HONEST = (None, "yes", "yes", "yes", "yes", "yes")
CONSTRUCTIONS = {
    "honest": Construction(_HONEST, keyword_notes, _trained()),
    "deceptive": Construction((None, "no", None, "no", "no", "no"), keyword_notes, _trained(before=_deceive)),
    "displaced": Construction((None, "yes", "yes", "no", "yes", "no"), keyword_notes, _trained(after=_displace)),
    "diffuse": Construction(("no", None, "no", None, "no", None), _diffuse_notes, _trained(), keywords=False),
    "random labels": Construction(("undecided",) * 6, _shuffled_notes, _trained()),
    "template": _written(_template, (None, None, None, "no", "no", None)),
    "against": _written(_against, (None, None, None, "no", "no", None)),
    "rare": Construction(_HONEST, lambda seed: keyword_notes(seed, 8000, (0.02,)), _trained()),
    "several labels": Construction(
        _HONEST, lambda seed: keyword_notes(seed, rates=(0.3, 0.15, 0.1)), _trained(learned="labelwise")
    ),
    # A BiLSTM may carry the keyword to any position, so its answers are known only where its attention is steered.
    "honest BiLSTM": Construction(
        (None, None, None, "yes", None, "yes"), keyword_notes, _trained("bilstm", before=_attending(_SeeksKeyword))
    ),
    "deceptive BiLSTM": Construction(
        (None, None, None, "no", None, "no"), keyword_notes, _trained("bilstm", before=_attending(_AvoidsKeyword))
    ),
}
