"""Analyses ask what a model can do, and take its link from it."""

import numpy as np
import pytest
from scipy.special import softmax

from raysweep.audit.analyses import ANALYSES
from raysweep.audit.documents import Extras, as_spans
from raysweep.audit.methods import METHODS
from raysweep.audit.run import audit_documents
from raysweep.cards.card import Card
from raysweep.families import FAMILIES
from raysweep.models.capabilities import Capability, Model
from raysweep.models.link import SIGMOID, SOFTMAX, Sigmoid
from raysweep.models.pooled import ATTENTION
from tests.helpers import (
    EVERY_ENCODER,
    SETTINGS,
    WORDS,
    assert_same_rows,
    calibration_of,
    distinct_words,
    held_out,
    small_model,
    some,
    word_scores,
)

OF_POOLED_MODELS = [name for name, one in ANALYSES.items() if one.needs in ATTENTION["dot"].capabilities]
WEIGHTS = np.random.default_rng(0).normal(size=(WORDS, 3))


class Counts(Model):
    """A black box with exclusive classes. It has no torch, no attention and no sigmoid."""

    labels = 3
    link = SOFTMAX

    def logits_of(self, documents, token_cap):
        return np.array([WEIGHTS[units].sum(axis=0) / 3 for units in documents])


def audit(model, name, texts, **extras):
    everyone, extras["calibration"] = np.arange(len(texts)), calibration_of(model, texts)
    return audit_documents(model, held_out(texts), everyone, {name: SETTINGS}, token_cap=99, extras=Extras(**extras))[
        name
    ]


def test_a_model_that_only_scores_gets_erasure_by_the_methods_that_need_no_more():
    (text,) = distinct_words(20)
    (row,) = audit(Counts(), "erasure", [text])

    def output(units):
        return softmax(WEIGHTS[units].sum(axis=0) / 3)[1]

    order = np.argsort([-abs(output(text) - output(np.delete(text, unit))) for unit in range(20)])
    changes = [abs(output(text) - output(np.delete(text, order[:count]))) for count in (1, 1, 2, 4, 10)]
    assert row["loo_erasure"][1] == pytest.approx(np.mean(changes))
    assert {name for name in METHODS.keys() - {"overlap"} if row[f"{name}_erasure"][1] is not None} == {"loo", "random"}
    assert "overlap_erasure" not in row  # it is of generated text alone
    (row,) = audit(Counts(), "drops", [text])
    drops = {record["method"]: record["drop"] for record in row["drops"] if record["label"] == 1}
    assert drops["limit"] >= drops["loo"] > max(drops["random"], drops["chance"])

    spans = as_spans([(0, 1, unit, unit + 1, 0, 20 - rank) for rank, unit in enumerate(order)])
    ((explained,),) = (found["explained"] for found in audit(Counts(), "explanations", [text], explanations=spans))
    assert (explained["erasure"], explained["tau"]) == (pytest.approx(np.mean(changes)), None)


@pytest.mark.parametrize("name", sorted(ANALYSES.keys() - {"erasure", "drops", "explanations", "calibrated"}))
def test_an_analysis_refuses_a_model_that_lacks_its_capability(name):
    with pytest.raises(ValueError, match=f"'{name}' needs .*(ATTENTION|LINEAR_HEAD|SPECIAL_TOKENS)"):
        audit(Counts(), name, distinct_words(5))


class Steeper(Sigmoid):
    """σ(2x)"""

    def __call__(self, logits):
        return super().__call__(2 * logits)

    def log_odds(self, logits):
        return 2 * logits

    def slope_at(self, probabilities):
        return 2 * super().slope_at(probabilities)

    def slab(self, logits, epsilon):
        return SIGMOID.slab(2 * logits, epsilon) / 2


@pytest.mark.parametrize("name", OF_POOLED_MODELS)
def test_every_analysis_follows_the_models_link(name):
    """Doubling the head is the same model as doubling inside the link."""
    doubled, linked = (small_model("bilstm", "additive", labels=2).requires_grad_(False) for _ in range(2))
    doubled.head.weight *= 2
    doubled.head.bias *= 2
    linked.link = Steeper()
    spans = {"evidence": as_spans([[0, 0, 3, 5]]), "explanations": as_spans([[0, 1, 3, 5, 0, 1.0]])}
    found, wanted = (
        audit(model, name, distinct_words(19, 12), word_scores=word_scores(), **spans) for model in (linked, doubled)
    )
    if name == "explanations":
        found, wanted = found[0]["explained"], wanted[0]["explained"]
    assert_same_rows(found, wanted, tolerance=1e-4)


@pytest.mark.parametrize("name", sorted(set(OF_POOLED_MODELS) - {"explanations"}))
def test_an_analysis_gives_the_columns_that_it_declares(name):
    (row,) = audit(small_model("cnn", "dot"), name, distinct_words(9), word_scores=word_scores())
    declared = {column.name for column in (*ANALYSES[name].columns, *ANALYSES[name].unit_columns)}
    assert set(some(row)) == {*declared, *ANALYSES[name].listed}


@pytest.mark.parametrize("attention", ATTENTION)
@pytest.mark.parametrize("encoder", EVERY_ENCODER)
def test_a_model_can_do_what_its_trial_was_planned_for(encoder, attention):
    names = {"trial_id": "", "config_id": "", "task": "", "family": "pooled", "by": "words"}
    trial = FAMILIES["pooled"].describe(Card(**names, encoder=encoder, attention=attention, seed=0, settings={}))
    model = small_model(encoder, attention)
    assert trial.capabilities == model.capabilities | Capability.RETRAIN
    if Capability.EXPOSE_ATTENTION in model.capabilities:
        passes = list(model.read(held_out(distinct_words(9)), np.array([0]), 99))
        assert len(passes) == (3 if Capability.ATTEND_PER_LABEL in model.capabilities else 1)
