"""What the leaderboard rests on: the signed fall in the predicted class's calibrated probability after each removal."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from raysweep._util.columns import COUNT, FLAG, FLOAT, TEXT, Row, columns
from raysweep.audit.analyses import erasure
from raysweep.audit.analyses.base import Analysis
from raysweep.audit.calibration import Calibration
from raysweep.audit.documents import Document, Encoded
from raysweep.audit.explain import Explanation, explanations_of
from raysweep.audit.limit import searched
from raysweep.audit.measures import ranking
from raysweep.audit.methods import METHODS
from raysweep.audit.methods.base import Sample
from raysweep.audit.variants import Removal, logits_after, top_units
from raysweep.models.capabilities import Capability
from raysweep.models.link import Link

CHANCE, LIMIT = "chance", "limit"
"""The two ends of a share's scale. `chance` is drawn apart from the method `random`, which can so act as a control."""
SIGNED_ATTENTION = "signed attention"
"""Attention, with the sign of the first of `_SIGNS` that a model has. It is never advised."""
_SIGNS = ("contribution", "lrp", "gradient")
FIGURES = [*columns(FLOAT, "drop replacement_drop passes seconds"), pa.field("blank", FLAG)]
_FIELDS = [*columns(COUNT, "label"), *columns(TEXT, "method"), *columns(FLAG, "positive"), *FIGURES]


@dataclass(frozen=True)
class _Contest:
    """One document and label, with all that is entered for it."""

    document: Document
    label: int
    explanations: Mapping[str, Explanation]

    @property
    def calibration(self) -> Calibration:
        assert self.document.calibration, "no calibration was given"
        return self.document.calibration[self.label]

    @property
    def sign(self) -> int:
        return 1 if self.calibration.positive else -1

    def removals(self, searches: Sequence[np.ndarray], sample: Sample) -> list[Removal]:
        """(explanations + 1 + searches, levels): deleted and then, if there is a donor, replaced.

        No search sees the donor, since no explanation could know where its strongest words fall.
        """
        document, seed = self.document, sample.settings["seed"]
        supports = (self.sign * it.scores if it.signed else np.abs(it.scores) for it in self.explanations.values())
        orders = [ranking(support, document.generator(seed)) for support in supports]
        orders.append(document.generator(seed, 1).permutation(len(document.units)))
        counts = sample.removal_counts(len(document.units))
        deleted = Removal(document, np.array([*(top_units(order, counts) for order in orders), *searches]))
        return [deleted] if document.donor is None else [deleted, replace(deleted, donor=document.donor)]

    def falls(self, link: Link, logits: Sequence[np.ndarray]) -> np.ndarray:
        """(removals, entries, levels), from the logits after them."""
        whole, *after = (self.calibration(link.log_odds(x)[..., self.label]) for x in (self.document.logits, *logits))
        return self.sign * (whole - np.array(after))

    def drops(self, falls: np.ndarray, best: np.ndarray) -> Iterator[Row]:
        """`best` is the limit's (removals, levels)."""
        names = [*self.explanations, CHANCE]
        for name, levels in (dict(zip(names, falls.swapaxes(0, 1), strict=False)) | {LIMIT: best}).items():
            row = {"label": self.label, "method": name, "positive": bool(self.calibration.positive)}
            row |= dict(zip(("drop", "replacement_drop"), levels.mean(axis=1), strict=False))
            if explanation := self.explanations.get(name):
                row |= {"passes": explanation.passes, "seconds": explanation.seconds}
                row["blank"] = not explanation.scores.any()
            yield row


def _rows(encoded: Encoded, **settings: Any) -> Iterator[Row]:
    rows: dict[int, Row] = {document.position: {"drops": [], "scores": []} for document in encoded.documents}
    pairs = [(document, label) for document in encoded.documents for label in np.flatnonzero(document.weights).tolist()]
    if pairs:
        sample = Sample(encoded.model, pairs, settings, encoded.token_cap)
        contests = [_Contest(*pair, entered) for pair, entered in zip(pairs, _entered(sample), strict=True)]
        searches = searched(sample, [contest.sign for contest in contests])
        removals = [contest.removals(its, sample) for contest, its in zip(contests, searches, strict=True)]
        for contest, falls, best in zip(contests, *_measured(sample, contests, removals), strict=True):
            row = rows[contest.document.position]
            row["drops"] += contest.drops(falls, best)
            row["scores"] += erasure.stored_scores(contest.label, contest.explanations)
    yield from rows.values()


def _measured(
    sample: Sample, contests: Sequence[_Contest], removals: Sequence[list[Removal]]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each contest's falls, and its limit's. What was chosen by a noisy answer is measured by another."""

    def falls_after(removals: Sequence[list[Removal]], turn: int) -> list[np.ndarray]:
        again = replace(sample, model=sample.model.asked_again(turn))
        logits = iter(logits_after(again, [removal for its in removals for removal in its]))
        pairs = zip(contests, removals, strict=True)
        return [contest.falls(sample.model.link, [*islice(logits, len(its))]) for contest, its in pairs]

    falls = falls_after(removals, 1)
    # Deletion chooses the limit's units for both. The best replacement of each document would be the luckiest of
    # several blind ones, and so would rise with every explanation that is entered.
    winners = [(its[0].argmax(axis=0), np.arange(its.shape[2])) for its in falls]
    limits = [its[:, *won] for its, won in zip(falls, winners, strict=True)]
    if not sample.model.is_steady:
        best = [[replace(its[0], removed=its[0].removed[won])] for its, won in zip(removals, winners, strict=True)]
        for limit, again in zip(limits, falls_after(best, 2), strict=True):
            limit[0] = again[0]
    return falls, limits


def _entered(sample: Sample) -> Iterator[dict[str, Explanation]]:
    """For each pair, the explanations that have not been stopped."""
    able = sample.model.capabilities
    signs = [name for name in _SIGNS if METHODS[name].needs | Capability.EXPOSE_ATTENTION in able][:1]
    stopped = [{*document.stopped.get(label, ())} for document, label in sample.pairs]
    unwanted = [names if SIGNED_ATTENTION in names else names - {*signs} for names in stopped]
    for (document, _), explanations, names in zip(
        sample.pairs, explanations_of(sample, unwanted), stopped, strict=True
    ):
        for sign in signs if SIGNED_ATTENTION not in names else ():
            explanations[SIGNED_ATTENTION] = Explanation(document.attention * np.sign(explanations[sign].scores), True)
        yield {name: explanation for name, explanation in explanations.items() if name not in names}


ANALYSIS = Analysis(
    run=_rows,
    needs=Capability.SCORE,
    columns=[],
    listed={"drops": _FIELDS, **erasure.ANALYSIS.listed},
    settings=erasure.ANALYSIS.settings,
    identity=erasure.ANALYSIS.identity,
    asked=lambda audit, *_: "erasure" in audit["analyses"],
    in_looks=True,
    reads="calibration",
    uses=["explanations"],
    prefers_gpu=True,
)
