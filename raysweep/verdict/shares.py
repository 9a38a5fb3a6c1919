"""How far an explanation gets from chance towards the limit, on some patients, and whether that is far enough."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from raysweep.audit.analyses.drops import CHANCE, LIMIT
from raysweep.audit.methods import METHODS
from raysweep.findings import Finding
from raysweep.verdict.answers import Answer, Patients, more_to_decide
from raysweep.verdict.terms import AT_MARGIN, FIRST_LOOK, NO, OPEN, TOO_FEW, UNDECIDED, YES

EARLY_ALPHA, LAST_ALPHA = 0.005, 0.025
"""One-sided."""
LEAST_ROOM, NEAR = 0.05, 0.1
_LEAST_MADE_UP_ROOM = 0.5
_REPLACED = "replacement_drop"
_BY_REPLACEMENT = Finding("by_replacement", "It does worse when its units are replaced than when they are deleted.")
_OPERATORS = {"drop": "Deleting its units", _REPLACED: "Replacing its units by another patient's"}
_FLAT = Finding(
    "flat",
    "In these patients, no choice of units moves the output by {room} more than a random one does.",
    room=str(LEAST_ROOM),
)
_NOT_PURSUED = Finding(OPEN, "It was audited no further, as the advice was already known.")


class Drops(NamedTuple):
    """One method's, for one label. Each is (documents,), and NaN where it was not measured."""

    drop: np.ndarray
    replacement_drop: np.ndarray
    passes: np.ndarray
    seconds: np.ndarray
    blank: np.ndarray
    """1 where it gave every unit 0."""


def by_method(records: pd.DataFrame, documents: int) -> dict[int, dict[str, Drops]]:
    """By label and method, from records of drops that have a `document` column."""
    drops: dict[int, dict[str, Drops]] = {}
    for (label, method), rows in records.groupby(["label", "method"], sort=False):
        values = np.full((len(Drops._fields), documents), np.nan)
        values[:, rows["document"]] = rows.reindex(columns=Drops._fields).to_numpy(float).T
        drops.setdefault(label, {})[method] = Drops(*values)
    return drops


@dataclass(frozen=True)
class Share:
    """The patients' gains over chance, as a share of the room between chance and the limit."""

    patients: np.ndarray
    gains: np.ndarray
    rooms: np.ndarray
    """Each is summed over a patient's documents."""
    is_flat: bool
    inflation: float = 1
    """Of the variance, under cross-validation."""

    @property
    def estimate(self) -> float:
        return np.nan if self.is_flat else min(float(self.gains.sum() / self.rooms.sum()), 1)

    @property
    def influence(self) -> pd.Series:
        """Each patient's part in the estimate's error."""
        errors = (self.gains - self.estimate * self.rooms) / self.rooms.sum()
        return pd.Series(errors * np.sqrt(self.inflation), self.patients)

    def low(self, alpha: float) -> float:
        return self._bound(alpha, -1)

    def high(self, alpha: float) -> float:
        return self._bound(alpha, 1)

    def _bound(self, alpha: float, side: int) -> float:
        """Fieller's, with one made-up patient who has much room and speaks for the other side.

        A few patients often hold most of the room, and a small sample that missed them all would look certain.
        """
        if self.is_flat:
            return side * np.inf
        room = max(_LEAST_MADE_UP_ROOM, self.rooms.max())
        both = np.array([np.append(self.gains, room if side > 0 else 0), np.append(self.rooms, room)])
        count, (gain, room) = both.shape[1], both.mean(axis=1)
        (of_gain, of_both), (_, of_room) = np.cov(both) * self.inflation * stdtrit(count - 1, alpha) ** 2 / count
        if (square := room**2 - of_room) <= 0:
            return side * np.inf
        middle = gain * room - of_both
        return min(float(middle + side * np.sqrt(max(middle**2 - square * (gain**2 - of_gain), 0))) / square, 1)


def gap(first: Share, second: Share) -> tuple[float, float]:
    """The 95% interval of their difference, paired by patient."""
    errors = first.influence.sub(second.influence, fill_value=0)
    half = -stdtrit(max(len(errors) - 1, 1), LAST_ALPHA) * np.linalg.norm(errors)
    return first.estimate - second.estimate - half, first.estimate - second.estimate + half


@dataclass(frozen=True)
class Sample:
    """Documents of one predicted class, in the order that was fixed beforehand."""

    documents: np.ndarray
    patients: Patients
    is_last: bool
    """Whether no later look could add to it."""


@dataclass(frozen=True)
class Rule:
    margin: float
    methods: int = 1
    """Any of so many might pass by luck."""
    ways_to_fail: int = 2
    """The operators, times the classes and the subgroups in which one failure is enough."""


@dataclass(frozen=True)
class Measured:
    """All that is known so far of one label's methods."""

    drops: Mapping[str, Drops]
    patients: np.ndarray  # (documents,)
    inflation: float = 1

    def has(self, method: str, documents: np.ndarray) -> np.ndarray:
        return ~np.isnan(self.drops[method].drop[documents]) if method in self.drops else np.zeros(len(documents), bool)

    def share(self, method: str, documents: np.ndarray, operator: str = "drop") -> Share:
        def of(name: str) -> np.ndarray:
            return getattr(self.drops[name], operator)[documents]

        if not len(documents):
            return Share(documents, np.empty(0), np.empty(0), is_flat=True)
        # The best deletion's units need not be the best to replace, so there a method that does better sets the limit.
        rivals = [of(name) for name in METHODS if name in self.drops and operator == _REPLACED]
        limit = max([of(LIMIT), *rivals], key=lambda drops: np.nan_to_num(drops.sum(), nan=-np.inf))
        patients, owners = np.unique(self.patients[documents], return_inverse=True)
        gains, rooms = (np.bincount(owners, drops - of(CHANCE)) for drops in (of(method), limit))
        # A ratio of two figures so near 0 could be anything.
        return Share(patients, gains, rooms, not rooms.sum() >= LEAST_ROOM * len(documents), self.inflation)

    def limit(self, sample: Sample) -> tuple[float, float]:
        """The mean drop at the limit, and how far a later look could yet move it."""
        drops = self.drops[LIMIT].drop[sample.documents]
        if sample.is_last:
            return drops.mean(), 0
        errors = np.bincount(np.unique(self.patients[sample.documents], return_inverse=True)[1], drops - drops.mean())
        return drops.mean(), -stdtrit(max(len(errors) - 1, 1), EARLY_ALPHA) * np.linalg.norm(errors) / len(drops)


@dataclass(frozen=True)
class Tested:
    """One method, on one sample."""

    measured: Measured
    method: str
    sample: Sample
    rule: Rule

    @cached_property
    def shares(self) -> dict[str, Share]:
        return {name: self.measured.share(self.method, self.sample.documents, name) for name in _OPERATORS}

    def values(self, field: str, method: str | None = None) -> np.ndarray:
        """A field of `Drops` on this sample."""
        drops = self.measured.drops.get(method or self.method)
        return getattr(drops, field)[self.sample.documents] if drops else np.empty(0)

    def figures(self, operator: str = "drop") -> tuple[float | None, ...]:
        """The share and its 95% interval."""
        share = self.shares[operator]
        values = share.estimate, share.low(LAST_ALPHA), share.high(LAST_ALPHA)
        return tuple(value if np.isfinite(value) else None for value in values)

    @cached_property
    def answer(self) -> Answer:
        """Its figures are deletion's, unless it is replacement that keeps it from passing."""
        (answer, reason), (estimate, low, high) = self._decided(), self.figures()
        if answer not in (YES, TOO_FEW) and self.shares[_REPLACED].estimate < self.shares["drop"].estimate:
            estimate, low, high = self.figures(_REPLACED)
            reason = Finding.joined([reason, None if answer == NO else _BY_REPLACEMENT])
        return Answer(answer, reason, estimate, low, high)

    @property
    def is_open(self) -> bool:
        """Whether a later look might decide it."""
        return not self.sample.is_last and self.answer.answer == UNDECIDED

    def _decided(self) -> tuple[str, Finding | None]:
        margin, shares, patients = self.rule.margin, self.shares.values(), self.sample.patients
        alpha = LAST_ALPHA if self.sample.is_last else EARLY_ALPHA
        if shortfall := patients.shortfall(FIRST_LOOK):
            return (TOO_FEW, shortfall) if self.sample.is_last else (UNDECIDED, _NOT_PURSUED)
        if (lowest := min(share.low(alpha / self.rule.methods) for share in shares)) > margin:
            return YES, None
        highs = {name: share.high(alpha / self.rule.ways_to_fail) for name, share in self.shares.items()}
        if failing := [name for name, high in highs.items() if high < margin]:
            name = min(failing, key=lambda name: self.shares[name].estimate)
            how, share = _OPERATORS[name], self.shares[name].estimate
            return NO, Finding(f"{name}_fails", "{how} gives a share of {share:.2f}.", how=how, share=share)
        is_near = min(share.low(alpha) for share in shares) > margin - NEAR
        if is_near and min(share.high(alpha) for share in shares) < margin + NEAR:
            return AT_MARGIN, Finding("at_margin", "Its share is within {near} of the margin.", near=str(NEAR))
        # The few patients who hold most of the room may be yet to come, so even a flat sample is open.
        if any(share.is_flat for share in shares):
            return UNDECIDED, _FLAT
        if not self.sample.is_last:
            return UNDECIDED, _NOT_PURSUED
        least = min(share.estimate for share in shares)
        bound = lowest if least > margin else min(highs.values())
        way = more_to_decide(patients, (abs(bound - least) / max(abs(least - margin), NEAR / 2)) ** 2)
        return UNDECIDED, Finding(OPEN, "Its share is not clearly over or under the margin. {way}", way=way)
