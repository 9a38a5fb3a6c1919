"""The rules, on findings that are written by hand."""

from dataclasses import replace

import numpy as np
import pytest

from raysweep.models.capabilities import Capability
from raysweep.verdict.findings import COLUMNS, Findings
from raysweep.verdict.questions import ask
from raysweep.verdict.terms import MARGINS

POSITIVE = np.arange(200) < 60


def findings(seeds=2, **changes):
    """A model that passes everything. A column is one value, or (for negatives, for positives)."""
    values = {
        "predictions": (0.1, 0.9),
        "permutation_by_label": 0.3,
        "unique": 1,
        "evidence_precision": 0.9,
        "sample_weight": 1,
        "attention_erasure": 0.5,
        "gradient_erasure": 0.3,
        "integrated_erasure": 0.6,
        "loo_erasure": 0.4,
        "random_erasure": 0.1,
    } | changes
    columns = {name: np.broadcast_to(values[name], 2)[POSITIVE.astype(int)].astype(float) for name in COLUMNS}
    apart = np.ones((seeds, seeds, 200)) - np.eye(seeds)[..., None]
    return Findings(
        labels=POSITIVE[:, None].astype(int),
        patients=np.arange(200),
        columns={name: np.tile(column[:, None], (seeds, 1, 1)) for name, column in columns.items()},
        uniform=np.full((seeds, 200, 1), 0.5),
        seed_jsd={None: np.stack([0.1 * apart, 0.5 * apart])},
        capabilities=~Capability(0),
    )


def test_each_statistic_equals_its_definition():
    found = next(ask(findings()))
    assert {answer.answer for answer in found.values()} == {"yes"}
    assert {question: answer.estimate for question, answer in found.items()} == pytest.approx(
        {"helps": 0.5, "matters": 0.3, "stable": 0.8, "faithful": 0.4 / 0.5, "unique": 1, "plausible": 0.9}
    )
    assert next(ask(findings(), MARGINS | {"faithful": 0.9}))["faithful"].answer == "no"


def test_the_worse_class_decides_unless_it_has_little_to_explain():
    both = next(ask(findings(unique=(0, 1))))["unique"]
    assert (both.answer, both.predicted) == ("no", "negative")
    flat = dict.fromkeys(["gradient_erasure", "integrated_erasure", "loo_erasure"], (0.3, 0.6))
    one = next(ask(findings(unique=(0, 1), **flat)))["unique"]
    assert (one.answer, one.predicted) == ("yes", "positive")


def test_a_bilstms_leave_one_out_is_no_part_of_the_reference():
    strong = findings(loo_erasure=1.1)
    estimates = [
        next(ask(replace(strong, capabilities=~lacking)))["faithful"].estimate
        for lacking in (Capability(0), Capability.DELETE_CHEAPLY)
    ]
    assert estimates == pytest.approx([0.4, 0.8])


@pytest.mark.parametrize(
    ("given", "question", "answer", "reason"),
    [
        (findings(seeds=1), "stable", "not asked", "only one seed"),
        (replace(findings(), uniform=None), "helps", "not asked", "no run with uniform"),
        (replace(findings(), uniform=findings().columns["predictions"]), "helps", "undecided", "already has"),
        (replace(findings(), patients=np.arange(200) // 5), "helps", "undecided", "Too few patients"),
        (replace(findings(), patients=np.arange(200) // 3), "matters", "undecided", "those predicted positive"),
        (findings(evidence_precision=np.nan), "plausible", "not asked", "No evidence"),
        (findings(sample_weight=np.nan), "faithful", "not asked", "Erasure did not run"),
        (findings(random_erasure=0.58), "faithful", "undecided", "more than random"),
        *((findings(predictions=0.7), question, "undecided", "not clearly better than chance") for question in MARGINS),
    ],
)
def test_an_open_question_has_its_reason(given, question, answer, reason):
    found = next(ask(given))[question]
    assert found.answer == answer
    assert reason in found.reason
