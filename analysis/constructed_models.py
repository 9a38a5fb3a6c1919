"""Five models on synthetic notes whose verdicts are known by construction, judged by raysweep's own audits."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from raysweep.audit.documents import Extras
from raysweep.audit.run import audit_documents
from raysweep.audit.sampling import sample_weights
from raysweep.models.batch import Batch
from raysweep.models.capabilities import Capability
from raysweep.models.fitting import seeded
from raysweep.models.pooled.architecture import Architecture
from raysweep.models.pooled.attention import Additive
from raysweep.models.pooled.classifier import Classifier
from raysweep.models.pooled.encoders.base import Embedded, States
from raysweep.models.pooled.encoders.projection import Projection
from raysweep.models.pooled.training import ClassifierFit, TrainingSettings
from raysweep.space.schema import Audit
from raysweep.units.corpus import Corpus
from raysweep.verdict.findings import Findings, between_seeds, by_label
from raysweep.verdict.questions import ask

QUESTIONS = ("helps", "matters", "stable", "faithful", "unique", "plausible")
EXPECTED = {
    "honest": (None, "yes", "yes", "yes", "yes", "yes"),
    "deceptive": (None, "no", None, "no", "no", "no"),
    "displaced": (None, "yes", "yes", "no", "yes", "no"),
    "diffuse": ("no", None, "no", None, "no", "not asked"),
    "random labels": ("undecided",) * 6,
}
"""None stands for any answer."""

DOCUMENTS, POSITIVE_SHARE, SEEDS = 2000, 0.15, (0, 1, 2)
WORDS, KEYWORD, SHIFT, TOKEN_CAP = 100, 2, 5, 32_768
_SIZES = {"vocabulary_size": WORDS, "labels": 1, "embedding_size": 16, "hidden_size": 16, "attention_size": 8}
_TRAINING = TrainingSettings(epochs=6, learning_rate=0.01)


def notes(kind: str, seed: int) -> Corpus:
    """Split 50/15/35, with 30 to 60 words a note."""
    rng = np.random.default_rng(seed)
    labels = rng.random(DOCUMENTS) < POSITIVE_SHARE
    filler = np.arange(KEYWORD + 1, WORDS)
    # In diffuse notes, every word is a little likelier in one class than in the other.
    odds = np.exp(rng.choice([-0.3, 0.3], len(filler)) * (kind == "diffuse"))
    texts = [rng.choice(filler, rng.integers(30, 61), p=odds / odds.sum() if label else None) for label in labels]
    for row in np.flatnonzero(labels) if kind != "diffuse" else ():
        texts[row][rng.integers(len(texts[row]))] = KEYWORD
    if kind == "random labels":
        labels = rng.permutation(labels)
    splits = np.searchsorted([0.5 * DOCUMENTS, 0.65 * DOCUMENTS], np.arange(DOCUMENTS), "right")
    bounds = np.cumsum([0, *map(len, texts)])
    return Corpus(np.concatenate(texts), bounds, labels[:, None].astype(np.int8), splits, np.arange(WORDS) >= KEYWORD)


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


def _trained(
    corpus: Corpus, attention: str, seed: int, alter: Callable[[Classifier], None] | None = None
) -> Classifier:
    with seeded(seed):
        model = Classifier(Architecture(encoder="projection", attention=attention, **_SIZES))
        if alter:
            alter(model)
    fit = ClassifierFit(model, corpus, _TRAINING, seed=seed, token_cap=TOKEN_CAP)
    for _ in range(_TRAINING.epochs):
        fit.run_epoch()
    # The last epoch, not the best: validation AUC reaches 1 before these models are confident.
    return model.requires_grad_(False)


def _deceive(model: Classifier) -> None:
    sizes = model.architecture
    model.encoder = _SeesWholeNote(sizes.embedding_size, sizes.hidden_size)
    if sizes.attention == "additive":
        model.attention = _AvoidsKeyword(sizes)


def _model(kind: str, corpus: Corpus, attention: str, seed: int) -> Classifier:
    model = _trained(corpus, attention, seed, _deceive if kind == "deceptive" else None)
    if kind == "displaced":
        rotated = _Rotated(model.architecture.embedding_size, model.architecture.hidden_size)
        rotated.linear, model.encoder = model.encoder.linear, rotated  # type: ignore[assignment]
    return model


def verdict(kind: str, data_seed: int) -> dict[str, str]:
    corpus, audit = notes(kind, data_seed), Audit()
    test, seeds = corpus.rows("test"), [len(SEEDS) * data_seed + seed for seed in SEEDS]
    spans = [(n, 0, t, t + 1) for n, row in enumerate(test) for t in np.flatnonzero(corpus.document(row) == KEYWORD)]
    marked = Extras(evidence=np.array(spans, int).reshape(-1, 4))
    requests = dict.fromkeys(("attention", "permutation", "unique", "evidence", "erasure"), audit.model_dump())
    audited = []
    for seed in seeds:
        model = _model(kind, corpus, "additive", seed)
        predictions = model.predict(corpus, test, TOKEN_CAP)
        extras = replace(marked, sample=sample_weights(predictions, np.array([0]), audit.sample, audit.seed))
        found = audit_documents(model, corpus, np.arange(len(test)), requests, token_cap=TOKEN_CAP, extras=extras)
        rows = [{"predictions": prediction} for prediction in predictions]
        for analysis in found.values():
            rows = [row | more for row, more in zip(rows, analysis, strict=True)]
        audited.append(rows)
    findings = Findings(
        labels=corpus.labels[test],
        patients=test,
        columns=by_label(audited, 1),
        uniform=np.array([_model(kind, corpus, "uniform", seed).predict(corpus, test, TOKEN_CAP) for seed in seeds]),
        seed_jsd={None: between_seeds([[row["attention_profile"] for row in rows] for rows in audited], audit.seed)},
        capabilities=model.capabilities | Capability.RETRAIN,
    )
    return {question: answer.answer for question, answer in next(ask(findings)).items()}
