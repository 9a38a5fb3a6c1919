"""Which test documents get the costly audits."""

import numpy as np


def commonest_labels(labels: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-labels.sum(axis=0, dtype=int), kind="stable")[:count]


def sample_weights(predictions: np.ndarray, labels: np.ndarray, size: int, seed: int) -> np.ndarray:
    """(documents, all labels): how many documents of its predicted class a sampled one stands for, else 0.

    Each of `labels` gets `size` documents, half from each predicted class as far as the smaller one goes. All models
    draw in the same order, so their samples overlap as much as their predictions allow.
    """
    order = np.random.default_rng(seed).permutation(len(predictions))
    weights = np.zeros(predictions.shape)
    for label in labels:
        positive = predictions[order, label] >= 0.5
        smaller, larger = sorted((order[positive], order[~positive]), key=len)
        taken = min(len(smaller), size // 2)
        for members, count in ((smaller, taken), (larger, min(len(larger), size - taken))):
            weights[members[:count], label] = len(members) / max(count, 1)
    return weights
