"""One checkpoint's explanation methods side by side, and which of them to show."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from raysweep._util.columns import Row
from raysweep.audit.methods import METHODS
from raysweep.audit.removal.drops import CHANCE, LIMIT
from raysweep.findings import Finding
from raysweep.verdict.answers import Answer, worse_of
from raysweep.verdict.bootstrap import interval
from raysweep.verdict.shares import Shares, agreed
from raysweep.verdict.terms import COVERAGE, COVERS_SOME, COVERS_UNDER_HALF, NO, NOT_ASKED, NOTHING, YES

CONTROL = "random"
_NEARLY_ALL = 0.95
NEGLIGIBLE = 0.01
"""A difference in share. Without it, 1.000 against 0.999 on every document would buy a method of 30 times the cost."""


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
