"""A search for the limit that spends few calls: at each stage it tries only the units that a method ranks next."""

from collections.abc import Sequence

import numpy as np

from raysweep.audit.methods import METHODS
from raysweep.audit.methods.base import Sample

GUIDES = ("loo", "surrogate")
SPARE = 1
"""How many units each guide puts forward beyond those that a stage deletes."""


def guided_orders(sample: Sample, signs: Sequence[int], stages: list[np.ndarray]) -> list[np.ndarray]:
    """For each pair, its units in the order of their deletion. `stages` has how many are gone after each."""
    model, orders = sample.model, []
    guides = [scores for name in GUIDES if (scores := METHODS[name].scores(sample))]
    for number, (units, label, sign) in enumerate(zip(sample.units, sample.labels, signs, strict=True)):
        order = np.arange(len(units))
        for done, count in zip(stages[number], np.diff(stages[number]), strict=False):
            left = np.sort(order[done:])
            leading = (np.argsort(-sign * scores[number][left], kind="stable")[: count + SPARE] for scores in guides)
            tried = np.array(list(dict.fromkeys(np.concatenate(list(leading)))))
            logits = model.logits_of([np.delete(units[left], place) for place in tried], sample.token_cap)
            chosen = tried[np.argsort(sign * model.link.log_odds(logits)[:, label], kind="stable")[:count]]
            order[done:] = np.append(left[chosen], np.delete(left, chosen))
        orders.append(order)
    return orders
