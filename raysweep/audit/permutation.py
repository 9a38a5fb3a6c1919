"""How much the output moves when attention is shuffled among a document's own tokens."""

import numpy as np

from raysweep.audit.measures import output_change


def permutation_delta(attention: np.ndarray, token_logits: np.ndarray, count: int, rng: np.random.Generator) -> float:
    """The median over `count` shuffles of Δŷ, itself a mean over labels."""
    shuffled = rng.permuted(np.broadcast_to(attention, (count, len(attention))), axis=1)
    return float(np.median(output_change(shuffled @ token_logits, attention @ token_logits).mean(axis=1)))
