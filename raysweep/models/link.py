"""From logits to probabilities. Predictions, analyses and adversaries all go through a model's link."""

from typing import Any, Protocol

import numpy as np
from scipy.special import expit, log_softmax, logit, logsumexp, softmax

_SPAN_STEPS = 30


class Link(Protocol):
    """The last axis is the labels. Scoring needs only the first two methods, which take torch tensors too."""

    def __call__(self, logits: Any) -> Any: ...

    def log_odds(self, logits: Any) -> Any:
        """Of each label's probability. They stay finite where that rounds to 0 or 1."""

    def towards(self, label: int, logits: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """(…): what (…, labels) `changes` to one document's `logits` do to a label's log odds, to first order."""

    def span(self, unit_logits: np.ndarray) -> np.ndarray:
        """Rows of log odds. Those of any mean of `unit_logits` lie between their least and their greatest."""

    def contrasts(self, logits: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """The `changes` to one document's `logits`, as `slab` bounds them."""

    def slab(self, logits: np.ndarray, epsilon: float) -> np.ndarray:
        """(2, contrasts): how far each may fall and rise if no probability moves past ε. A side may be infinite."""


class Sigmoid:
    """Each label has its own probability, so all that lies within the slab is within ε."""

    def __call__(self, logits: Any) -> Any:
        return logits.sigmoid() if hasattr(logits, "sigmoid") else expit(logits)

    def log_odds(self, logits: Any) -> Any:
        return logits

    def towards(self, label: int, logits: np.ndarray, changes: np.ndarray) -> np.ndarray:
        return self.log_odds(changes)[..., label]

    def span(self, unit_logits: np.ndarray) -> np.ndarray:
        return self.log_odds(unit_logits)

    def contrasts(self, logits: np.ndarray, changes: np.ndarray) -> np.ndarray:
        return changes

    def slope_at(self, probabilities: Any) -> Any:
        """Of each label's probability in its logit."""
        return probabilities * (1 - probabilities)

    def slab(self, logits: np.ndarray, epsilon: float) -> np.ndarray:
        if epsilon == 0:
            return np.zeros((2, len(logits)))
        # The upper side is worked out on 1 − ŷ, which keeps its precision when ŷ rounds to 1.
        low = logit(np.maximum(self(logits) - epsilon, 0)) - logits
        high = -logit(np.maximum(self(-logits) - epsilon, 0)) - logits
        return np.stack([np.minimum(low, 0), np.maximum(high, 0)])


class Softmax:
    """Exclusive classes. With more than two, the slab holds all that is within ε, and some that is not."""

    def __call__(self, logits: Any) -> Any:
        return logits.softmax(-1) if hasattr(logits, "softmax") else softmax(logits, axis=-1)

    def log_odds(self, logits: Any) -> Any:
        if hasattr(logits, "logsumexp"):
            return logits - (logits[..., None, :] + logits.new_full(logits.shape[-1:], -np.inf).diag()).logsumexp(-1)
        # Only the likeliest class can be so near 1 that 1 − p loses its digits.
        logs, is_top = log_softmax(logits, axis=-1), np.arange(logits.shape[-1]) == logits.argmax(-1)[..., None]
        others = np.where(is_top, -np.inf, logs)
        return logs - np.where(is_top, logsumexp(others, axis=-1, keepdims=True), np.log1p(-np.exp(others)))

    def towards(self, label: int, logits: np.ndarray, changes: np.ndarray) -> np.ndarray:
        return changes[..., label] - np.delete(changes, label, axis=-1) @ softmax(np.delete(logits, label))

    def span(self, unit_logits: np.ndarray) -> np.ndarray:
        """Log odds are concave: least on one unit, and under every tangent. Frank and Wolfe's steps find a low one."""
        if not len(unit_logits):
            return unit_logits
        by_unit, own = self.log_odds(unit_logits), np.eye(unit_logits.shape[1], dtype=bool)
        points, greatest = unit_logits[by_unit.argmax(axis=0)], np.full(len(own), np.inf)  # one for each class
        for step in range(_SPAN_STEPS):
            slopes = own - softmax(np.where(own, -np.inf, points), axis=1)
            rises = unit_logits @ slopes.T - (points * slopes).sum(axis=1)
            greatest = np.minimum(greatest, self.log_odds(points).diagonal() + rises.max(axis=0))
            points = points + (unit_logits[rises.argmax(axis=0)] - points) / (step / 2 + 2)
        return np.stack([by_unit.min(axis=0), greatest])

    def contrasts(self, logits: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """Each other class against the likeliest."""
        return np.delete(changes - changes[..., [logits.argmax()]], logits.argmax(), axis=-1)

    def slab(self, logits: np.ndarray, epsilon: float) -> np.ndarray:
        if epsilon == 0:
            return np.zeros((2, len(logits) - 1))
        top, logs = logits.argmax(), log_softmax(logits)
        with np.errstate(divide="ignore"):
            falls, rises = (np.log(np.maximum(np.exp(logs) + side, 0)) - logs for side in (-epsilon, epsilon))
        return np.delete([falls - rises[top], rises - falls[top]], top, axis=1)


SIGMOID, SOFTMAX = Sigmoid(), Softmax()


def link_for(*, exclusive: bool) -> Link:
    return SOFTMAX if exclusive else SIGMOID
