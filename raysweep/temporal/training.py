"""Joint training of an autoencoder and its observer.

From random weights, the dimension of a rarely measured group is taken over for reconstruction before the observer can
claim it, and never comes back.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from raysweep.arrays.stays import Stays
from raysweep.models.devices import patiently, upload
from raysweep.models.fitting import Fit
from raysweep.temporal.autoencoder import Autoencoder, log_prior, padded

_SPREAD = 0.4  # a dimension's starting SD, within tanh's nearly linear range
# Multiples of the learning rate for the encoder, Ψ, W and the decoder. Complexity pulls most of W to exactly 0, and
# Adam jumps back and forth over it by about the rate, so W's is small and all fall to nothing.
_RATES = (1, 1, 0.2, 4)
# Left free, Ψ learns by heart the few patients who have a rarely measured variable.
_SCORER_DECAY = 0.01


def _principal_directions(values: np.ndarray, dimensions: int, membership: np.ndarray | None) -> np.ndarray:
    """(dimensions, variables): each group's first principal component, or with no groups the leading ones of all.

    A row is 0 where there is no such component.
    """
    covariance = np.atleast_2d(np.cov(values.T, bias=True))
    everything = np.ones((dimensions, len(covariance)), dtype=bool)
    directions = np.zeros(everything.shape)
    for dimension, members in enumerate(everything if membership is None else membership):
        variances, vectors = np.linalg.eigh(covariance[np.ix_(members, members)])
        rank = dimension + 1 if membership is None else 1
        if rank <= len(variances) and variances[-rank] > 1e-6:
            vector = vectors[:, -rank] * np.sign(vectors[np.abs(vectors[:, -rank]).argmax(), -rank])
            directions[dimension, members] = _SPREAD * vector / np.sqrt(variances[-rank])
    return directions


@torch.no_grad()
def warm_start(model: Autoencoder, values: np.ndarray, membership: np.ndarray | None) -> None:
    """`values` is the training patients' standardised hours."""
    principal = _principal_directions(values, model.design.dimensions, membership)
    directions = torch.tensor(principal).to(model.observer.weight)
    has_direction = directions.any(dim=1)
    model.encoder.start_near(directions[has_direction], has_direction)
    model.observer.linear.weight[has_direction] = directions[has_direction]
    model.observer.linear.bias.zero_()
    for parameter in model.observer.scorer[-1].parameters():
        parameter.zero_()


@dataclass(frozen=True, kw_only=True)
class AutoencoderSettings:
    epochs: int
    batch_size: int
    learning_rate: float
    recipe: str = "tuned"
    """`plain` is one steady learning rate from a random start, as in paper B."""


class AutoencoderFit(Fit):
    """`training` and `validation` are already standardised. With no prior in `membership`, the loss is agnostic."""

    def __init__(
        self,
        model: Autoencoder,
        training: Stays,
        validation: Stays,
        settings: AutoencoderSettings,
        *,
        strength: float,
        membership: np.ndarray | None,
        seed: int,
    ) -> None:
        parts = model.encoder, model.observer.scorer, model.observer.linear, model.decoder
        super().__init__(model, learning_rate=settings.learning_rate, weight_decay=0, parts=parts)
        if settings.recipe == "tuned":
            warm_start(model, training.values, membership if strength else None)
            self.optimiser.param_groups[1]["weight_decay"] = _SCORER_DECAY
        device = model.observer.active.device
        self.model, self.settings, self.strength, self.seed = model, settings, strength, seed
        self.log_prior = (
            None if membership is None else log_prior(membership, model.observer.active.cpu().numpy()).to(device)
        )
        self.lengths = training.lengths
        self.training, self.validation = padded(training, device), padded(validation, device)

    def merit(self, scores: dict[str, float]) -> float:
        return -scores["validation_loss"]

    def train_and_validate(self, epoch: int) -> dict[str, float]:
        inputs = self.training[0]
        order = np.random.default_rng([self.seed, epoch]).permutation(len(inputs))
        # Batches of even size: a last one of a few hours would give the fit a wild estimate of the variance.
        batches = np.array_split(order, max(1, round(len(order) / self.settings.batch_size)))
        total = torch.zeros((), device=inputs.device)
        for number, batch in enumerate(batches):
            if self.settings.recipe == "tuned":
                self._set_rates(progress=(epoch - 1 + number / len(batches)) / self.settings.epochs)
            total += self.accumulate_gradients(batch)
            self.step()
        with torch.no_grad():
            terms = patiently(partial(self.model.terms, *self.validation, self.log_prior))
        return {
            "train_loss": total.item() / len(batches),
            "validation_loss": self.model.loss(terms, self.strength).item(),
            **{f"validation_{name}": term.item() for name, term in terms._asdict().items()},
        }

    def accumulate_gradients(self, batch: np.ndarray) -> torch.Tensor:
        """Returns the loss. A batch cannot be split to save memory, since the fit is a share of its variance."""
        return patiently(partial(self._set_gradients, batch))

    def _set_gradients(self, batch: np.ndarray) -> torch.Tensor:
        self.optimiser.zero_grad()
        (inputs, mask), hours = self.training, self.lengths[batch].max()
        rows = upload(batch, inputs.device)
        loss = self.model.loss(
            self.model.terms(inputs[rows, :hours], mask[rows, :hours], self.log_prior), self.strength
        )
        loss.backward()
        return loss.detach()

    def _set_rates(self, progress: float) -> None:
        for group, multiple in zip(self.optimiser.param_groups, _RATES, strict=True):
            group["lr"] = self.settings.learning_rate * multiple * (1 + math.cos(math.pi * progress)) / 2
