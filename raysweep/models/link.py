"""From logits to probabilities. Predictions, analyses and adversaries all go through a model's link."""

from typing import Any, Protocol

import numpy as np
from scipy.special import expit, logit


class Link(Protocol):
    """Its arguments are NumPy arrays or torch tensors, whose last axis is the labels. Scoring needs the first two."""

    def __call__(self, logits: Any) -> Any: ...

    def log_odds(self, logits: np.ndarray) -> np.ndarray:
        """Of each label's probability. They stay finite where that rounds to 0 or 1."""

    def slope(self, logits: Any) -> Any:
        """Of each label's probability in its logit."""

    def slope_at(self, probabilities: Any) -> Any:
        """Quicker than `slope`, and 0 once a probability rounds to 1."""

    def slab(self, logits: np.ndarray, epsilon: float) -> np.ndarray:
        """(2, labels): how far each logit may fall and rise. A side is infinite when ŷ ∓ ε leaves (0, 1)."""


class Sigmoid:
    def __call__(self, logits: Any) -> Any:
        return logits.sigmoid() if hasattr(logits, "sigmoid") else expit(logits)

    def log_odds(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def slope(self, logits: Any) -> Any:
        return self(logits) * self(-logits)

    def slope_at(self, probabilities: Any) -> Any:
        return probabilities * (1 - probabilities)

    def slab(self, logits: np.ndarray, epsilon: float) -> np.ndarray:
        if epsilon == 0:
            return np.zeros((2, len(logits)))
        # The upper side is worked out on 1 − ŷ, which keeps its precision when ŷ rounds to 1.
        low = logit(np.maximum(self(logits) - epsilon, 0)) - logits
        high = -logit(np.maximum(self(-logits) - epsilon, 0)) - logits
        return np.stack([np.minimum(low, 0), np.maximum(high, 0)])


SIGMOID = Sigmoid()
