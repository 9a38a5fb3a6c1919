"""The logits of a document with each of its tokens deleted in turn."""

import numpy as np
import torch

from raysweep._util.arrays import as_float64
from raysweep.audit.variants import logits_of
from raysweep.models.auditable import Auditable
from raysweep.models.pooled.attention import Attention
from raysweep.models.pooled.classifier import Classifier
from raysweep.units.corpus import Batch

_TINY = 1e-250


def leave_one_out(model: Auditable, text: np.ndarray, token_cap: int) -> np.ndarray:
    """(tokens, labels). A document of one token is left as it is."""
    if len(text) == 1:
        return logits_of(model, [text], token_cap)
    if isinstance(model, Classifier) and model.attention and model.reach is not None and not model.per_label:
        logits = _locally(model, model.attention, text, model.reach, token_cap)
    else:
        logits = np.full((len(text), model.labels), np.nan)
    left = np.flatnonzero(np.isnan(logits[:, 0]))
    for some in np.split(left, range(0, len(left), max(1, token_cap // len(text)))[1:]):
        logits[some] = logits_of(model, [np.delete(text, token) for token in some], token_cap)
    return logits


def _locally(model: Classifier, attention: Attention, text: np.ndarray, reach: int, token_cap: int) -> np.ndarray:
    """Encode again only the states within `reach` of each deletion. NaN where no attention is left to share out."""
    scores, token_logits = (values[0] for values in _scores_and_logits(model, attention, [text]))
    peak, tokens = scores.max(), np.arange(len(text))

    def terms(scores: np.ndarray, token_logits: np.ndarray) -> np.ndarray:
        """Each token's part in the softmax's denominator, and then in each label's numerator."""
        return np.exp(scores - peak)[..., None] * np.insert(token_logits, 0, 1, axis=-1)

    # Sums from either end, since subtracting from the total would cancel where one token holds all the attention.
    own = np.pad(terms(scores, token_logits), ((1, 1), (0, 0)))
    before, after = own.cumsum(axis=0), own[::-1].cumsum(axis=0)[::-1]
    sums = before[np.maximum(tokens - reach, 0)] + after[np.minimum(tokens + reach + 2, len(text) + 1)]

    span = 2 * reach  # a changed state sees this far from the deletion
    for some in np.split(tokens, tokens[:: max(1, token_cap // (2 * span))][1:]) if reach else ():
        windows = [np.append(text[max(token - span, 0) : token], text[token + 1 : token + span + 1]) for token in some]
        new_scores, new_logits = _scores_and_logits(model, attention, windows)
        source = np.maximum(some - span, 0)[:, None] + np.arange(new_scores.shape[1])
        source += source >= some[:, None]
        near = (np.abs(source - some[:, None]) <= reach) & (source < len(text))
        if not attention.learned:
            new_scores = scores[np.minimum(source, len(text) - 1)]
        sums[some] += terms(np.where(near, new_scores, -np.inf), new_logits).sum(axis=1)
    return sums[:, 1:] / np.where(sums[:, :1] > _TINY, sums[:, :1], np.nan)


@torch.no_grad()
def _scores_and_logits(
    model: Classifier, attention: Attention, texts: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    batch = Batch.of(texts, model.device)
    states = model.encode(batch)
    return as_float64(attention.scores(states, batch)), as_float64(states.map(model.head).dense())
