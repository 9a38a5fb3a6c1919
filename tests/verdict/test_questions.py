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


def sampled(size):
    """Weights that leave only 40 documents in the sample."""
    return np.where(np.arange(size) < 40, size / 40, 0)


def test_each_statistic_equals_its_definition():
    found = next(ask(findings()))
    assert {answer.answer for answer in found.values()} == {"yes"}
    assert {question: answer.estimate for question, answer in found.items()} == pytest.approx(
        {"helps": 0.5, "matters": 0.3, "stable": 0.8, "faithful": 0.4 / 0.5, "unique": 1, "plausible": 0.9}
    )
    assert next(ask(findings(), MARGINS | {"faithful": 0.9}))["faithful"].answer == "no"


def test_the_worse_class_decides_unless_it_has_little_to_explain():
    both = next(ask(findings(calibrated_unique=(0, 1), drops={"limit": (0.31, 0.6)})))["unique"]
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
        (replace(findings(), patients=np.arange(200) // 10), "helps", "undecided", "Too few patients"),
        (findings(size=70), "matters", "undecided", "About 10 more test patients predicted positive"),
        (findings(weight=sampled(200)), "faithful", "undecided", "10 more patients predicted negative in the sample"),
        (findings(weight=sampled(200)), "faithful", "undecided", "20 more patients predicted positive in the sample"),
        (findings(size=80, weight=sampled(80)), "faithful", "undecided", "(audit.sample, and a larger test set)"),
        (findings(evidence_precision=np.nan), "plausible", "not asked", "No evidence"),
        (replace(findings(), drops={}), "faithful", "not asked", "leaves out erasure"),
        (replace(findings(), drops={1: {}}), "faithful", "not asked", "audit.sample_labels to all"),
        (findings(drops={"chance": 0.58}), "faithful", "undecided", "more than a random one"),
        (findings(replaced={"attention": 0.2}), "faithful", "undecided", "Deleting units says yes, but replacing"),
        (findings(drops={"attention": 0.2}, replaced={"attention": 0.5}), "faithful", "undecided", "says yes, with"),
        (findings(calibration_slope=0), "matters", "undecided", "cannot be calibrated"),
        *((findings(log_odds=0.7), question, "undecided", "not clearly better than chance") for question in MARGINS),
    ],
)
def test_an_open_question_has_its_reason(given, question, answer, reason):
    found = next(ask(given))[question]
    assert found.answer == answer
    assert reason in found.reason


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
