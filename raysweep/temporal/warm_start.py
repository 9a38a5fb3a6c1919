"""A starting point at which the observer already explains the encoder.

From random weights, the dimension of a rarely measured group is taken over for reconstruction before the observer can
claim it, and never comes back.
"""

import numpy as np
import torch

from raysweep.temporal.autoencoder import Autoencoder

_SPREAD = 0.4  # a dimension's starting SD, within tanh's nearly linear range


def principal_directions(values: np.ndarray, dimensions: int, membership: np.ndarray | None) -> np.ndarray:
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
    directions = torch.tensor(principal_directions(values, model.design.dimensions, membership)).to(
        model.observer.weight
    )
    found = directions.any(dim=1)
    model.encoder.start_near(directions[found], found)
    model.observer.linear.weight[found] = directions[found]
    model.observer.linear.bias.zero_()
    for parameter in model.observer.scorer[-1].parameters():
        parameter.zero_()
