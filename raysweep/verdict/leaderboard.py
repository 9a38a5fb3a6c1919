"""One checkpoint's explanation methods side by side: how far each gets from chance to the limit, and which to show."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from raysweep._util.arrays import LEAST_AUC
from raysweep._util.columns import Row
from raysweep.audit.drops import CHANCE, LIMIT
from raysweep.audit.methods import METHODS
from raysweep.findings import Finding
from raysweep.verdict.answers import Answer, Patients, decide, what_would_decide, worse_of
from raysweep.verdict.audited import Audited
from raysweep.verdict.bootstrap import Bootstrap, interval, over_patients, ratio
from raysweep.verdict.terms import (
    AT_CHANCE,
    COVERAGE,
    COVERS_SOME,
    COVERS_UNDER_HALF,
    MAY_BE_REVERSED,
    NO,
    NOT_ASKED,
    NOTHING,
    UNDECIDED,
    YES,
)

LEAST_ROOM = 0.05
DELETION, REPLACEMENT = "drop", "replacement_drop"
_FLAT = Finding(
    "flat",
    "No choice of units moves the output by {room} more than a random one does, so more patients would not decide it.",
    room=str(LEAST_ROOM),
)
CONTROL = "random"
_NEARLY_ALL = 0.95
NEGLIGIBLE = 0.01
"""A difference in share. Without it, 1.000 against 0.999 on every document would buy a method of 30 times the cost."""


class Shares:
    """For one checkpoint, or for a configuration's seeds together. Arrays are (seeds, documents)."""

    def __init__(self, audited: Audited, label: int, bootstrap: Bootstrap) -> None:
        self.bootstrap, self.drops, self.truth = bootstrap, audited.drops.get(label, {}), audited.labels[:, label]
        self.columns = {name: values[..., label] for name, values in audited.columns.items()}
        positive = self.columns["predicted_positive"] == 1
        self.classes = {"negative": ~positive, "positive": positive}
        self._seeds_key = audited.seeds_key
        self._limits: dict[tuple[bytes, str], np.ndarray] = {}
        sampled = [name for name in self.classes if self.drops and self.weights(LIMIT, name).any()]
        self.limits = {name: self.mean(LIMIT, self.weights(LIMIT, name))[0] for name in sampled}
        # Where deleting changes little, as in a note with no finding, there is nothing to point at.
        largest = max(self.limits.values(), default=0)
        self.judged = [name for name, limit in self.limits.items() if limit >= min(largest, largest / 2)]

    @cached_property
    def auc(self) -> np.ndarray:
        return self.bootstrap.roc_auc(self.truth, self.columns["log_odds"])

    @cached_property
    def obstacle(self) -> Finding | None:
        """Why nothing about this label can be answered."""
        if (auc := interval(over_patients(self.auc))) is None:
            return Finding("one_class", "The test set has only one class. It needs patients of the other.")
        if auc[2] < 1 - LEAST_AUC:
            worse = "The model is not clearly better than chance: its ROC AUC is at most {high:.2f}. {way}"
            return Finding(AT_CHANCE, worse, high=auc[2], way=MAY_BE_REVERSED)
        if auc[1] <= LEAST_AUC:
            hopeful = auc[0] > LEAST_AUC
            return Finding(
                AT_CHANCE,
                "The model is not clearly better than chance: its ROC AUC may be as low as {low:.2f}, and must be over "
                "{least}. {way}",
                low=auc[1],
                least=str(LEAST_AUC),
                way=what_would_decide(over_patients(self.auc), LEAST_AUC, self.everyone)
                if hopeful
                else "Train a better one.",
            )
        if not (self.columns["calibration_slope"] > 0).all():
            few = "The model cannot be calibrated: that needs more {split} patients of each class."
            return Finding("uncalibrated", few, split="test" if self.columns["cross_fitted"].any() else "validation")
        counts = (self.patients(name) for name in self.judged or self.classes)
        return max(counts, key=lambda patients: patients.count).shortfall()

    @property
    def everyone(self) -> Patients:
        return self.among(np.ones((1, len(self.truth)), bool))

    def among(self, members: np.ndarray, kind: str = "") -> Patients:
        return Patients(self.bootstrap.patients(members), kind, seeds_key=self._seeds_key)

    def patients(self, predicted: str, method: str | None = None) -> Patients:
        """The test set's, or those in a method's sample."""
        weights = self.classes[predicted] if method is None else self.weights(method, predicted)
        count = self.bootstrap.patients(weights > 0)
        unsampled = self.bootstrap.patients(self.classes[predicted]) - count if weights.max() > 1 else 0
        return Patients(count, f" predicted {predicted}", unsampled, self._seeds_key)

    def weights(self, method: str, predicted: str) -> np.ndarray:
        return np.nan_to_num(self.drops[method].weight) * self.classes[predicted]

    def coverage(self, method: str) -> float:
        """The share of the judged classes' documents that a method's sample stands for."""
        own, whole = (sum(self.weights(one, name).sum() for name in self.judged) for one in (method, LIMIT))
        return own / whole

    def mean(self, method: str, weights: np.ndarray, removal: str = DELETION) -> np.ndarray:
        return self.bootstrap.mean(getattr(self.drops[method], removal), weights)

    def share(self, method: str, weights: np.ndarray, removal: str = DELETION) -> np.ndarray:
        own, chance = (self.mean(name, weights, removal) for name in (method, CHANCE))
        return np.minimum(ratio(own - chance, self.limit(weights, removal) - chance), 1)

    def limit(self, weights: np.ndarray, removal: str) -> np.ndarray:
        """The best deletion's units need not be the best to replace, so there a method that does better sets it."""
        rivals = [name for name in METHODS if name in self.drops and removal == REPLACEMENT]
        if (key := (weights.tobytes(), removal)) not in self._limits:
            self._limits[key] = np.fmax.reduce([self.mean(name, weights, removal) for name in (LIMIT, *rivals)])
        return self._limits[key]

    def checks(self, method: str, predicted: str, margin: float) -> tuple[Answer, Answer]:
        """By deletion, and by replacement."""
        weights, patients = self.weights(method, predicted), self.patients(predicted, method)

        def check(removal: str) -> Answer:
            answer = decide(self.share(method, weights, removal), margin, patients)
            if self.limit(weights, removal)[0] - self.mean(CHANCE, weights, removal)[0] < LEAST_ROOM:
                # A ratio of two figures so near 0 could be anything.
                return Answer(UNDECIDED, patients.shortfall() or _FLAT)
            return answer

        return check(DELETION), check(REPLACEMENT)

    def answer(self, method: str, predicted: str, margin: float) -> Answer:
        return agreed(*self.checks(method, predicted, margin))


def agreed(deletion: Answer, replacement: Answer) -> Answer:
    """Deletion's answer stands only if replacement gives it too."""
    if deletion.answer in (UNDECIDED, replacement.answer):
        return deletion
    reason = Finding(
        "operators_differ",
        "Deleting units says {deleted}, but replacing them by another patient's says {replaced}{share}. {way}",
        deleted=deletion.answer,
        replaced=replacement.answer,
        share=""
        if replacement.estimate is None
        else Finding("", ", with a share of {share:.2f}", share=replacement.estimate),
        way=replacement.reason or "They conflict, so more patients would not decide it.",
    )
    return replace(deletion, answer=UNDECIDED, reason=reason)


@dataclass(frozen=True)
class _Entrant:
    method: str
    passes: float
    """Infinite for a supplied explanation, whose cost is unknown."""
    worse: Answer
    """In the worse of the judged classes."""


def leaderboard(shares: Shares, margin: float, not_asked: Mapping[str, str] | None = None) -> Iterator[Row]:
    """One label's rows, by predicted class and method. `not_asked` says why some methods have no figures."""
    methods = [name for name in METHODS if name in shares.drops]
    methods += sorted(shares.drops.keys() - {*METHODS, CHANCE, LIMIT})
    checks = {(method, name): shares.checks(method, name, margin) for name in shares.limits for method in methods}
    answers = {key: agreed(*both).undecided(shares.obstacle) for key, both in checks.items()}
    entrants = [
        _Entrant(
            method,
            np.nan_to_num(_mean(shares, method, "passes", *shares.judged), nan=np.inf),
            worse_of(answers[method, name] for name in shares.judged),
        )
        for method in methods
        if method != CONTROL
    ]
    chosen, advice = _recommend(shares, entrants)
    shared: Row = {"recommendation": chosen or NOTHING, "advice": advice, "advice_codes": advice.codes}
    shared |= {"cross_fitted": bool(shares.columns["cross_fitted"].any())}
    for (method, name), (deletion, replacement) in checks.items():
        if not (weights := shares.weights(method, name)).any():
            continue
        means = {"drop": method, "chance": CHANCE, "limit": LIMIT}
        figures = {column: shares.mean(whose, weights)[0] for column, whose in means.items()}
        figures |= {column: _mean(shares, method, column, name) for column in ("seconds", "passes")}
        for prefix, check in (("", deletion), ("replacement_", replacement)):
            figures |= {f"{prefix}share": check.estimate, f"{prefix}low": check.low, f"{prefix}high": check.high}
        yield (
            {column: None if value is None or np.isnan(value) else value for column, value in figures.items()}
            | {
                "predicted": name,
                "method": method,
                "judged": name in shares.judged,
                "recommended": method == chosen,
                "patients": int(shares.patients(name, method).count),
                "unexplained": None if method == CONTROL else int((shares.drops[method].blank[weights > 0] == 1).sum()),
                "answer": answers[method, name].answer,
            }
            | answers[method, name].reason_columns
            | shared
        )
    for name, (method, reason) in product(shares.limits, (not_asked or {}).items()):
        absent = {"judged": False, "recommended": False, "patients": 0, "answer": NOT_ASKED}
        yield {"predicted": name, "method": method} | absent | Answer.not_asked(reason).reason_columns | shared


def _recommend(shares: Shares, entrants: list[_Entrant]) -> tuple[str | None, Finding]:
    if shares.obstacle:
        return None, shares.obstacle
    if passing := [one for one in entrants if one.worse.answer == YES]:
        best = max(passing, key=lambda one: one.worse.merit)
        level = (one for one in passing if one is best or not _is_below(shares, one.method, best.method))
        chosen = min(level, key=lambda one: (one.passes, -one.worse.merit[1]))
        if chosen is best:
            why = Finding("best", "It has the best share of those that pass.")
        else:
            why = Finding(
                "cheaper", "It passes, is not clearly below the best ({best}), and costs less.", best=best.method
            )
        if (covered := shares.coverage(chosen.method)) < _NEARLY_ALL:
            code = COVERS_UNDER_HALF if covered < 0.5 else COVERS_SOME
            why = Finding.joined([why, Finding(code, "Its file covers {part}", part=COVERAGE[code])])
        return chosen.method, why
    if (nearest := max(entrants, key=lambda one: one.worse.merit, default=None)) is None:
        return None, Finding("no_method", "No method could be tried on this model.")
    if nearest.worse.answer == NO:
        return None, Finding("all_fail", "Every method that was tried fails.")
    doubt = "No method clearly passes. The nearest is {method}. {reason}"
    return None, Finding("none_passes", doubt, method=nearest.method, reason=nearest.worse.reason)


def _is_below(shares: Shares, method: str, best: str) -> bool:
    """By the paired difference of their shares in the worse judged class, on the documents that both explain."""
    sampled_as = best if method in METHODS else method
    both = ~np.isnan(shares.drops[method].drop + shares.drops[best].drop)
    weights = [shares.weights(sampled_as, name) * both for name in shares.judged]
    own, its = (np.min([shares.share(one, some) for some in weights], axis=0) for one in (method, best))
    found = interval(own - its)
    return found is not None and found[2] < -NEGLIGIBLE


def _mean(shares: Shares, method: str, field: str, *classes: str) -> float:
    weights = sum(shares.weights(method, name) for name in classes)
    return shares.bootstrap.mean(getattr(shares.drops[method], field), np.asarray(weights))[0]
