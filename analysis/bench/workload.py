"""The documents and weights that both sides are given."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from raysweep.arrays.corpus import SPLITS, UNKNOWN, Corpus
from raysweep.models.batch import Batch
from raysweep.models.fitting import seeded
from raysweep.models.pooled import Architecture
from raysweep.models.pooled.classifier import Classifier

TOKEN_CAP = 32_768
_SPREAD = 2.0  # the SD of attention scores and token logits, about as in a trained model


@dataclass(frozen=True)
class Workload:
    stream: np.ndarray
    """Word ids, from which documents are cut."""
    device: torch.device
    tokens: int = 3900
    """A long document's mean length."""

    @classmethod
    def of(cls, notes: Path | None, device: torch.device) -> "Workload":
        """From the `text` column of a CSV file or, without one, from Zipf's law over 20,000 words."""
        if notes is None:
            shares = 1 / (np.arange(20_000) + 2.7)
            return cls(np.random.default_rng(0).choice(len(shares), 2_000_000, p=shares / shares.sum()) + 2, device)
        texts = [re.findall(r"\w+|\S", re.sub(r"\w*\d\w*", "qqq", text.lower())) for text in pd.read_csv(notes)["text"]]
        counts = Counter(word for text in texts for word in dict.fromkeys(text))
        ids = {word: number for number, word in enumerate((word for word in counts if counts[word] >= 10), start=2)}
        return cls(np.array([ids.get(word, UNKNOWN) for text in texts for word in text]), device)

    @property
    def words(self) -> int:
        return int(self.stream.max()) + 1

    def corpus(self, documents: int, split: str, tokens: int | None = None, labels: int = 1) -> Corpus:
        """Stretches of the stream, within a tenth of `tokens` long."""
        rng = np.random.default_rng(0)
        lengths = (rng.uniform(0.9, 1.1, documents) * (tokens or self.tokens)).astype(int)
        starts = rng.integers(len(self.stream) - lengths)
        ids = np.concatenate([self.stream[start:][:length] for start, length in zip(starts, lengths, strict=True)])
        outcomes = (np.arange(documents)[:, None] + np.arange(labels)) % 2
        splits = np.full(documents, SPLITS.index(split))
        return Corpus(ids, np.cumsum([0, *lengths]), outcomes, splits, np.arange(self.words) > UNKNOWN)

    @torch.no_grad()
    def model(self, encoder: str, attention: str = "additive", labels: int = 1) -> Classifier:
        """Random weights at the default sizes, scaled so that attention and outputs are not nearly level."""
        with seeded(0):
            architecture = Architecture(encoder=encoder, attention=attention, vocabulary_size=self.words, labels=labels)
            model = Classifier(architecture).to(self.device)
        batch = Batch.of([self.stream[:500]], self.device)
        states = model.encode(batch)
        if attention == "additive":
            model.get_parameter("attention.query.weight").mul_(_SPREAD / model.attention_scores(states, batch).std())
        model.head.weight.mul_(_SPREAD / states.map(model.head).dense()[0].std(dim=0).mean())
        model.head.bias.sub_(model(batch)[0])
        return model
