"""Running a model on many variants of documents, under a cap on tokens."""

from collections.abc import Sequence

import numpy as np
import torch

from raysweep._util.arrays import as_float64
from raysweep.models.auditable import Auditable
from raysweep.units.corpus import Batch, under_cap


@torch.no_grad()
def logits_of(model: Auditable, texts: Sequence[np.ndarray], token_cap: int) -> np.ndarray:
    """(texts, labels)"""
    logits = np.empty((len(texts), model.labels))
    for group in under_cap(np.array([len(text) for text in texts]), token_cap):
        logits[group] = as_float64(model(Batch.of([texts[number] for number in group], model.device)))
    return logits


def scaled_gradients(
    model: Auditable, texts: Sequence[np.ndarray], labels: Sequence[int], scales: np.ndarray, token_cap: int
) -> list[np.ndarray]:
    """For each text, (scales, tokens): ∂logit/∂e[t] · e[t] for its label, taken with every embedding scaled."""
    model.train()  # as cuDNN wants for a backward pass
    found = [np.empty((len(scales), len(text))) for text in texts]
    for group in under_cap(np.repeat([len(text) for text in texts], len(scales)), token_cap):
        owners, steps = np.divmod(group, len(scales))
        batch = Batch.of([texts[owner] for owner in owners], model.device)
        scale = (
            torch.tensor(scales[steps, None])
            .to(model.device, model.dtype)
            .expand(batch.ids.shape)
            .clone()
            .requires_grad_()
        )
        states = model.encode(batch, scale)
        logits = model.logits_under(model.attend(states, batch), states)
        (gradients,) = torch.autograd.grad(logits[np.arange(len(group)), np.take(labels, owners)].sum(), scale)
        for owner, step, gradient in zip(owners, steps, as_float64(gradients), strict=True):
            found[owner][step] = gradient[: len(texts[owner])]
    return found


def gradient_attributions(
    model: Auditable, texts: Sequence[np.ndarray], labels: Sequence[int], steps: int, token_cap: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each text, gradient × input and integrated gradients of its label's logit, with their signs.

    The path runs from embeddings of zero, and is summed by Gauss-Legendre quadrature.
    """
    nodes, weights = np.polynomial.legendre.leggauss(steps)
    paths = scaled_gradients(model, texts, labels, np.append((nodes + 1) / 2, 1.0), token_cap)
    return [(path[-1], weights / 2 @ path[:-1]) for path in paths]
