"""Gradient × input importances, and their rank correlation with attention."""

from copy import copy

import numpy as np
import torch
from scipy.stats import kendalltau
from torch import Tensor

from raysweep.models.auditable import Auditable
from raysweep.units.corpus import Batch


class Gradients:
    """One differentiable encoding of a batch, from which importances under any attention follow."""

    def __init__(self, model: Auditable, batch: Batch) -> None:
        # cuDNN refuses an LSTM's backward pass in evaluation mode. With no dropout, the two modes compute the same.
        self._model = model.train()
        self._scale = torch.ones_like(batch.ids, dtype=model.dtype, requires_grad=True)
        self.states = model.encode(batch, self._scale)
        self.attention = model.attend(self.states, batch)
        """The model's own, still attached to the graph: detach it to hold it fixed."""

    def for_label(self, label: int, model: Auditable) -> "Gradients":
        """`model` is that label's own."""
        alone = copy(self)
        alone._model, alone.attention = model, self.attention[:, label]
        return alone

    def importances(self, attention: Tensor) -> np.ndarray:
        """(documents, tokens): abs(∂ŷ/∂e[t] · e[t]), summed over labels."""
        logits = self._model.logits_under(attention, self.states)
        # A float32 sigmoid's slope is exactly 0 from a logit of 17, so differentiate the logit and weight in float64.
        slopes = logits.detach().double().sigmoid() * (-logits.detach().double()).sigmoid()
        total = torch.zeros(attention.shape, dtype=torch.float64, device=attention.device)
        for label in range(logits.shape[1]):
            (gradient,) = torch.autograd.grad(logits[:, label].sum(), self._scale, retain_graph=True)
            total += gradient.abs().double() * slopes[:, label, None]
        return total.cpu().numpy()


def kendall(first: np.ndarray, second: np.ndarray) -> tuple[float | None, float | None]:
    """Kendall's τ-b and its two-sided p-value; None for both if either vector is constant."""
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return None, None
    result = kendalltau(first, second)
    return float(result.statistic), float(result.pvalue)
