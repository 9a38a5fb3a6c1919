"""The masks of remove and retrain (Madsen et al., 2022). Each has a flag for every unit of a corpus."""

from collections.abc import Iterable

import numpy as np

from raysweep.arrays.corpus import Corpus
from raysweep.audit.rankings import ranking


def widened(
    corpus: Corpus, hidden: np.ndarray, scores: Iterable[tuple[int, np.ndarray]], step: int, steps: int, *seed: int
) -> np.ndarray:
    """With each scored row's largest units hidden too, up to `step` in `steps` of them.

    Size alone ranks, and the count follows from the length, so that neither a sign nor a label can shape a mask.
    """
    hidden = hidden.copy()
    for row, its_scores in scores:
        own = hidden[corpus.bounds[row] : corpus.bounds[row + 1]]
        order = ranking(np.where(own, np.inf, np.abs(its_scores)), np.random.default_rng([*seed, step, row]))
        own[order[: -(-len(own) * step // steps)]] = True
    return hidden


def at_random(corpus: Corpus, hidden: np.ndarray, rows: np.ndarray, step: int, steps: int, *seed: int) -> np.ndarray:
    return widened(corpus, hidden, ((row, np.zeros(corpus.lengths[row])) for row in rows.tolist()), step, steps, *seed)
