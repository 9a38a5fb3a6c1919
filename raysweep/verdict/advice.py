"""Which of one checkpoint's methods to show for a label: the cheapest that passes and is not below the best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from raysweep.audit.analyses.drops import SIGNED_ATTENTION
from raysweep.audit.methods import METHODS, method_name
from raysweep.findings import Finding
from raysweep.verdict.answers import Answer, worse_of
from raysweep.verdict.shares import Tested, gap
from raysweep.verdict.terms import CONTROL, NO, TOO_FEW, YES

Tests = Mapping[str, Tested]
"""One method's, by predicted class."""
NEGLIGIBLE = 0.01
"""A difference in share. Without it, 1.000 against 0.999 on every document would buy a method of 30 times the cost."""
_MOST_GIVEN_UP = 0.1  # of the best share, for a cheaper method, unless the patients run out


@dataclass(frozen=True)
class Advice:
    method: str | None
    why: Finding
    holds_for: Sequence[str] = ()
    """The predicted classes in which the method passed."""
    rivals: Sequence[str] = ()
    """The methods whose answers could yet change it."""
    is_in_doubt: bool = False
    """Whether the method may be much worse than the best."""


def worse(tests: Tests, judged: Sequence[str]) -> Answer:
    return worse_of({name: tested.answer for name, tested in tests.items()}, judged)


def advise(tests: Mapping[str, Tests], judged: Sequence[str], obstacle: Finding | None) -> Advice:
    if obstacle:
        return Advice(None, obstacle)
    entered = {name: own for name, own in tests.items() if name not in (CONTROL, SIGNED_ATTENTION)}
    answers = {method: worse(own, judged) for method, own in entered.items()}
    if not (passing := [method for method, answer in answers.items() if answer.answer == YES]):
        return Advice(None, _why_none(answers), rivals=list(entered))
    best, costs = max(passing, key=lambda name: answers[name].merit), {name: _cost(entered[name]) for name in entered}
    gaps = {name: _gap(entered[name], entered[best], judged) for name in entered if answers[name].answer != NO}
    level = [name for name, (_, high) in gaps.items() if name == best or not high < -NEGLIGIBLE]
    chosen = min((name for name in level if name in passing), key=lambda name: (costs[name], -answers[name].merit[1]))
    if chosen == best:
        why = Finding("best", "It has the best share of those that pass.")
    else:
        why = Finding(
            "cheaper", "It passes, is not clearly below the best ({best}), and costs less.", best=method_name(best)
        )
    return Advice(
        chosen,
        why,
        holds_for=[name for name, tested in entered[chosen].items() if tested.answer.answer == YES],
        rivals=[name for name in level if name == chosen or costs[name] < costs[chosen]],
        is_in_doubt=gaps[chosen][0] < -_MOST_GIVEN_UP,
    )


def _why_none(answers: Mapping[str, Answer]) -> Finding:
    if not answers:
        return Finding("no_method", "No method could be tried on this model.")
    # A supplied explanation may lack patients only because it covers few.
    answers = {
        name: answer for name, answer in answers.items() if name in METHODS or answer.answer != TOO_FEW
    } or answers
    method = max(answers, key=lambda name: answers[name].merit)
    if (nearest := answers[method]).answer == NO:
        return Finding("all_fail", "Every method that could be tested fails.")
    if nearest.answer == TOO_FEW and nearest.reason:
        return nearest.reason
    doubt = "No method clearly passes. The nearest is {method}. {reason}"
    return Finding("none_passes", doubt, method=method_name(method), reason=nearest.reason)


def _cost(tests: Tests) -> float:
    """In passes. Infinite for a supplied explanation, whose cost is unknown."""
    passes = np.concatenate([tested.values("passes") for tested in tests.values()])
    return float(np.nan_to_num(passes.mean(), nan=np.inf)) if len(passes) else np.inf


def _gap(own: Tests, best: Tests, judged: Sequence[str]) -> tuple[float, float]:
    """The 95% interval of the difference between their worse classes' shares, on the documents that both explain."""
    shared = [np.intersect1d(own[name].sample.documents, best[name].sample.documents) for name in judged]
    first, second = (
        min((tested.measured.share(tested.method, some) for some in shared), key=lambda share: share.estimate)
        for tested in (own[judged[0]], best[judged[0]])
    )
    return gap(first, second)
