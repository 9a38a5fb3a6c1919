"""Constructed models, whose right answers are known, on made-up notes and on real ones."""

from random import Random

import numpy as np
import pytest

from analysis.constructed_evidence import (
    FINDINGS,
    accuracy,
    any_finding,
    long_notes,
    marked,
    step,
    tried,
    with_findings,
    without_findings,
)
from raysweep.evidence.cases import NoteCase, StandIns
from raysweep.evidence.passages import Passages
from raysweep.evidence.rule import CONFIRMED, PARTIAL, Inquiry


def made_up(count):
    rng = Random(0)
    words = ["".join(rng.choices("bcdfgklmaeiu", k=rng.randint(3, 9))) for _ in range(300)]

    def sentence():
        return " ".join(rng.choices(words, k=rng.randint(3, 14))).capitalize() + rng.choice([". ", ". ", ".\n"])

    return ["".join(sentence() for _ in range(rng.randint(12, 20))).strip() for _ in range(count)]


@pytest.fixture(scope="module", params=["made up", "real"])
def notes(request):
    if request.param == "made up":
        return made_up(70)
    real = long_notes(request.getfixturevalue("real_data") / "tcga_pathology.csv.gz", 400)
    return [note for note in real if len(note) < 2500][:70]


def test_known_findings_are_found_exactly(notes):
    for name, model, its_notes in with_findings(notes):
        figures = accuracy(results := list(tried(model, its_notes, 25)))
        assert figures["coverage"] >= 0.85, name
        assert min(figures["precision"], figures["recall"]) >= 0.95, name
        assert max(result.calls for result in results) <= 90


def test_models_that_read_no_finding_get_none(notes):
    tiers = {name: [one.tier for one in tried(model, its, 12)] for name, model, its in without_findings(notes)}
    assert min(map(len, tiers.values())) == 12
    assert len([name for name in tiers for tier in tiers[name] if tier]) <= 1, tiers


def inquiry_of(model, text):
    note, pool = Passages.of(text), StandIns.of(made_up(40)[1:], "sentence")
    case = NoteCase(note, np.ones(len(note), bool), pool, np.ones(39, bool))
    return case, Inquiry(case, lambda texts: np.array([*map(model, texts)]), model(text))


def test_innocent_passages_at_the_top_of_a_ranking_are_left_out():
    text = marked(made_up(1)[0], FINDINGS[:1], np.random.default_rng(0))
    case, inquiry = inquiry_of(any_finding, text)
    guilty = next(number for number, passage in enumerate(Passages.of(text).texts) if FINDINGS[0] in passage)
    innocent = [number for number in range(len(case.sizes)) if number != guilty]
    outcome = inquiry.outcome([*innocent[:5], guilty, *innocent[5:]])
    assert (outcome.tier, outcome.chosen) == (CONFIRMED, [guilty])
    assert inquiry.undone(outcome) == 0


def test_a_set_that_lowers_the_risk_and_leaves_the_flag_is_partial():
    def model(text):
        return 3.0 if FINDINGS[0] in text else 0.3

    _, inquiry = inquiry_of(model, marked(made_up(1)[0], FINDINGS[:1], np.random.default_rng(0)))
    outcome = inquiry.outcome(np.argsort(-inquiry.leave_one_out()).tolist())
    assert (outcome.tier, inquiry.without(outcome.chosen)) == (PARTIAL, 0.3)


def test_most_of_a_note_is_no_small_set():
    passages = Passages.of(text := made_up(1)[0]).texts[:8]
    _, inquiry = inquiry_of(lambda text: step(any(passage in text for passage in passages)), text)
    outcome = inquiry.outcome(list(range(len(Passages.of(text)))))
    assert (outcome.tier, outcome.failed) == (None, "size")
