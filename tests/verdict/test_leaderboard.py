"""Which method is recommended, on findings that are written by hand."""

import pytest

from analysis.judging import leaderboard_of
from tests.verdict.by_hand import findings


@pytest.mark.parametrize(
    ("given", "wanted", "why"),
    [
        ({"drops": {"integrated": 0.6}}, "integrated", "best share"),
        ({"drops": {"attention": 0.598, "integrated": 0.6}}, "attention", "costs less"),
        ({"drops": {"attention": 0.48, "integrated": 0.5}, "noise": 0.06}, "attention", "costs less"),
        ({"drops": {"attention": 0.48, "integrated": 0.5}}, "integrated", "best share"),
        ({"drops": {"attention": 0.598, "contribution": 0.6}}, "contribution", "best share"),
        ({"drops": {"attention": (0.2, 0.6), "gradient": 0.45}}, "gradient", "best share"),
        ({"drops": {"attention": (0.1, 0.6), "gradient": 0.45, "limit": (0.2, 0.6)}}, "attention", "best share"),
        ({"drops": {"attention": (0.5, 0.6), "gradient": (0.6, 0.45)}}, "attention", "best share"),
        ({"drops": {"gradient": 0.6}, "replaced": {"gradient": 0.2}}, "attention", "best share"),
        ({"drops": {"shap": 0.6, "integrated": 0.6}}, "integrated", ""),
        ({"drops": {"shap": 0.6}}, "shap", "best share"),
        ({"drops": {"attention": 0.2, "random": 0.6}}, "show nothing", "Every method"),
        ({"drops": {"attention": 0.37}, "noise": 0.4}, "show nothing", "nearest is attention. Its share is not"),
        ({"drops": {"attention": 0.2, "shap": 0.6}, "covered": 12}, "show nothing", "Every method"),
        ({"size": 50}, "show nothing", "Too few patients"),
        ({"log_odds": 0}, "show nothing", "better than chance"),
    ],
)
def test_the_cheapest_that_passes_everywhere_and_is_not_below_the_best(given, wanted, why):
    board = leaderboard_of(findings(seeds=1, **given))
    assert set(board["recommendation"]) == {wanted}
    assert set(board.loc[board["recommended"], "method"]) == {wanted} - {"show nothing"}
    assert why in board["advice"][0]


def test_a_method_that_replaces_better_than_the_best_deletion_sets_that_limit_unless_it_is_supplied():
    def share(rival):
        board = leaderboard_of(findings(seeds=1, drops={rival: 0.5}, replaced={rival: 0.9}))
        return board.query("method == 'attention'")["replacement_share"].tolist()

    assert (share("gradient"), share("shap")) == (pytest.approx([0.5, 0.5]), pytest.approx([0.8, 0.8]))


def test_advice_to_show_a_file_that_covers_few_notes_says_so():
    assert "covers" not in leaderboard_of(findings(seeds=1, drops={"shap": 0.6}))["advice"][0]
    given = findings(seeds=1, drops={"shap": 0.6}, covered=250)
    assert "Its file covers under half of the judged notes" in leaderboard_of(given)["advice"][0]


def test_no_method_is_marked_in_a_class_that_the_advice_does_not_cover():
    board = leaderboard_of(findings(seeds=1, drops={"attention": (0.02, 0.6), "limit": (0.2, 0.6)}))
    assert board[["predicted", "judged", "recommended"]].to_numpy().tolist() == [
        ["negative", False, False],
        ["positive", True, True],
    ]


def test_a_clear_case_ends_early_a_close_one_goes_on_and_a_failed_method_is_stopped():
    def patients(attention, **keys):
        given = findings(seeds=1, size=3000, noise=0.15, drops={"attention": attention, "gradient": 0.1}, **keys)
        return leaderboard_of(given).query("predicted == 'positive'").set_index("method")["patients"].to_dict()

    assert patients(-0.2) == {"attention": 20, "gradient": 20}
    assert patients(0.36) == {"attention": 320, "gradient": 20}
    assert patients(0.36, cap=200)["attention"] == 100
