"""What a removal does to a prediction: the leaderboard's signed drops, and DeYoung et al.'s measures (2020)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from raysweep._util.columns import COUNT, FLAG, FLOAT, TEXT, Row, columns
from raysweep.audit.calibration import Calibration
from raysweep.audit.documents import Document
from raysweep.audit.measures import ranking, top_count
from raysweep.audit.variants import PERCENTS, Removal, top_units
from raysweep.models.link import Link

CHANCE, LIMIT = "chance", "limit"
"""The two ends of a share's scale. `chance` is drawn apart from the method `random`, which can so act as a control."""

_KEY = [pa.field("label", COUNT), pa.field("method", TEXT)]
DROP_FIELDS = [
    *_KEY,
    pa.field("positive", FLAG),
    *columns(FLOAT, "weight drop replacement_drop passes seconds"),
    pa.field("blank", FLAG),
]
SCORE_FIELDS = [*_KEY, pa.field("signed", FLAG), pa.field("largest", FLOAT), pa.field("scores", pa.list_(pa.float16()))]
MEASURES = ("erasure", "comprehensiveness", "sufficiency")


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """One method's, for one document and label."""

    scores: np.ndarray
    signed: bool
    weight: float
    """The document's, in the sample that this method is judged on."""
    passes: float | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class Contest:
    """One document and label, with all that is entered for it."""

    document: Document
    label: int
    calibration: Calibration
    """Of this label."""
    explanations: Mapping[str, Explanation]

    @property
    def sign(self) -> int:
        return 1 if self.calibration.positive else -1

    def removals(self, searched: Sequence[np.ndarray], seed: int) -> list[Removal]:
        """(explanations + 1 + searches, levels): deleted and then, if there is a donor, replaced.

        No search sees the donor, since no explanation could know where its strongest words fall.
        """
        document = self.document
        supports = (self.sign * one.scores if one.signed else np.abs(one.scores) for one in self.explanations.values())
        orders = [ranking(support, document.generator(seed)) for support in supports]
        orders.append(document.generator(seed, 1).permutation(len(document.units)))
        removed = np.array([*map(top_units, orders), *searched])
        deleted = Removal(document, removed)
        return [deleted] if document.donor is None else [deleted, Removal(document, removed, document.donor)]

    def drops(self, link: Link, logits: Sequence[np.ndarray]) -> Iterator[Row]:
        """From the logits after `removals`."""
        whole, *after = (self.calibration(link.log_odds(x)[..., self.label]) for x in (self.document.logits, *logits))
        falls, names = self.sign * (whole - np.array(after)), [*self.explanations, CHANCE]
        # Deletion chooses the limit's units for both. The best replacement of each document would be the luckiest of
        # several blind ones, and so would rise with every explanation that is entered.
        best = np.take_along_axis(falls, falls[:1].argmax(axis=1, keepdims=True), axis=1)[:, 0]
        by_name = dict(zip(names, falls.swapaxes(0, 1), strict=False)) | {LIMIT: best}
        for name, levels in by_name.items():
            row = {"label": self.label, "method": name, "positive": bool(self.calibration.positive)}
            row |= dict(zip(("drop", "replacement_drop"), levels.mean(axis=1), strict=False))
            if one := self.explanations.get(name):
                yield row | {
                    "weight": one.weight,
                    "passes": one.passes,
                    "seconds": one.seconds,
                    "blank": not one.scores.any(),
                }
            else:
                yield row | {"weight": self.document.weights[self.label]}

    def scores(self) -> Iterator[Row]:
        """As shares of the largest in size, which float16 holds to three digits."""
        for name, one in self.explanations.items():
            largest = np.abs(one.scores).max()
            row = {"label": self.label, "method": name, "signed": one.signed, "largest": largest}
            yield row | {"scores": (one.scores / (largest or 1)).astype(np.float16)}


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
