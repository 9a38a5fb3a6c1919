"""Tests of which tokens attention ranks first."""

import numpy as np

from raysweep.audit.adversary import slab

_AVOIDED_PERCENT = 10


def ranking(scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Positions from the highest score down. Ties fall at random, or the start of a note would always win them."""
    return np.lexsort((rng.random(len(scores)), -scores))


def top_count(tokens: int, percent: int) -> int:
    return -(-tokens * percent // 100)


def is_unique(order: np.ndarray, logits: np.ndarray, token_logits: np.ndarray, epsilon: float) -> np.ndarray:
    """For each label, whether every attention that avoids the first tenth of `order` moves the output past ε."""
    others = token_logits[order[top_count(len(order), _AVOIDED_PERCENT) :]] - logits
    low, high = slab(logits, epsilon)
    return (others < low).all(axis=0) | (others > high).all(axis=0)


def evidence_precision(order: np.ndarray, marked: np.ndarray) -> float | None:
    """Average precision for the `marked` tokens, scaled so that a random order scores 0 on average and the best 1."""
    tokens, count = len(marked), marked.sum()
    if count in (0, tokens):
        return None
    precision = np.mean(np.arange(1, count + 1) / (np.flatnonzero(marked[order]) + 1))
    harmonic = np.sum(1 / np.arange(1, tokens + 1))
    chance = (harmonic + (count - 1) / (tokens - 1) * (tokens - harmonic)) / tokens
    return float((precision - chance) / (1 - chance))
