"""Training a classifier."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from raysweep._util.arrays import predictive_scores
from raysweep.arrays.corpus import Corpus, shuffled_batches, under_cap
from raysweep.errors import Diverged
from raysweep.models.batch import Batch
from raysweep.models.devices import TokenCap, upload
from raysweep.models.fitting import Fit
from raysweep.models.pooled.classifier import Classifier


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    epochs: int = 8
    batch_size: int = 32
    learning_rate: float = 1e-3
    weight_decay: float = 1e-5
    transformer_learning_rate: float = 2e-5


class ClassifierFit(Fit):
    """`token_cap` bounds memory alone: a larger batch is split, and its gradients are summed before the step."""

    def __init__(
        self, model: Classifier, corpus: Corpus, settings: TrainingSettings, *, seed: int, token_cap: int
    ) -> None:
        parts = [part for part in (model.encoder, model.head, model.attention) if model.pretrained and part]
        super().__init__(model, learning_rate=settings.learning_rate, weight_decay=settings.weight_decay, parts=parts)
        if model.pretrained:
            # Under Adam, any decay would soon erase the pieces that these notes seldom use.
            self.optimiser.param_groups[0].update(lr=settings.transformer_learning_rate, weight_decay=0)
        self.model, self.corpus, self.settings = model, corpus, settings
        self.seed, self.token_cap = seed, TokenCap(token_cap)
        training = self.truth(corpus.rows("train"))
        self.positive_weight = (1 - training).sum(0) / training.sum(0)
        self.class_weight = training.mean() / training.mean(0)

    def truth(self, rows: np.ndarray) -> Tensor:
        return upload(self.corpus.labels[rows], self.model.device, self.model.dtype)

    def weights(self) -> dict[str, Tensor]:
        return self.model.trained_weights()

    def merit(self, scores: dict[str, float]) -> float:
        return scores["validation_roc_auc"]

    def train_and_validate(self, epoch: int) -> dict[str, float]:
        training = self.corpus.rows("train")
        rng = np.random.default_rng([self.seed, epoch])
        total = torch.zeros((), device=self.model.device)
        for rows in (training[stretch] for stretch in self.corpus.stretches(training, rng)):
            for batch in shuffled_batches(self.corpus.lengths[rows], self.settings.batch_size, rng):
                total.add_(self.accumulate_gradients(rows[batch]), alpha=len(batch))
                self.step()
        scores = self.scores(self.corpus.rows("validation"))
        return {"train_loss": total.item() / len(training)} | {f"validation_{name}": scores[name] for name in scores}

    def predictions(self, rows: np.ndarray) -> np.ndarray:
        return self.token_cap.run(partial(self.model.predict, self.corpus, rows))

    def scores(self, rows: np.ndarray) -> dict[str, float]:
        return self.predictive_scores(rows, self.predictions(rows))

    def predictive_scores(self, rows: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
        if not np.isfinite(predictions).all():
            raise Diverged("the model's outputs were not finite numbers; try a lower learning_rate")
        return predictive_scores(self.corpus.labels[rows], predictions)

    def mean_loss(self, rows: np.ndarray) -> Tensor:
        logits = self.model(Batch.from_corpus(self.corpus, rows, self.model.device))
        if self.model.architecture.exclusive:
            return nn.functional.cross_entropy(logits, self.truth(rows), self.class_weight)
        return nn.functional.binary_cross_entropy_with_logits(logits, self.truth(rows), pos_weight=self.positive_weight)

    def accumulate_gradients(self, rows: np.ndarray) -> Tensor:
        """Set the gradients to those of the batch's mean loss, and return that loss."""
        return self.token_cap.run(partial(self._accumulate, rows))

    def _accumulate(self, rows: np.ndarray, token_cap: int) -> Tensor:
        self.optimiser.zero_grad()
        total = torch.zeros((), device=self.model.device)
        for group in under_cap(self.corpus.lengths[rows], token_cap):
            loss = self.mean_loss(rows[group]) * (len(group) / len(rows))
            loss.backward()
            total += loss.detach()
        return total
