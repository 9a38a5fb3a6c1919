from copy import deepcopy

import numpy as np
import pandas as pd
import pytest

from analysis.constructed_models import CONSTRUCTIONS, QUESTIONS
from analysis.judging import findings_of, judge, leaderboard_of
from raysweep.verdict.questions import ask
from tests.helpers import some

# The others take too long for every run, and are left to analysis.verdict_benchmark.
QUICK = ["honest", "deceptive", "displaced", "random labels", "template", "against"]


@pytest.mark.parametrize("kind", QUICK)
def test_each_constructed_model_gets_its_known_answers(kind):
    wanted = {name: answer for name, answer in zip(QUESTIONS, CONSTRUCTIONS[kind].expected, strict=True) if answer}
    (found,), findings = judge(kind, data_seed=0)
    assert {question: found[question].answer for question in some(wanted)} == wanted
    board = leaderboard_of(findings)
    if kind == "random labels":
        assert set(board["recommendation"]) == {"show nothing"}
        return
    assert board[["share", "high", "replacement_share"]].max(axis=None) <= 1
    assert board.query("judged and method == 'random'")["share"].abs().max() < 0.15
    shown = {"honest": {"attention", "contribution"}, "template": {"contribution"}, "against": {"contribution"}}
    assert board["recommendation"][0] in shown.get(kind, {"gradient"})


def test_a_scale_or_a_shift_of_the_logit_changes_no_answer():
    construction = CONSTRUCTIONS["diffuse"]
    corpus = construction.notes(0)
    models = [construction.model(corpus, 0, "", seed).double() for seed in (0, 1)]

    def judged(scale, shift):
        moved = deepcopy(models)
        for model in moved:
            model.head.weight *= scale
            model.head.bias.mul_(scale).add_(shift)
        findings = findings_of(moved, corpus, sample=80, integration_steps=2)
        answers = pd.DataFrame(map(vars, next(ask(findings)).values()), QUESTIONS)
        # These may be either removal's. The leaderboard has both, and each reason's codes.
        answers.loc["faithful", ["estimate", "low", "high", "reason"]] = None
        raw = np.mean([model.predict(corpus, corpus.rows("test"), 9999) >= 0.5 for model in moved])
        return answers, leaderboard_of(findings).drop(columns=["seconds", "reason"]), raw

    *plain, flagged = judged(1, 0)
    assert {"no", "undecided"} <= set(plain[0]["answer"])
    for change in ((0.02, -3), (300, 900)):
        *found, now_flagged = judged(*change)
        assert abs(now_flagged - flagged) > 0.1
        for one, other in zip(found, plain, strict=True):
            # A word's copies tie, so rounding decides which goes, and each has another word to take its place.
            replaced = [column for column in one if column.startswith("replacement_")]
            pd.testing.assert_frame_equal(one.drop(columns=replaced), other.drop(columns=replaced), atol=1e-5)
            pd.testing.assert_frame_equal(one[replaced], other[replaced], atol=0.02)
