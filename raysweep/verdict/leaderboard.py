"""One checkpoint's explanation methods side by side, as rows: for everyone, and for each subgroup."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.special import ndtri

from raysweep._util.arrays import LEAST_AUC
from raysweep._util.columns import Row
from raysweep.audit.analyses.drops import CHANCE, LIMIT, SIGNED_ATTENTION
from raysweep.audit.methods import method_name
from raysweep.findings import Finding
from raysweep.limits import LEAST_COUNT
from raysweep.verdict.advice import Advice, worse
from raysweep.verdict.answers import Answer
from raysweep.verdict.bootstrap import Bootstrap, patients_error
from raysweep.verdict.looks import Board, Level, Looks
from raysweep.verdict.shares import LAST_ALPHA, Tested, gap
from raysweep.verdict.terms import (
    AT_CHANCE,
    ATTENTION_FAILS_HERE,
    CONTROL,
    COVERAGE,
    COVERS_SOME,
    COVERS_UNDER_HALF,
    FAILS_HERE,
    NO,
    NOT_ASKED,
    NOTHING,
    OVERLAP,
    UNSIGNED,
    YES,
)

_NEARLY_ALL = 0.95
_UNSIGNED = Finding(
    UNSIGNED,
    "It fails only because it has no sign: it passes once the units that speak against the prediction are left out.",
)


def answers_of(board: Board, method: str, obstacle: Finding | None) -> dict[str, Answer]:
    """By predicted class."""
    answers = {name: tested.answer.undecided(obstacle) for name, tested in board.tests[method].items()}
    for name, signed in board.tests.get(SIGNED_ATTENTION, {}).items() if method == "attention" else ():
        if name in answers and (answers[name].answer, signed.answer.answer) == (NO, YES):
            answers[name] = replace(answers[name], reason=Finding.joined([answers[name].reason, _UNSIGNED]))
    return answers


def leaderboard(looks: Looks, not_asked: Mapping[str, str] | None = None) -> Iterator[Row]:
    """One label's rows, by predicted class and method. `not_asked` says why some methods have no figures."""
    board, advice = looks.board, _with_coverage(looks)
    yield from _rows(board, advice, looks.obstacle)
    for name, (method, reason) in product(board.samples, (not_asked or {}).items()):
        absent = {"judged": False, "recommended": False, "patients": 0, "answer": NOT_ASKED}
        why = Answer.not_asked(reason).reason_columns
        yield {"predicted": name, "method": method} | absent | why | _advice_columns(advice)


def subgroup_leaderboard(looks: Looks, bootstrap: Bootstrap, truth: np.ndarray, log_odds: np.ndarray) -> Iterator[Row]:
    """The advice is everyone's, unless its method clearly fails in a level or the model has no skill there."""
    owners = looks.pool.patients[: len(truth)]

    def in_test(level: Level) -> np.ndarray:
        """The true labels, and −1 outside it."""
        return np.where(level.members[: len(truth)], truth, -1)

    def can_be_scored(level: Level) -> bool:
        return all(len(np.unique(owners[in_test(level) == label])) >= LEAST_COUNT for label in (0, 1))

    scored, overall = sum(map(can_be_scored, looks.pool.levels)), bootstrap.roc_auc(truth, log_odds[None])[0]
    for level, board in looks.by_level:
        advice, row = _with_coverage(looks), {"subgroup": level.subgroup, "level": level.name, "roc_auc": None}
        against = list(_failures(looks.board, board))
        if can_be_scored(level):
            auc = bootstrap.roc_auc(in_test(level), log_odds[None])
            row["roc_auc"], high = auc[0], auc[0] - ndtri(LAST_ALPHA / scored) * patients_error(auc)
            # Among many small levels, one would be near 0.5 by luck.
            if auc[0] <= LEAST_AUC and high < overall and not looks.obstacle:
                no_skill = (
                    "The model is clearly worse here, and may be no better than chance: its ROC AUC is {auc:.2f}."
                )
                against.append(Finding(AT_CHANCE, no_skill, auc=auc[0]))
        if {finding.code for finding in against} - {ATTENTION_FAILS_HERE}:
            advice = Advice(None, Finding.joined(against))
        elif against:
            advice = replace(advice, why=Finding.joined(against))
        yield from (row | own for own in _rows(board, advice, looks.obstacle))


def _failures(everyone: Board, level: Board) -> Iterator[Finding]:
    """Of the advised method, and of attention where that passed for everyone too."""
    if not (advised := everyone.advice.method):
        return
    fails = "Here, {method} fails among those predicted {predicted}. {reason}"
    for method, code in ({"attention": ATTENTION_FAILS_HERE} | {advised: FAILS_HERE}).items():
        overall = worse(everyone.tests[method], everyone.judged) if method in everyone.tests else None
        if not overall or overall.answer != YES:
            continue
        classes = [name for name in everyone.advice.holds_for if overall.holds_for in (name, "both")]
        if (answer := worse(level.tests[method], classes)).answer == NO:
            yield Finding(code, fails, method=method_name(method), predicted=answer.predicted, reason=answer.reason)


def _rows(board: Board, advice: Advice, obstacle: Finding | None) -> Iterator[Row]:
    methods = {method: answers_of(board, method, obstacle) for method in board.tests if method != SIGNED_ATTENTION}
    for name, method in product(board.samples, methods):
        if name in methods[method] and len((tested := board.tests[method][name]).sample.documents):
            answer = methods[method][name]
            row = {"predicted": name, "method": method, "judged": name in board.judged, "answer": answer.answer}
            row["recommended"] = method == advice.method and name in advice.holds_for
            row |= _over_overlap(tested, board.tests[OVERLAP][name]) if OVERLAP in board.tests else {}
            yield row | _figures(tested) | answer.reason_columns | _advice_columns(advice)


def _figures(tested: Tested) -> Row:
    means = {"chance": tested.values("drop", CHANCE), "limit": tested.values("drop", LIMIT)}
    means |= {field: tested.values(field) for field in ("drop", "seconds", "passes")}
    row: Row = {column: None if np.isnan(values).any() else values.mean() for column, values in means.items()}
    for prefix in ("", "replacement_"):
        row |= zip((f"{prefix}share", f"{prefix}low", f"{prefix}high"), tested.figures(f"{prefix}drop"), strict=True)
    unexplained = None if tested.method == CONTROL else int(tested.values("blank").sum())
    return row | {"patients": int(tested.sample.patients.count), "unexplained": unexplained}


def _over_overlap(tested: Tested, overlap: Tested) -> Row:
    """Shared words alone pass the margin, so what matters for a statement is how much better a method does."""
    both = np.intersect1d(tested.sample.documents, overlap.sample.documents)
    own, other = (tested.measured.share(method, both) for method in (tested.method, OVERLAP))
    if tested is overlap or own.is_flat or len(own.patients) < 2:
        return {}
    low, high = gap(own, other)
    return {"over_overlap": own.estimate - other.estimate, "over_overlap_low": low, "over_overlap_high": high}


def _advice_columns(advice: Advice) -> Row:
    return {"recommendation": advice.method or NOTHING, "advice": advice.why, "advice_codes": advice.why.codes}


def _with_coverage(looks: Looks) -> Advice:
    """A supplied explanation may score only some of the judged classes' test documents."""
    advice, pool = looks.board.advice, looks.pool
    if advice.method is None or advice.method not in pool.covered:
        return advice
    is_judged = np.isin(np.where(pool.positive[: pool.test_documents], "positive", "negative"), looks.board.judged)
    if (covered := pool.covered[advice.method][is_judged].mean()) >= _NEARLY_ALL:
        return advice
    code = COVERS_UNDER_HALF if covered < 0.5 else COVERS_SOME
    return replace(
        advice, why=Finding.joined([advice.why, Finding(code, "Its file covers {part}", part=COVERAGE[code])])
    )
