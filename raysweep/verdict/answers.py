"""From a statistic to an answer, and what would settle one that is open."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raysweep.errors import counted, listed
from raysweep.findings import Finding
from raysweep.verdict.bootstrap import interval, patients_half_width, seed_count, seeds_half_width
from raysweep.verdict.terms import (
    AT_CHANCE,
    AT_MARGIN,
    CLASSES,
    FEW_PATIENTS,
    LEAST_PATIENTS,
    MIXED,
    NO,
    NOT_ASKED,
    OPEN,
    TOO_FEW,
    UNASKED,
    UNDECIDED,
    YES,
)

_MOST_SEEDS, _MOST_GROWTH = 50, 50
RISING = (NO, TOO_FEW, UNDECIDED, AT_MARGIN, YES)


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
    holds_for: str | None = None
    """The same for those in which the answer is yes, whether or not they were judged."""
    seeds_yes: int | None = None
    seeds_no: int | None = None

    @classmethod
    def not_asked(cls, why: str) -> "Answer":
        return cls(NOT_ASKED, Finding(UNASKED, "{why}", why=why))

    def undecided(self, reason: Finding | None) -> "Answer":
        """Left as it is if there is no reason."""
        if reason is None:
            return self
        if self.answer != NOT_ASKED:
            return replace(self, answer=UNDECIDED, reason=reason, holds_for=None)
        return replace(self, reason=Finding.joined([self.reason, reason])) if AT_CHANCE in reason.codes else self

    @property
    def reason_columns(self) -> dict[str, Any]:
        """As a table holds it."""
        return {"reason": self.reason, "reason_codes": self.reason.codes if self.reason else []}

    @property
    def merit(self) -> tuple[int, float]:
        return RISING.index(self.answer), self.estimate or 0


def as_one(classes: Collection[str]) -> str | None:
    return "both" if len(classes) > 1 else next(iter(classes), None)


def worse_of(answers: Mapping[str, Answer], judged: Collection[str] | None = None) -> Answer:
    """Of the `judged` classes' answers. If both are open, deciding one is not enough, so both reasons are given."""
    name, *others = sorted(judged or answers, key=lambda name: answers[name].merit)
    passed = [name for name, answer in answers.items() if answer.answer == YES]
    worse = replace(answers[name], predicted=name, judged=as_one([name, *others]), holds_for=as_one(passed))
    for other in (answers[name] for name in others):
        if other.answer == worse.answer in (UNDECIDED, TOO_FEW) and other.reason and other.reason != worse.reason:
            way, both = other.reason.values.get("way", other.reason), "{worse} In the other predicted class: {way}"
            return replace(worse, reason=Finding("", both, worse=worse.reason, way=way))
    return worse


def counted_over(seeds: Sequence[Answer]) -> Answer:
    """A configuration's answer, from each checkpoint's. Its interval spans theirs, and its class is the worst one's."""
    if not (asked := [answer for answer in seeds if answer.answer != NOT_ASKED]):
        return seeds[0]
    worst, counts = min(asked, key=lambda answer: answer.merit), Counter(answer.answer for answer in asked)
    worst = replace(worst, seeds_yes=counts[YES], seeds_no=counts[NO])
    if len(asked) == 1:
        return worst
    estimates, lows, highs = np.array([[seed.estimate, seed.low, seed.high] for seed in asked], float).T
    figures = {"estimate": estimates.mean(), "low": lows.min(), "high": highs.max()}
    passed = [name for name in CLASSES if all(seed.holds_for in (name, "both") for seed in asked)]
    tally = listed([f"{answer} in {counts[answer]}" for answer in RISING if counts[answer]])
    count = Finding("seeds", "Of {seeds} seeds: {tally}.", seeds=str(len(asked)), tally=tally)
    are_alike = len(counts) == 1 and (
        worst.answer != YES or not worst.judged or bool(passed)
    )  # each may pass in another class
    return replace(
        worst,
        answer=worst.answer if are_alike else MIXED,
        reason=Finding.joined([count, worst.reason]),
        holds_for=as_one(passed),
        **{name: None if np.isnan(value) else value for name, value in figures.items()},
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
        too_few = ", and a larger test set" if count > self.unsampled else ""
        return f"{count:,} more patients{self.kind} in the sample (audit.sample{too_few})"

    def shortfall(self, least: int = LEAST_PATIENTS) -> Finding | None:
        if self.count >= least:
            return None
        # In tens, and alike from 0 to 10, so that no small count can be worked out.
        lacking = 10 * math.ceil((least + 1 - self.count) / 10) if self.count > 10 else least
        few = "Too few patients to tell: under {least}. About {more} would allow an answer."
        return Finding(FEW_PATIENTS, few, least=str(least), more=self.more(lacking))


def decide(statistic: np.ndarray, margin: float, patients: Patients, least: float = -np.inf) -> Answer:
    """No statistic here is over 1, or under `least`."""
    figures, shortfall = interval(statistic, least, 1), patients.shortfall()
    if figures is None:
        undefined = Finding("undefined", "The statistic is undefined for this model.")
        return Answer(TOO_FEW, shortfall) if shortfall else Answer(UNDECIDED, undefined)
    (_, low, high), shown = figures, figures if np.isfinite(figures[1]) else figures[:1]
    if shortfall:
        return Answer(TOO_FEW, shortfall, *shown)
    if low <= margin <= high:
        way = what_would_decide(statistic, margin, patients)
        return Answer(UNDECIDED, Finding(OPEN, "The interval includes the margin. {way}", way=way), *shown)
    return Answer(YES if low > margin else NO, None, *shown)


def more_to_decide(patients: Patients, growth: float) -> Finding:
    """`growth` is how many times as many patients it would take."""
    if not growth <= _MOST_GROWTH:
        return Finding("near_the_margin", "Even {times} times the patients may not decide it.", times=str(_MOST_GROWTH))
    needed = patients.more(_rounded_up(patients.count * (growth - 1)))
    return Finding("more_would_decide", "If the estimate holds, about {needed} would decide it.", needed=needed)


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
