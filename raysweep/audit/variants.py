"""Documents with some units deleted, replaced or masked, and a model's logits for them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from raysweep.arrays.corpus import Corpus
from raysweep.audit.documents import Document
from raysweep.audit.measures import PERCENTS, ranking, removal_counts, top_count
from raysweep.audit.methods.base import Sample
from raysweep.models.capabilities import Capability
from raysweep.models.link import Link


def top_units(order: np.ndarray, counts: Sequence[int] | np.ndarray | None = None) -> np.ndarray:
    """(levels, units): True for the first so many of `order`; by default, those that are removed at each level."""
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places < np.array(removal_counts(len(order)) if counts is None else counts)[:, None]


@dataclass(frozen=True)
class Removal:
    document: Document
    removed: np.ndarray  # (…, units)
    donor: np.ndarray | None = None
    """Units that take their places. Without these they are deleted."""


def logits_after(sample: Sample, removals: Sequence[Removal]) -> list[np.ndarray]:
    """For each removal, (…, labels). Each distinct variant is scored once."""
    score = _from_terms if Capability.CONTEXT_FREE in sample.model.capabilities else _by_passes
    found = score(sample, removals) if removals else []
    return [logits.reshape(*one.removed.shape[:-1], -1) for one, logits in zip(removals, found, strict=True)]


def fixed_terms(sample: Sample, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A context-free model's attention scores and logits for `units`. The sample's words are encoded once in all."""
    if "terms" not in sample.shared:
        words = np.unique(np.concatenate([*sample.units, *(d.donor for d, _ in sample.pairs if d.donor is not None)]))
        sample.shared["terms"] = words, *sample.linear_head.unit_terms([words], sample.token_cap)[0]
    words, scores, logits = sample.shared["terms"]
    places = np.searchsorted(words, units)
    return scores[places], logits[places]


def _masks(removal: Removal) -> np.ndarray:
    return removal.removed.reshape(-1, len(removal.document.units))


def _by_passes(sample: Sample, removals: Sequence[Removal]) -> list[np.ndarray]:
    numbers: dict[bytes, int] = {}
    wanted, kind = [], np.result_type(np.int32, *{removal.document.units.dtype for removal in removals})
    for removal in removals:
        units, donor = removal.document.units, removal.donor
        variants = (units[~mask] if donor is None else np.where(mask, donor, units) for mask in _masks(removal))
        wanted.append([numbers.setdefault(one.astype(kind).tobytes(), len(numbers)) for one in variants])
    logits = sample.model.logits_of([np.frombuffer(one, kind) for one in numbers], sample.token_cap)
    return [logits[some] for some in wanted]


def _from_terms(sample: Sample, removals: Sequence[Removal]) -> list[np.ndarray]:
    found = []
    for removal in removals:
        units, kept = removal.document.units, ~_masks(removal)
        if removal.donor is not None:
            units, kept = np.append(units, removal.donor), np.hstack([kept, ~kept])
        scores, logits = fixed_terms(sample, units)
        found.append(pooled(scores, logits, kept))
    return found


def pooled(scores: np.ndarray, logits: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """(variants, labels): the mean of the units' logits under the softmax of the kept ones' scores."""
    weights = np.exp(scores - scores.max())
    sums = kept @ np.column_stack([weights, weights[:, None] * logits])
    # Where all that is left had next to no attention, start from its own largest score.
    for row in np.flatnonzero(sums[:, 0] < 1e-200):
        sums[row] = 1, *pooled(scores[kept[row]], logits[kept[row]], np.ones((1, kept[row].sum())))[0]
    return sums[:, 1:] / sums[:, :1]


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


MEASURES = ("erasure", "comprehensiveness", "sufficiency")


def deleted_and_kept(document: Document, sizes: Mapping[str, np.ndarray], seed: int) -> Removal:
    """(rankings, 2, levels): without the top units, and then with them alone. The same draws break all ties."""
    counts = [top_count(len(document.units), percent) for percent in PERCENTS]
    orders = (ranking(values, document.generator(seed)) for values in sizes.values())
    return Removal(document, np.array([[top_units(order), ~top_units(order, counts)] for order in orders]))


def measures(link: Link, document: Document, label: int, logits: np.ndarray) -> dict[str, float]:
    """From one ranking's logits for `deleted_and_kept`."""
    whole = link(document.logits)[label]
    deleted, kept = (whole - link(logits)[..., label]) * (1 if whole >= 0.5 else -1)
    return dict(zip(MEASURES, (np.abs(deleted).mean(), deleted.mean(), kept.mean()), strict=True))
