"""The softmax link, and what the adversary, `unique` and the limit can promise under it, against brute force."""

from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.special import logit, softmax

from raysweep.audit import jsd
from raysweep.audit.analyses import ANALYSES
from raysweep.audit.documents import Encoded, Extras
from raysweep.audit.limit import _best_under_link, _Step
from raysweep.models.capabilities import Model, Reading
from raysweep.models.link import SOFTMAX


class Linear(Model):
    link = SOFTMAX

    def logits_of(self, documents, token_cap):
        raise NotImplementedError

    def logits_under(self, attention):
        return attention @ self.unit_logits


def test_log_odds_and_their_slope_follow_the_probabilities():
    logits = np.random.default_rng(0).normal(size=(5, 4)) * 3
    assert SOFTMAX.log_odds(logits) == pytest.approx(logit(softmax(logits, axis=1)))
    assert SOFTMAX.log_odds(np.array([90.0, 0, 0])) == pytest.approx([90 - np.log(2), -90, -90])
    (slope,) = torch.autograd.grad(SOFTMAX.log_odds(point := torch.tensor(logits[0], requires_grad=True))[2], point)
    assert SOFTMAX.towards(2, logits[0], np.eye(4)) == pytest.approx(slope.numpy())


@pytest.mark.parametrize("classes", [2, 3, 5])
@pytest.mark.parametrize("seed", range(8))
def test_no_attention_within_epsilon_passes_the_bound_and_two_classes_are_exact(classes, seed):
    rng, model = np.random.default_rng(seed), Linear()
    attention, model.unit_logits = rng.dirichlet(np.ones(4)), rng.normal(size=(4, classes)) * 2
    logits, others = attention @ model.unit_logits, rng.dirichlet(np.full(4, 0.3), 100_000)
    reading = Reading(units=np.arange(4), logits=logits, attention=attention, unit_logits=model.unit_logits, head=model)
    (row,) = ANALYSES["adversary"].run(Encoded(model, [Extras().document(reading, 0)], None, 99, None), epsilon=0.05)
    within = others[np.abs(softmax(others @ model.unit_logits, axis=1) - softmax(logits)).max(axis=1) <= 0.05]
    assert np.abs(row["adversary_predictions"] - softmax(logits)).max() <= 0.05
    assert row["adversary_bound"] >= jsd(attention, within).max()
    if classes == 2:
        assert row["adversary_jsd"] == pytest.approx(row["adversary_bound"], abs=1e-3)

    span, reached = SOFTMAX.span(model.unit_logits), SOFTMAX.log_odds(others @ model.unit_logits)
    assert (span[0] - 1e-9 <= reached).all()
    assert (reached <= span[1] + 1e-9).all()
    assert span[1] == pytest.approx(reached.max(axis=0), abs=0.1)


def test_the_limit_comes_close_to_the_best_of_all_deletions():
    rng, shares = np.random.default_rng(0), []
    for sign in (1, -1) * 25:
        scores, logits = rng.normal(size=9), rng.normal(size=(9, 4)) * 2

        def after(removed, scores=scores, logits=logits, sign=sign):
            return sign * SOFTMAX.log_odds(softmax(np.delete(scores, removed)) @ np.delete(logits, removed, 0))[0]

        every = [after(list(removed)) for removed in combinations(range(9), 3)]
        found = after(_best_under_link(SOFTMAX, scores, logits, _Step(np.arange(9), 0, sign, 3)))
        shares.append((np.mean(every) - found) / (np.mean(every) - min(every)))
    assert np.mean(shares) > 0.97
