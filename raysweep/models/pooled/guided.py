"""Wiegreffe and Pinter's trained tests (2019): models that learn under another model's attention, or against it."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import rel_entr
from torch import Tensor

from raysweep._util.arrays import as_float64
from raysweep.arrays.corpus import Corpus
from raysweep.models.batch import Batch
from raysweep.models.pooled import Architecture
from raysweep.models.pooled.attention import Attention
from raysweep.models.pooled.classifier import Classifier
from raysweep.models.pooled.encoders.base import Embedded, States
from raysweep.models.pooled.encoders.projection import Projection
from raysweep.models.pooled.training import ClassifierFit, TrainingSettings


@dataclass(frozen=True)
class GuidedCorpus(Corpus):
    """A corpus with a guide's attention and probabilities for every document, worked out once."""

    log_attention: np.ndarray  # (all tokens, attentions): one, or one for each label
    outputs: np.ndarray  # (documents, labels)
    source: Corpus | None = None
    """Its batches bring what this one's do, such as a frozen transformer's states."""

    @classmethod
    @torch.no_grad()
    def of(cls, corpus: Corpus, guide: Classifier, token_cap: int) -> "GuidedCorpus":
        log_attention = np.empty((len(corpus.ids), guide.labels if guide.per_label else 1), np.float32)
        outputs = np.empty(corpus.labels.shape, np.float32)
        for rows in corpus.groups(np.arange(len(outputs)), token_cap):
            batch = Batch.from_corpus(corpus, rows, guide.device)
            logs, probabilities = _log_attention_and_outputs(guide, batch)
            log_attention[_token_places(corpus, rows)] = logs[batch.mask].cpu().numpy()
            outputs[rows] = probabilities.cpu().numpy()
        return cls(**corpus.arrays(), log_attention=log_attention, outputs=outputs, source=corpus)

    def beside(self, rows: np.ndarray) -> dict[str, list[np.ndarray]]:
        logs = [self.log_attention[self.bounds[row] : self.bounds[row + 1]] for row in rows]
        return (self.source.beside(rows) if self.source else {}) | {
            "log_attention": logs,
            "outputs": list(self.outputs[rows]),
        }

    def stretches(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> list[np.ndarray]:
        return self.source.stretches(rows, rng) if self.source else super().stretches(rows, rng)


def _token_places(corpus: Corpus, rows: np.ndarray) -> np.ndarray:
    return np.concatenate([np.arange(corpus.bounds[row], corpus.bounds[row + 1]) for row in rows])


def _log_attention_and_outputs(model: Classifier, batch: Batch) -> tuple[Tensor, Tensor]:
    """(documents, tokens, attentions), with zeros at padding; and (documents, labels)."""
    states = model.encode(batch)
    logs = model.attention_scores(states, batch).log_softmax(dim=-1)
    by_token = logs.transpose(1, 2) if model.per_label else logs[..., None]
    return by_token.masked_fill(~batch.mask[..., None], 0), model.link(model.logits_under(logs.exp(), states))


class _TanhProjection(Projection):
    def forward(self, embedded: Embedded) -> States:
        return States(self.linear(embedded.vectors).tanh(), embedded.index)


class _Imposed(Attention):
    reads_states = False

    def __init__(self, sizes: Architecture, *, per_label: bool) -> None:
        super().__init__(sizes)
        self._per_label = per_label

    def scores(self, states: States, batch: Batch) -> Tensor:
        logs = batch.beside["log_attention"].to(states.rows.dtype)
        return logs.transpose(1, 2) if self._per_label else logs[..., 0]


def diagnostic_mlp(architecture: Architecture, *, imposed: bool) -> Classifier:
    """tanh(W e + b) for each word alone, pooled by a guided corpus's attention if `imposed`, else by its own."""
    model = Classifier(architecture)
    model.encoder = _TanhProjection(architecture.embedding_size, architecture.hidden_size)
    if imposed:
        model.attention = _Imposed(architecture, per_label=model.per_label)
    return model


class AdversaryFit(ClassifierFit):
    """Minimises Δŷ − λ · KL(own attention ‖ the guide's), each a mean over labels. It never learns from the labels."""

    corpus: GuidedCorpus

    def __init__(
        self,
        model: Classifier,
        corpus: GuidedCorpus,
        settings: TrainingSettings,
        *,
        strength: float,
        seed: int,
        token_cap: int,
    ) -> None:
        super().__init__(model, corpus, settings, seed=seed, token_cap=token_cap)
        self.strength = strength

    def merit(self, scores: dict[str, float]) -> float:
        return self.strength * scores["validation_kl"] - scores["validation_delta"]

    def mean_loss(self, rows: np.ndarray) -> Tensor:
        _, _, delta, kl = self._compare(Batch.from_corpus(self.corpus, rows, self.model.device))
        return (delta - self.strength * kl).mean()

    def scores(self, rows: np.ndarray) -> dict[str, float]:
        predictions, distances = self.distances(rows)
        means = {name: float(values.mean()) for name, values in distances.items()}
        return means | self.predictive_scores(rows, predictions)

    def distances(self, rows: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The predictions, and each document's `delta`, `kl` and `jsd` from the guide."""

        @torch.no_grad()
        def measure(token_cap: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
            predictions = np.empty(self.corpus.labels[rows].shape)
            delta, kl, jsd = np.empty((3, len(rows)))
            for group in self.corpus.groups(rows, token_cap):
                batch = Batch.from_corpus(self.corpus, rows[group], self.model.device)
                moved, predictions[group], delta[group], kl[group] = map(as_float64, self._compare(batch))
                guide = as_float64(batch.beside["log_attention"].exp() * batch.mask[..., None])
                middle = (moved + guide) / 2
                jsd[group] = (rel_entr(moved, middle) + rel_entr(guide, middle)).sum(axis=1).mean(axis=1) / 2
            return predictions, {"delta": delta, "kl": kl, "jsd": jsd}

        return self.token_cap.run(measure)

    def _compare(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The attention, the outputs, and each document's Δŷ and KL."""
        logs, outputs = _log_attention_and_outputs(self.model, batch)
        attention = logs.exp() * batch.mask[..., None]
        kl = (attention * (logs - batch.beside["log_attention"])).sum(dim=1).mean(dim=1)
        return attention, outputs, (outputs - batch.beside["outputs"]).abs().mean(dim=1), kl
