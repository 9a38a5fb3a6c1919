"""Leave-one-out for a local encoder, at the cost of a few passes in all."""

from typing import TYPE_CHECKING

import numpy as np
import torch

from raysweep._util.arrays import as_float64
from raysweep.models.batch import Batch
from raysweep.models.fitting import denormals_flushed
from raysweep.models.pooled.attention import Attention

if TYPE_CHECKING:
    from raysweep.models.pooled.classifier import Classifier

_TINY = 1e-250


@denormals_flushed()
def local_deletions(
    model: "Classifier", attention: Attention, text: np.ndarray, reach: int, token_cap: int
) -> np.ndarray:
    """Encode again only the states within `reach` of each deletion. NaN where no attention is left to share out."""
    scores, token_logits = (values[0] for values in _scores_and_logits(model, attention, [text]))
    peak, tokens = scores.max(), np.arange(len(text))

    def terms(scores: np.ndarray, token_logits: np.ndarray) -> np.ndarray:
        """Each token's part in the softmax's denominator, and then in each label's numerator."""
        return np.exp(scores - peak)[..., None] * np.insert(token_logits, 0, 1, axis=-1)

    # Sums from either end, since subtracting from the total would cancel where one token holds all the attention.
    parts = np.pad(terms(scores, token_logits), ((1, 1), (0, 0)))
    before, after = parts.cumsum(axis=0), parts[::-1].cumsum(axis=0)[::-1]
    sums = before[np.maximum(tokens - reach, 0)] + after[np.minimum(tokens + reach + 2, len(text) + 1)]

    span = 2 * reach  # a changed state sees this far from the deletion
    for some in np.split(tokens, tokens[:: max(1, token_cap // (2 * span))][1:]) if reach else ():
        windows = [np.append(text[max(token - span, 0) : token], text[token + 1 : token + span + 1]) for token in some]
        new_scores, new_logits = _scores_and_logits(model, attention, windows)
        source = np.maximum(some - span, 0)[:, None] + np.arange(new_scores.shape[1])
        source += source >= some[:, None]
        near = (np.abs(source - some[:, None]) <= reach) & (source < len(text))
        if not attention.reads_states:
            new_scores = scores[np.minimum(source, len(text) - 1)]
        sums[some] += terms(np.where(near, new_scores, -np.inf), new_logits).sum(axis=1)
    return sums[:, 1:] / np.where(sums[:, :1] > _TINY, sums[:, :1], np.nan)


@torch.no_grad()
def _scores_and_logits(
    model: "Classifier", attention: Attention, texts: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    batch = Batch.of(texts, model.device)
    states = model.encode(batch)
    return as_float64(attention.scores(states, batch)), as_float64(states.map(model.head).dense())
