"""The sentences claim no more than the leaderboard does."""

from dataclasses import replace

import pandas as pd
import pytest

from raysweep.models.capabilities import Capability
from raysweep.models.pooled import ATTENTION
from raysweep.results.choices import Choice, instruction_for_labels
from raysweep.results.names import Terms
from raysweep.store.standing import merit
from raysweep.verdict.terms import AT_CHANCE, COVERS_UNDER_HALF, NOTHING

ONLY_FLAGGED = ", and only for notes that the model flags"


def choice(recommended, attention, gradient, *, judged=(True, True), codes=(), why=(), terms=None):
    """Each method's answers are for the notes predicted negative, and then positive."""
    rows = [
        {"method": method, "predicted": predicted, "answer": answer, "judged": counts}
        for method, answers in {"attention": attention, "gradient": gradient}.items()
        for predicted, answer, counts in zip(("negative", "positive"), answers.split(), judged, strict=False)
    ]
    board = pd.DataFrame(rows).assign(
        trial_id="", reason_codes=[why] * len(rows), label="sick", recommendation=recommended, advice="", share=0.5
    )
    board["advice_codes"] = [codes] * len(board)
    return Choice.of(board, terms or Terms(), is_judged=True)


@pytest.mark.parametrize(
    ("made", "instruction"),
    [
        (choice("attention", "yes yes", "yes yes"), "show attention"),
        (choice("attention", "no yes", "yes yes", judged=(False, True)), f"show attention{ONLY_FLAGGED}"),
        (choice("gradient", "yes yes", "yes yes"), "show gradient × input or attention"),
        (choice("gradient", "no yes", "yes yes"), "show gradient × input, not attention"),
        (choice("gradient", "undecided yes", "yes yes"), "show gradient × input, not attention"),
        (choice("gradient", "no yes", "yes yes", judged=(False, True)), "show gradient × input"),
        (choice("gradient", "", "undecided yes", judged=(False, True)), f"show gradient × input{ONLY_FLAGGED}"),
        (choice(NOTHING, "no yes", "yes no"), NOTHING),
    ],
)
def test_attention_is_offered_only_where_it_passed(made, instruction):
    assert made.instruction == instruction


def test_the_reason_tells_a_failure_from_a_doubt_and_from_a_model_at_chance():
    assert "misses much" in choice("gradient", "no yes", "yes yes").reason
    assert "has not been shown to find" in choice("gradient", "undecided yes", "yes yes").reason
    assert "misses" in choice(NOTHING, "no no", "no no").reason
    assert "misses" not in choice(NOTHING, "no no", "undecided yes").reason
    assert "better than chance" in choice(NOTHING, "undecided", "undecided", codes=[AT_CHANCE]).reason


def test_attentions_answer_names_its_class_and_says_where_only_a_sign_is_lacking():
    made = choice("attention", "no yes", "yes yes", judged=(False, True))
    assert made.of_attention == "yes for flagged patients; do not show it for the others"
    assert choice("attention", "yes yes", "yes yes").of_attention == "yes for all patients"
    made = choice("gradient", "no yes", "yes yes", why=["no_sign"])
    assert made.of_attention == "no for unflagged patients; yes for flagged patients"
    assert made.reason.startswith("For notes that the model does not flag, attention fails only because it has no sign")


def test_a_headline_for_several_labels_names_no_method_that_failed_for_one_of_them():
    made = [choice("attention", "yes yes", "no no"), *[choice("gradient", "no no", "yes yes")] * 4]
    headline, details = instruction_for_labels([replace(one, label=f"L{n}") for n, one in enumerate(made)], 6)
    assert (
        headline
        == "For 5 of the 6 labels, show each one's own method, as listed below. For the other label, show nothing."
    )
    assert details[:2] == ["For L0, show attention.", "For L1, L2, L3, and L4, show gradient × input, not attention."]


def test_a_supplied_explanation_keeps_its_caveat():
    assert "covers under half" in choice("gradient", "no no", "yes yes", codes=[COVERS_UNDER_HALF]).caveat
    assert choice("gradient", "no no", "yes yes").caveat is None


def test_a_series_is_spoken_of_in_its_own_terms():
    made = choice("attention", "no yes", "no no", judged=(False, True), terms=Terms("patient", "hour"))
    assert ("patients that" in made.instruction, "The hours" in made.reason) == (True, True)


def test_the_best_model_learns_its_attention_if_any_does():
    rising = [
        ("bow", "none", 0.99),
        ("cnn", "uniform", 0.9),
        ("cnn", "logodds", 0.8),
        ("cnn", "dot", 0.6),
        ("gru", "additive", 0.7),
    ]
    assert sorted(sorted(rising), key=lambda model: merit(*model)) == rising
    for name, kind in ATTENTION.items():
        is_learned = Capability.LEARN_ATTENTION in kind.capabilities
        assert merit("cnn", name, 1) == (True, not kind.is_baseline, is_learned or kind.is_baseline, 1)
