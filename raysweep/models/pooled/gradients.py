"""Gradient × input importances of a pooled model."""

from copy import copy
from typing import TYPE_CHECKING

import numpy as np
import torch

from raysweep.models.batch import Batch
from raysweep.models.fitting import denormals_flushed

if TYPE_CHECKING:
    from raysweep.models.pooled.base import PooledModel


class PooledGradients:
    """One differentiable encoding of a batch, from which importances under any attention follow."""

    def __init__(self, model: "PooledModel", batch: Batch) -> None:
        # cuDNN refuses an LSTM's backward pass in evaluation mode. With no dropout, the two modes compute the same.
        self._model = model.train()
        self._scale = torch.ones_like(batch.ids, dtype=model.dtype, requires_grad=True)
        self.states = model.encode(batch, self._scale)
        self._attention = model.attend(self.states, batch)
        self.flows_through_attention = self._attention.requires_grad

    def for_label(self, label: int, model: "PooledModel") -> "PooledGradients":
        """`model` is that label alone."""
        alone = copy(self)
        alone._model, alone._attention = model, self._attention[:, label]
        return alone

    @denormals_flushed()
    def importances(self, imposed: np.ndarray | None = None, *, flowing: bool = False) -> np.ndarray:
        attention = self._attention if imposed is None else torch.tensor(imposed).to(self._attention)
        logits = self._model.logits_under(attention if flowing else attention.detach(), self.states)
        # A float32 sigmoid's slope is exactly 0 from log odds of 17, so differentiate those and weight in float64.
        log_odds = self._model.link.log_odds(logits)
        exact = log_odds.detach().cpu().double()
        slopes, total = exact.sigmoid() * (-exact).sigmoid(), torch.zeros(attention.shape, dtype=torch.float64)
        for label in range(logits.shape[1]):
            (gradient,) = torch.autograd.grad(log_odds[:, label].sum(), self._scale, retain_graph=True)
            total += gradient.abs().cpu().double() * slopes[:, label, None]
        return total.numpy()
