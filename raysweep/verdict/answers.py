"""From a statistic to an answer, and what would settle one that is open."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raysweep.errors import counted
from raysweep.findings import Finding
from raysweep.verdict.bootstrap import interval, patients_half_width, seed_count, seeds_half_width
from raysweep.verdict.terms import AT_CHANCE, FEW_PATIENTS, LEAST_PATIENTS, NO, NOT_ASKED, UNASKED, UNDECIDED, YES

_MOST_SEEDS, _MOST_GROWTH = 50, 50
_OPEN = "open"


@dataclass(frozen=True)
class Answer:
    answer: str
    reason: Finding | None = None
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    predicted: str | None = None
    """The predicted class whose answer this is, where classes are judged apart."""
    judged: str | None = None
    """The classes that were judged: `negative`, `positive` or `both`."""

    @classmethod
    def not_asked(cls, why: str) -> "Answer":
        return cls(NOT_ASKED, Finding(UNASKED, "{why}", why=why))

    def undecided(self, reason: Finding | None) -> "Answer":
        """Left as it is if there is no reason."""
        if reason is None:
            return self
        if self.answer != NOT_ASKED:
            return replace(self, answer=UNDECIDED, reason=reason)
        return replace(self, reason=Finding.joined([self.reason, reason])) if AT_CHANCE in reason.codes else self

    @property
    def reason_columns(self) -> dict[str, Any]:
        """As a table holds it."""
        return {"reason": self.reason, "reason_codes": self.reason.codes if self.reason else []}

    @property
    def merit(self) -> tuple[int, float]:
        return [NO, UNDECIDED, YES].index(self.answer), self.estimate or 0


def worse_of(answers: Iterable[Answer]) -> Answer:
    """Of the judged classes' answers. If both are open, deciding one is not enough, so both reasons are given."""
    worse, *others = sorted(answers, key=lambda answer: answer.merit)
    also = [one.reason for one in others if one.answer == worse.answer == UNDECIDED and one.reason != worse.reason]
    if not (also and also[0]):
        return worse
    other = also[0].values["way"] if also[0].code == _OPEN else also[0]
    return replace(
        worse, reason=Finding("", "{worse} In the other predicted class: {other}", worse=worse.reason, other=other)
    )


@dataclass(frozen=True)
class Patients:
    """Those whom a statistic rests on."""

    count: float
    kind: str = ""
    """Such as " predicted positive"."""
    unsampled: float = 0
    """How many more of them the test set has."""
    seeds_key: str = "notes.seeds"

    def more(self, count: int) -> str:
        if not self.unsampled:
            return f"{count:,} more test patients{self.kind}"
        too_few = ", and a larger test set" * (count > self.unsampled)
        return f"{count:,} more patients{self.kind} in the sample (audit.sample{too_few})"

    def shortfall(self) -> Finding | None:
        if self.count >= LEAST_PATIENTS:
            return None
        # In tens, and alike from 0 to 10, so that no small count can be worked out.
        lacking = 10 * math.ceil((LEAST_PATIENTS + 1 - self.count) / 10) if self.count > 10 else LEAST_PATIENTS
        few = "Too few patients: under {least}. About {more} would allow an answer."
        return Finding(FEW_PATIENTS, few, least=str(LEAST_PATIENTS), more=self.more(lacking))


def decide(statistic: np.ndarray, margin: float, patients: Patients, least: float = -np.inf) -> Answer:
    """No statistic here is over 1, or under `least`."""
    if (found := interval(statistic, least, 1)) is None:
        return Answer(
            UNDECIDED, patients.shortfall() or Finding("undefined", "The statistic is undefined for this model.")
        )
    if found[1] <= margin <= found[2]:
        reason = Finding(
            _OPEN, "The interval includes the margin. {way}", way=what_would_decide(statistic, margin, patients)
        )
        answer = Answer(UNDECIDED, reason, *found) if np.isfinite(found[1]) else Answer(UNDECIDED, reason, found[0])
    else:
        answer = Answer(YES if found[1] > margin else NO, None, *found)
    return answer.undecided(patients.shortfall())


def what_would_decide(statistic: np.ndarray, margin: float, patients: Patients) -> Finding:
    """What would bring the half-width under the estimate's distance from the margin."""
    gap, seeds, by_patients = abs(statistic[0] - margin), seed_count(statistic), patients_half_width(statistic)
    if np.isinf(by_seeds := seeds_half_width(statistic, seeds)):
        few = "{seeds} seeds cannot show how this varies in training: it needs at least 1 more seed ({key})."
        return Finding("few_seeds", few, seeds=str(seeds), key=patients.seeds_key)

    def more_patients(room: float) -> str | None:
        if room <= 0 or (growth := by_patients**2 / room) > _MOST_GROWTH:
            return None
        return patients.more(_rounded_up(patients.count * (growth - 1)))

    def more_seeds(room: float) -> str | None:
        enough = (
            n for n in range(seeds + 1, _MOST_SEEDS + 1) if seeds > 1 and seeds_half_width(statistic, n) ** 2 < room
        )
        return next((f"{counted(n - seeds, 'more seed')} ({patients.seeds_key})" for n in enough), None)

    either = list(filter(None, [more_patients(gap**2 - by_seeds**2), more_seeds(gap**2 - by_patients**2)]))
    both = list(filter(None, [more_patients(gap**2 / 2), more_seeds(gap**2 / 2)]))
    if either or len(both) == 2:
        needed = " or ".join(either) or " and ".join(both)
        return Finding("more_would_decide", "If the estimate holds, about {needed} would decide it.", needed=needed)
    near = "The estimate is so near it that {times} times the patients and {seeds} seeds may not decide."
    return Finding("near_the_margin", near, times=str(_MOST_GROWTH), seeds=str(_MOST_SEEDS))


def _rounded_up(count: float) -> int:
    """To two figures, and to tens at least."""
    step = 10 ** max(1, int(math.log10(max(count, 1))) - 1)
    return step * max(1, math.ceil(count / step))
