"""Which test documents get the costly audits."""

from typing import Literal

import numpy as np

_DONORS = 2  # a stream of random numbers apart from those that break ties


def commonest_labels(labels: np.ndarray, count: int | Literal["all"]) -> np.ndarray:
    return np.argsort(-labels.sum(axis=0, dtype=int), kind="stable")[: None if count == "all" else count]


def sampled_labels(labels: np.ndarray, training: np.ndarray, count: int | Literal["all"]) -> np.ndarray:
    """The commonest in the `training` rows, or the first of a task that has none."""
    return commonest_labels(labels[training], count)


def sample_weights(
    positive: np.ndarray, labels: np.ndarray, size: int, seed: int, among: np.ndarray | None = None
) -> np.ndarray:
    """(documents, all labels): how many documents of its predicted class a sampled one stands for, else 0.

    Each of `labels` gets `size` documents, half from each predicted class as far as the smaller one goes. All models
    draw in the same order, so their samples overlap as much as their predictions allow. `positive` and `among`, which
    limits the draw, are masks of the result's shape.
    """
    everyone, weights = np.random.default_rng(seed).permutation(len(positive)), np.zeros(positive.shape)
    for label in labels:
        order = everyone if among is None else everyone[among[everyone, label]]
        smaller, larger = sorted((order[positive[order, label]], order[~positive[order, label]]), key=len)
        taken = min(len(smaller), size // 2)
        for members, count in ((smaller, taken), (larger, min(len(larger), size - taken))):
            weights[members[:count], label] = len(members) / max(count, 1)
    return weights


def plain_sample(among: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Up to `size` of each label's documents in the (documents, labels) mask, whatever is predicted for them."""
    order, drawn = np.argsort(np.random.default_rng(seed).permutation(len(among))), np.zeros_like(among)
    drawn[order] = among[order] & (among[order].cumsum(axis=0) <= size)
    return drawn


def draw_donor(patients: np.ndarray, position: int, seed: int) -> int | None:
    """A test document of some other patient's."""
    others = np.flatnonzero(patients != patients[position])
    return int(np.random.default_rng([seed, position, _DONORS]).choice(others)) if len(others) else None
