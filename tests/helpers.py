"""Small models and corpora. Nothing here needs Ray or spaCy."""

import numpy as np
import pytest
import torch

from raysweep.arrays.corpus import Corpus
from raysweep.audit.calibration import Calibration
from raysweep.models.fitting import seeded
from raysweep.models.pooled import ATTENTION, Architecture
from raysweep.models.pooled.classifier import Classifier
from raysweep.models.pooled.encoders import ENCODERS
from raysweep.models.pretrained.encoder import Transformer

WORDS = 31
KEYWORD, MASK = 5, 4
EVERY_ENCODER = [*ENCODERS, "transformer"]
WITH_ATTENTION = [name for name in ATTENTION if name != "none"]


def some(items):
    """The items as a list. There must be one, as a check of each item would pass on none."""
    items = list(items)
    assert items, "there is nothing to check"
    return items


def word_scores(seed=0):
    scores = np.abs(np.random.default_rng(seed).normal(size=WORDS))
    scores[:4] = -np.inf
    return scores


def small_network(pieces=WORDS):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 20, "intermediate_size": 13, "num_attention_heads": 2, "max_position_embeddings": 16}
    config = transformers.BertConfig(vocab_size=pieces, num_hidden_layers=1, initializer_range=0.3, **sizes)
    return transformers.BertModel(config)


def small_model(encoder, attention, labels=3, seed=0, dtype=torch.float64, sharpen=3.0):
    """A different size on each axis, so that a transposition cannot pass."""
    sizes = {"embedding_size": 7, "hidden_size": 20, "attention_size": 11}
    with seeded(seed):
        pretrained = None
        if encoder in ("transformer", "frozen"):
            pretrained = Transformer(
                small_network(), opening=[2], closing=[3], window=9, frozen=encoder == "frozen", mask_id=MASK
            )
        shape = Architecture(encoder=encoder, attention=attention, vocabulary_size=WORDS, labels=labels, **sizes)
        model = Classifier(shape, pretrained)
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


def calibration_of(model, texts, slope=0.7, offset=0.2):
    log_odds = model.link.log_odds(model.logits_of(texts, 500))
    everywhere = np.ones(log_odds.shape)
    return Calibration(slope * everywhere, offset * everywhere, slope * log_odds + offset >= 0, everywhere == 0)


def merged(results):
    """One row from each analysis's."""
    return [{key: value for row in rows for key, value in row.items()} for rows in zip(*results.values(), strict=True)]


def assert_same_rows(found, wanted, columns=None, tolerance=1e-6):
    assert len(found) == len(wanted) > 0
    for one, other in zip(found, wanted, strict=True):
        for name in some(columns or other):
            if name in ("drops", "scores") and isinstance(other[name], list):
                assert [record["method"] for record in one[name]] == [record["method"] for record in other[name]]
                if other[name] and name == "drops":
                    assert_same_rows(one[name], other[name], ["label", "positive", "drop"], tolerance)
                continue
            expected = pytest.approx(np.array(other[name], float), rel=tolerance, abs=tolerance, nan_ok=True)
            assert np.array(one[name], float) == expected, name


SETTINGS = {
    "seed": 0,
    "sample": 200,
    "epsilon": 0.01,
    "permutations": 20,
    "search_steps": 10,
    "integration_steps": 4,
    "slow_leave_one_out": True,
}


def distinct_words(*sizes):
    """No word twice, so that rounding cannot reorder a ranking."""
    return [np.random.default_rng(size).permutation(np.arange(1, WORDS))[:size] for size in sizes]
