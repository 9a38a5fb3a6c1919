"""The rule for shares, against an oracle and on simulated audits whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats

from analysis.simulated_looks import answers, named_levels, simulated
from raysweep.verdict.bootstrap import Bootstrap
from raysweep.verdict.leaderboard import leaderboard, subgroup_leaderboard
from raysweep.verdict.looks import Looks, Pool, Wanted
from raysweep.verdict.shares import Drops, Share


@pytest.mark.parametrize("seed", range(5))
def test_a_bound_is_where_a_t_test_of_the_padded_patients_turns(seed):
    rng = np.random.default_rng(seed)
    rooms = rng.uniform(0.1, 0.4 + seed / 8, 25)
    gains = rooms * rng.normal(0.4, 0.3, 25)
    share, room = Share(np.arange(25), gains, rooms, is_flat=False), max(0.5, rooms.max())

    def excess(ratio, gain, side):
        errors = np.append(gains, gain) - ratio * np.append(rooms, room)
        return stats.ttest_1samp(errors, 0, alternative=side).pvalue - 0.005

    assert share.low(0.005) == pytest.approx(optimize.brentq(excess, -1, 1, (0, "greater")))
    assert share.high(0.005) == pytest.approx(optimize.brentq(excess, -1, 1, (room, "less")))


def test_an_unbounded_interval_decides_nothing():
    share = Share(np.arange(20), np.full(20, 0.1), np.tile([-1, 1.2], 10), is_flat=False)
    assert (share.low(0.025), share.high(0.025)) == (-np.inf, np.inf)


@pytest.mark.parametrize(("share", "right"), [(0.3, "no"), (0.75, "yes")])
def test_a_share_away_from_the_margin_is_decided_rightly_and_early(share, right):
    counts, patients = answers(share, 40)
    assert (dict(counts), patients < 200) == ({right: 40}, True)


@pytest.mark.parametrize("design", [{}, {"skew": 8}, {"patients": 70}])
def test_a_share_at_the_margin_seldom_passes_or_fails(design):
    counts, _ = answers(0.5, 80, **design)
    assert max(counts["yes"], counts["no"]) <= 2


def test_a_level_that_fails_is_named_and_a_sound_one_is_not():
    failing = named_levels([0.9, 0.9, 0.9, 0.1], 20)
    assert (failing["3"], failing.keys(), named_levels([0.7] * 4, 20)) == (20, {"3", "any"}, {})


def test_a_level_without_skill_is_named_only_if_it_is_clearly_below_the_rest():
    def named(separation):
        looks, rng = simulated(np.random.default_rng(0), [0.9] * 4, 600), np.random.default_rng(1)
        truth = looks.pool.positive.astype(int)
        log_odds = rng.normal(size=len(truth)) + truth * np.where(looks.pool.levels[3].members, 0, separation)
        rows = subgroup_leaderboard(looks, Bootstrap(looks.pool.patients, 1, rng), truth, log_odds)
        return {row["level"] for row in rows if "at_chance" in row["advice_codes"] and not row["recommended"]}

    assert (named(2), named(0.1)) == ({"3"}, set())


def test_attention_is_named_where_it_fails_though_another_method_is_advised():
    whole = simulated(np.random.default_rng(0), [0.95] * 5 + [-0.1])
    drops, truth = whole._measured.drops, whole.pool.positive.astype(int)
    looks = Looks(whole.pool, drops | {"contribution": drops["limit"]}, 0.5)
    rows = subgroup_leaderboard(looks, Bootstrap(looks.pool.patients, 1, np.random.default_rng(0)), truth, truth * 1.0)
    named = {
        (row["level"], row["recommendation"], *row["advice_codes"][:1])
        for row in rows
        if "best" not in row["advice_codes"]
    }
    assert named == {("5", "contribution", "attention_fails_in_subgroup")}


def test_a_first_look_that_misses_the_few_with_room_is_not_the_last():
    pool = Pool(patients=np.arange(400), positive=np.ones(400, bool), test_documents=400)
    room = np.where(np.arange(400) % 8, 0.03, 0.9)
    room[pool.sample("positive", 20).documents] = 0.03
    drops = {name: Drops(*[share * room] * 5) for name, share in {"attention": 0.95, "chance": 0, "limit": 1}.items()}
    assert Looks(pool, drops, 0.5).board.advice.method == "attention"


@pytest.mark.parametrize("seed", range(4))
def test_measuring_only_what_each_look_wants_gives_the_same_rows(seed):
    whole = simulated(np.random.default_rng(seed), [0.62, 0.7, 0.3], methods=3)
    pool, known, asked = whole.pool, {}, []
    while True:
        try:
            looks = Looks(pool, known, 0.5)
            assert looks.by_level
            break
        except Wanted as wanted:
            asked += wanted.documents.tolist()
            for name, drops in whole._measured.drops.items():
                own = known.setdefault(name, Drops(*np.full((5, len(pool.patients)), np.nan)))
                for field, values in zip(own, drops, strict=True) if name not in wanted.stopped else ():
                    field[wanted.documents] = values[wanted.documents]
    assert len(set(asked)) == len(asked) < len(pool.patients)
    columns = ("method", "predicted", "answer", "share", "patients", "recommended")
    found, wanted = ([[row[name] for name in columns] for row in leaderboard(its)] for its in (looks, whole))
    assert found == wanted


def test_validation_patients_come_after_the_test_sets_and_a_look_counts_patients():
    pool = Pool(patients=np.arange(300) // 2, positive=np.arange(300) < 1000, test_documents=60)
    first, second = (pool.sample("positive", size) for size in (20, 40))
    assert (first.patients.count, first.documents.max() < 60, second.patients.count) == (20, True, 40)
    assert set(second.documents[:60]) == set(range(60))
    assert np.array_equal(second.documents[: len(first.documents)], first.documents)
    assert len(replace(pool, patients=np.arange(300) // 100).sample("positive", 20).documents) == 80
