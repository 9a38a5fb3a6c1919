"""The rules, on findings that are written by hand."""

import re
from dataclasses import replace

import numpy as np
import pytest

from raysweep.verdict.answers import Patients, decide
from raysweep.verdict.bootstrap import Bootstrap
from raysweep.verdict.questions import ask
from raysweep.verdict.terms import MARGINS
from tests.verdict.by_hand import findings


def test_each_statistic_equals_its_definition():
    found = next(ask(findings()))
    assert {answer.answer for answer in found.values()} == {"yes"}
    assert {question: answer.estimate for question, answer in found.items()} == pytest.approx(
        {"helps": 0.5, "matters": 0.3, "stable": 0.8, "faithful": 0.4 / 0.5, "unique": 1, "plausible": 0.9}
    )
    assert next(ask(findings(margin=0.95)))["faithful"].answer == "no"


def test_the_worse_class_decides_unless_it_has_little_to_explain():
    both = next(ask(findings(calibrated_unique=(0, 1), drops={"limit": (0.31, 0.6), "attention": (0.3, 0.5)})))[
        "unique"
    ]
    assert (both.answer, both.predicted, both.judged) == ("no", "negative", "both")
    one = next(ask(findings(calibrated_unique=(0, 1), drops={"limit": (0.29, 0.6)})))["unique"]
    assert (one.answer, one.predicted, one.judged) == ("yes", "positive", "positive")


def test_deleting_the_evidence_against_counts_against():
    found = next(ask(findings(drops={"attention": -0.5})))["faithful"]
    assert (found.answer, found.estimate) == ("no", pytest.approx(-1.2))


@pytest.mark.parametrize(
    ("given", "question", "answer", "reason"),
    [
        (findings(seeds=1), "stable", "not asked", "only one seed"),
        (findings(seeds=2), "stable", "undecided", "at least 1 more seed"),
        (replace(findings(), uniform=None), "helps", "not asked", "no run with uniform"),
        (replace(findings(), uniform=findings().columns["log_odds"]), "helps", "undecided", "already has"),
        (replace(findings(), patients=np.arange(600) // 30), "helps", "too few patients", "Too few patients"),
        (findings(size=70), "matters", "too few patients", "About 10 more test patients predicted positive"),
        (findings(size=50), "faithful", "too few patients", "About 10 more test patients predicted positive"),
        (findings(cap=24), "faithful", "too few patients", "10 more patients predicted negative in the sample"),
        (findings(cap=24), "faithful", "too few patients", "10 more patients predicted positive in the sample"),
        (findings(size=50, cap=24), "faithful", "too few patients", "(audit.sample, and a larger test set)"),
        (findings(drops={"attention": 0.36}, noise=0.3, cap=80), "faithful", "undecided", "(audit.sample"),
        (findings(drops={"attention": 0.35}, noise=0.02), "faithful", "at the margin", "within 0.1 of the margin"),
        (findings(evidence_precision=np.nan), "plausible", "not asked", "No evidence"),
        (replace(findings(), looks=[{}] * 3), "faithful", "not asked", "leaves out erasure"),
        (replace(findings(), looks=[{1: None}] * 3), "faithful", "not asked", "audit.sample_labels to all"),
        (findings(drops={"chance": 0.58}), "faithful", "undecided", "more than a random one"),
        (findings(replaced={"attention": 0.2}), "faithful", "no", "Replacing its units by another patient's gives"),
        (findings(drops={"attention": 0.2}, replaced={"attention": 0.5}), "faithful", "no", "Deleting its units gives"),
        (findings(drops={"attention": 0.2, "signed attention": 0.55}), "faithful", "no", "only because it has no sign"),
        (findings(calibration_slope=0), "matters", "undecided", "cannot be calibrated"),
        *((findings(log_odds=0.7), question, "undecided", "not clearly better than chance") for question in MARGINS),
    ],
)
def test_an_open_question_has_its_reason(given, question, answer, reason):
    found = next(ask(given))[question]
    assert found.answer == answer
    assert reason in found.reason


def test_the_figures_are_those_of_the_removal_that_decided():
    answer = next(ask(findings(drops={"attention": 0.58}, replaced={"attention": 0.35})))["faithful"]
    assert (answer.answer, answer.estimate, "replaced" in answer.reason) == ("at the margin", pytest.approx(0.5), True)


def test_a_sign_is_not_blamed_where_it_would_not_have_helped():
    given = findings(drops={"attention": 0.2, "signed attention": 0.25})
    assert "no_sign" not in next(ask(given))["faithful"].reason.codes


def test_each_checkpoint_has_its_own_answer_and_a_configuration_a_count():
    passing, for_flagged, for_others = (
        findings(seeds=1, drops={"attention": drops}).looks[0] for drops in (0.5, (0.1, 0.5), (0.5, 0.1))
    )
    only_flagged, only_others = (
        findings(seeds=1, drops={"attention": ends, "limit": ends}).looks[0] for ends in ((0.11, 0.6), (0.6, 0.11))
    )
    for looks, wanted in [
        ([for_flagged, for_others, for_flagged], ("no", 0, 3, None)),
        ([passing, for_flagged, passing], ("mixed", 2, 1, "positive")),
        ([only_flagged, only_others, only_flagged], ("mixed", 3, 0, None)),
        ([passing] * 3, ("yes", 3, 0, "both")),
    ]:
        answer = next(ask(replace(findings(), looks=looks)))["faithful"]
        assert (answer.answer, answer.seeds_yes, answer.seeds_no, answer.holds_for) == wanted


def test_no_small_count_can_be_told_from_a_shortfall():
    assert len({Patients(count).shortfall() for count in range(11)}) == 1
    assert all(count + int(re.search(r"About (\d+)", Patients(count).shortfall())[1]) >= 30 for count in range(30))


@pytest.mark.parametrize(
    ("patient_sd", "seed_sd", "seeds"), [(0.6, 0, 1), (0.6, 0.005, 3), (0.01, 0.06, 2), (0.7, 0.06, 3)]
)
def test_what_is_said_to_decide_an_answer_does_and_half_of_it_does_not(patient_sd, seed_sd, seeds):
    def answer(patients, seeds):
        def centred(count):
            values = np.linspace(-1, 1, count)
            return values / values.std(ddof=1) if count > 1 else np.zeros(1)

        values = 0.55 + patient_sd * centred(patients) + seed_sd * centred(seeds)[:, None]
        statistic = Bootstrap(np.arange(patients), seeds, np.random.default_rng(0)).mean(values, np.ones(values.shape))
        return decide(statistic, 0.5, Patients(patients))

    reason = answer(100, seeds).reason.split(" or ")[0]
    more = [
        int(found[1].replace(",", "")) if (found := re.search(rf"([\d,]+) more {kind}", reason)) else 0
        for kind in ("test", "seed")
    ]
    assert answer(int(1.3 * (100 + more[0])), seeds + more[1]).answer == "yes"
    assert answer(100 + more[0] // 2, seeds + more[1] // 2).answer == "undecided"
