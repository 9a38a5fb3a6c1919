"""How much the output moves when attention is shuffled among a document's own tokens."""

from collections.abc import Callable

import numpy as np

from raysweep.audit.measures import output_change


def permutation_changes(
    attention: np.ndarray, logits_under: Callable[[np.ndarray], np.ndarray], count: int, rng: np.random.Generator
) -> np.ndarray:
    """(shuffles, labels): Δŷ under each of `count` shuffles."""
    shuffled = rng.permuted(np.broadcast_to(attention, (count, len(attention))), axis=1)
    return output_change(logits_under(shuffled), logits_under(attention))
