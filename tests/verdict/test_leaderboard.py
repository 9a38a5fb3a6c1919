"""Which method is recommended, on findings that are written by hand."""

import numpy as np
import pytest

from analysis.judging import leaderboard_of
from tests.verdict.by_hand import findings


@pytest.mark.parametrize(
    ("given", "wanted", "why"),
    [
        ({"drops": {"integrated": 0.6}}, "integrated", "best share"),
        ({"drops": {"attention": 0.598, "integrated": 0.6}}, "attention", "costs less"),
        ({"drops": {"attention": 0.48, "integrated": 0.5}, "noise": 0.2}, "attention", "costs less"),
        ({"drops": {"attention": 0.48, "integrated": 0.5}}, "integrated", "best share"),
        ({"drops": {"attention": 0.598, "contribution": 0.6}}, "contribution", "best share"),
        ({"drops": {"attention": (0.2, 0.6), "gradient": 0.45}}, "gradient", "best share"),
        ({"drops": {"attention": (0.1, 0.6), "gradient": 0.45, "limit": (0.2, 0.6)}}, "attention", "best share"),
        ({"drops": {"attention": (0.5, 0.6), "gradient": (0.6, 0.45)}}, "attention", "best share"),
        ({"drops": {"gradient": 0.6}, "replaced": {"gradient": 0.2}}, "attention", "best share"),
        ({"drops": {"shap": 0.6, "integrated": 0.6}}, "integrated", ""),
        ({"drops": {"shap": 0.6}}, "shap", "best share"),
        ({"drops": {"attention": 0.2, "random": 0.6}}, "show nothing", "Every method"),
        ({"drops": {"attention": 0.37}, "noise": 0.2}, "show nothing", "nearest is attention. The interval"),
        ({"size": 70}, "show nothing", "Too few patients"),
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
    given = findings(seeds=1, size=400, drops={"shap": 0.6})
    assert "covers" not in leaderboard_of(given)["advice"][0]
    given.drops[0]["shap"].weight[:, 150:] = np.nan
    assert "Its file covers under half of the judged notes" in leaderboard_of(given)["advice"][0]


def test_a_share_is_a_ratio_of_weighted_means():
    given, rng = findings(seeds=1, noise=0.1), np.random.default_rng(0)
    weights, limits = rng.integers(0, 4, 200), rng.uniform(0.9, 1, 200)
    for drops in given.drops[0].values():
        drops.weight[:] = weights
    given.drops[0]["limit"].drop[:] = limits
    weights = weights * given.labels[:, 0]
    row = leaderboard_of(given).query("predicted == 'positive'").iloc[0]
    assert row["share"] == pytest.approx(
        weights @ (given.drops[0]["attention"].drop[0] - 0.1) / (weights @ (limits - 0.1))
    )
    assert row["patients"] == np.count_nonzero(weights)
