"""Searching for the units whose deletion takes a prediction furthest from its class.

The search is a yardstick for explanations, and never one of them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from raysweep.audit.methods import METHODS
from raysweep.audit.methods.base import Sample
from raysweep.audit.methods.deletions import is_affordable
from raysweep.audit.variants import fixed_terms, pooled, top_units
from raysweep.models.capabilities import Capability
from raysweep.models.link import Link

GUIDES = ("loo", "surrogate")
SPARE = 1
"""How many units each guide puts forward beyond those that a stage deletes."""
SHORT = 16
"""Up to this many units, every deletion is tried at each step. That costs about n²/3 passes."""
# Shares of a document that are gone when it is ranked again: closest at first, where one unit can hide another.
_STAGES = np.array([0.25, 0.5, 1, 2, 3, 5, 10, 20, 50]) / 100
_TOLERANCE, _MOST_TANGENTS = 1e-9, 3


@dataclass(frozen=True)
class _Step:
    units: np.ndarray
    """What is left of a document."""
    label: int
    sign: int
    """1 if the label's log odds are to fall, and −1 if they are to rise."""
    count: int
    pair: int = 0
    left: np.ndarray | None = None
    """Which of the sample's pairs it is, and those units' places in its whole document."""


_Chooser = Callable[[Sample, Sequence[_Step]], list[np.ndarray]]
"""For each step, the places of the `count` units to delete next."""


def searched(sample: Sample, signs: Sequence[int]) -> list[list[np.ndarray]]:
    """For each pair, the (levels, units) masks that each search would delete."""
    if Capability.CONTEXT_FREE in sample.model.capabilities:
        return [[_exact(sample, units, *aim)] for units, *aim in zip(sample.units, sample.labels, signs, strict=True)]
    if Capability.FEW_UNITS in sample.model.capabilities:
        guides = [scores for name in GUIDES if (scores := METHODS[name].scores(sample))]
        orders = _in_stages(sample, signs, list(range(len(signs))), partial(_by_guides, guides))
        return [[top_units(order, sample.removal_counts(len(order)))] for order in orders.values()]
    found: list[list[np.ndarray]] = [[] for _ in signs]
    short = [number for number, units in enumerate(sample.units) if len(units) <= SHORT]
    long = [number for number, units in enumerate(sample.units) if len(units) > SHORT]
    for choose, numbers in [(_by_deleting, short), *((choose, long) for choose in _choosers(sample))]:
        for number, order in _in_stages(sample, signs, numbers, choose).items():
            found[number].append(top_units(order, sample.removal_counts(len(order))))
    return found


def best_deletion(scores: np.ndarray, logits: np.ndarray, count: int) -> np.ndarray:
    """The `count` units whose deletion leaves the lowest mean of `logits` under the softmax of `scores`.

    By Dinkelbach's iteration: a mean under λ exists just if Σ weight × (logit − λ) can be made negative, which sorting
    settles. Aiming a little under the best so far keeps a unit that holds nearly all the weight from stalling it.
    """
    logits = (logits - logits.min()) / (np.ptp(logits) or 1)
    best, removed = np.inf, np.arange(count)
    aim = pooled(scores, logits[:, None], np.ones((1, len(scores))))[0, 0]
    while True:
        excess = logits - (aim - _TOLERANCE)
        sizes = scores + np.log(np.abs(excess).clip(1e-300))
        order = np.argsort(-np.sign(excess) * (sizes - sizes.min() + 1), kind="stable")
        aim = pooled(scores, logits[:, None], ~top_units(order, [count]))[0, 0]
        if not aim < best - _TOLERANCE / 2:
            return removed
        best, removed = aim, order[:count]


def _best_under_link(link: Link, scores: np.ndarray, logits: np.ndarray, step: _Step) -> np.ndarray:
    """Exact where log odds are linear in the logits. Elsewhere it follows their tangents for a few steps."""
    after = pooled(scores, logits, np.ones((1, len(scores))))[0]
    tangent, tried = link.towards(step.label, after, logits), []
    for _ in range(_MOST_TANGENTS):
        removed = best_deletion(scores, step.sign * tangent, step.count)
        after = pooled(scores, logits, np.bincount(removed, minlength=len(scores))[None] == 0)[0]
        tried.append((step.sign * link.log_odds(after)[step.label], removed))
        tangent, earlier = link.towards(step.label, after, logits), tangent
        if np.array_equal(tangent, earlier):
            break
    return min(tried, key=lambda pair: pair[0])[1]


def _exact(sample: Sample, units: np.ndarray, label: int, sign: int) -> np.ndarray:
    (scores, logits), counts = fixed_terms(sample, units), sample.removal_counts(len(units))
    removed = np.zeros((len(counts), len(units)), bool)
    for mask, count in zip(removed, counts, strict=True):
        mask[_best_under_link(sample.model.link, scores, logits, _Step(units, label, sign, count))] = True
    return removed


def _choosers(sample: Sample) -> Iterator[_Chooser]:
    """For long documents. Each has blind spots, so all that the model allows are tried."""
    quick = {
        Capability.DIFFERENTIATE: _by_gradient,
        Capability.LINEAR_HEAD: _by_present_states,
        Capability.BAG_OF_WORDS: _by_whole_words,
    }
    if Capability.PROPAGATE_RELEVANCE in sample.model.capabilities:  # a deep model's own gradient is little guide
        quick[Capability.DIFFERENTIATE] = _by_relevance
    able = [choose for needed, choose in quick.items() if needed in sample.model.capabilities]
    yield from able
    if not able and is_affordable(sample):
        yield _by_deleting


def _in_stages(sample: Sample, signs: Sequence[int], numbers: list[int], choose: _Chooser) -> dict[int, np.ndarray]:
    """For each of the numbered pairs, its units in the order of their deletion."""
    units, labels = sample.units, sample.labels
    orders = {number: np.arange(len(units[number])) for number in numbers}
    plans = {number: stages_of(size := len(units[number]), sample.removal_counts(size)) for number in numbers}
    for stage in range(1, max(map(len, plans.values()), default=0)):
        gone = {number: plan[stage - 1] for number, plan in plans.items() if stage < len(plan)}
        steps = [
            _Step(units[n][orders[n][done:]], labels[n], signs[n], plans[n][stage] - done, n, orders[n][done:])
            for n, done in gone.items()
        ]
        for (number, done), places in zip(gone.items(), choose(sample, steps), strict=True):
            left = orders[number][done:]
            orders[number][done:] = np.append(left[places], np.delete(left, places))
    return orders


def stages_of(units: int, counts: np.ndarray) -> np.ndarray:
    """How many units are gone before the first step, and after each."""
    between = np.arange(units) if units <= SHORT else np.ceil(_STAGES * units - 1e-9).astype(int)
    return np.unique([0, *counts, *between.clip(max=counts[-1])])


def _leading(step: _Step, support: np.ndarray) -> np.ndarray:
    return np.argsort(-step.sign * support, kind="stable")[: step.count]


def _by_deleting(sample: Sample, steps: Sequence[_Step]) -> list[np.ndarray]:
    model = sample.model
    without = (model.link.log_odds(model.leave_one_out(step.units, sample.token_cap)) for step in steps)
    return [_leading(step, -log_odds[:, step.label]) for step, log_odds in zip(steps, without, strict=True)]


def _by_guides(guides: Sequence[list[np.ndarray]], sample: Sample, steps: Sequence[_Step]) -> list[np.ndarray]:
    """Only what the guides put forward is tried: all in one batch, which a server can answer side by side."""
    model, tried = sample.model, []
    for step in steps:
        ranked = (np.argsort(-step.sign * scores[step.pair][step.left], kind="stable") for scores in guides)
        tried.append(np.array(list(dict.fromkeys(place for order in ranked for place in order[: step.count + SPARE]))))
    variants = [np.delete(step.units, place) for step, places in zip(steps, tried, strict=True) for place in places]
    log_odds = model.link.log_odds(model.logits_of(variants, sample.token_cap))
    by_step = np.split(log_odds, np.cumsum([*map(len, tried)])[:-1])
    return [
        places[_leading(step, -after[:, step.label])] for step, places, after in zip(steps, tried, by_step, strict=True)
    ]


def _by_gradient(sample: Sample, steps: Sequence[_Step]) -> list[np.ndarray]:
    documents, labels = [step.units for step in steps], [step.label for step in steps]
    return [*map(_leading, steps, sample.differentiable.input_gradients(documents, labels, sample.token_cap))]


def _by_relevance(sample: Sample, steps: Sequence[_Step]) -> list[np.ndarray]:
    documents, labels = [step.units for step in steps], [step.label for step in steps]
    return [*map(_leading, steps, sample.self_attention.relevance(documents, labels, sample.token_cap))]


def _by_present_states(sample: Sample, steps: Sequence[_Step]) -> list[np.ndarray]:
    """What would be exact if the other units' states stayed as they are."""
    terms = sample.linear_head.unit_terms([step.units for step in steps], sample.token_cap)
    return [_best_under_link(sample.model.link, *its, step) for step, its in zip(steps, terms, strict=True)]


def _by_whole_words(sample: Sample, steps: Sequence[_Step]) -> list[np.ndarray]:
    """A word's copies do nothing until the last is gone, so each has an equal part of that fall."""
    found = []
    for step in steps:
        whole, log_odds = sample.model.logits_of([step.units], sample.token_cap), sample.model.link.log_odds
        falls = log_odds(whole) - log_odds(sample.bag_of_words.without_each_word(step.units))
        support = step.sign * falls[:, step.label] / np.bincount(step.units)[step.units]
        found.append(np.lexsort((step.units, -support))[: step.count])
    return found
