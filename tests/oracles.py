"""Slow and plain answers, to check quick ones against."""

from itertools import combinations

import numpy as np
from scipy.spatial.distance import jensenshannon
from scipy.special import expit, logit


def scipy_jsd(p, q):
    return np.nan_to_num(jensenshannon(p, q)) ** 2


def brute_force(attention, logits, epsilon):
    """The largest JSD over every vertex: k tokens mixed to sit on k − 1 sides of the labels' slabs."""
    logits = logits.reshape(len(attention), -1)
    own = attention @ logits
    sides = [
        (label, own[label] if epsilon == 0 else logit(p))
        for label in range(logits.shape[1])
        for p in (expit(own[label]) - epsilon, expit(own[label]) + epsilon)
        if 0 < p < 1 or epsilon == 0
    ]
    best = 0.0
    for size in range(1, logits.shape[1] + 2):
        for tokens in map(list, combinations(range(len(attention)), size)):
            for active in combinations(sides, size - 1):
                system = np.array([np.ones(size), *(logits[tokens, label] for label, _ in active)])
                if abs(np.linalg.det(system)) < 1e-12:
                    continue
                candidate = np.zeros(len(attention))
                candidate[tokens] = np.linalg.solve(system, [1, *(level for _, level in active)])
                moved = np.abs(candidate @ logits - own if epsilon == 0 else expit(candidate @ logits) - expit(own))
                if candidate.min() >= 0 and moved.max() <= epsilon + 1e-12:
                    best = max(best, scipy_jsd(candidate, attention))
    return best
