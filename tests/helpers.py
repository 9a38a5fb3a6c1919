"""Small models and corpora. Nothing here needs Ray or spaCy."""

import numpy as np
import torch

from raysweep.fitting import seeded
from raysweep.notes.architecture import Architecture
from raysweep.notes.attention import ATTENTION
from raysweep.notes.classifier import Classifier
from raysweep.notes.corpus import Corpus

WORDS = 31
KEYWORD = 5
WITH_ATTENTION = [name for name in ATTENTION if name != "none"]


def word_scores(seed=0):
    scores = np.abs(np.random.default_rng(seed).normal(size=WORDS))
    scores[:4] = -np.inf
    return scores


def small_model(encoder, attention, labels=3, seed=0, dtype=torch.float64, sharpen=3.0):
    """A different size on each axis, so that a transposition cannot pass."""
    sizes = {"embedding_size": 7, "hidden_size": 20, "attention_size": 11}
    with seeded(seed):
        model = Classifier(
            Architecture(encoder=encoder, attention=attention, vocabulary_size=WORDS, labels=labels, **sizes)
        )
    model.start_from(word_scores=word_scores())
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if name.startswith(("head", "attention")):
                parameter *= sharpen
    return model.to(dtype)


def documents(lengths, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.integers(1, WORDS, length) for length in lengths]


def corpus_of(texts, labels, splits):
    bounds = np.cumsum([0, *map(len, texts)])
    return Corpus(np.concatenate(texts), bounds, np.array(labels), np.array(splits), np.arange(WORDS) >= 4)


def keyword_corpus(size=1000, seed=0):
    """The label is whether a document has KEYWORD."""
    rng = np.random.default_rng(seed)
    labels = rng.random(size) < 0.3
    texts = [rng.integers(KEYWORD + 1, WORDS, rng.integers(5, 25)) for _ in labels]
    for text in (text for text, label in zip(texts, labels, strict=True) if label):
        text[rng.integers(len(text))] = KEYWORD
    return corpus_of(texts, labels[:, None].astype(np.int8), np.array([0, 0, 0, 1, 2])[np.arange(size) % 5])


def held_out(texts, labels=1):
    return corpus_of(texts, np.zeros((len(texts), labels)), [2] * len(texts))
