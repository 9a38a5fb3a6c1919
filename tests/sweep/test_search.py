import json
import shutil

import numpy as np
import pandas as pd
import pytest

from raysweep.errors import InputError
from raysweep.jobs.search import Candidate, Search
from raysweep.space.load import Paths, load_space
from raysweep.sweep.plan import make_plan
from raysweep.sweep.searching import next_values, should_stop
from tests.forked import run_on_ray
from tests.helpers import some
from tests.tables import hourly_space, note_rows, run, tiny_space, trained

pytestmark = pytest.mark.usefixtures("blank_figures")

RANGES = {"learning_rate": {"low": 1e-4, "high": 0.1}, "hidden_size": {"low": 4, "high": 32}, "batch_size": [8, 32]}


def searches_of(space, *overrides):
    loaded, path = load_space(str(space), overrides)
    return make_plan(loaded, Paths(path, None), path.parent).manifest.of(Search)


def notes_search(folder, **keys):
    notes = {"epochs": 9, "seeds": [0, 1], "search": {"ranges": RANGES} | keys}
    return tiny_space(folder, note_rows(200), notes=notes, audit={"analyses": ["adversary"]})


def with_aucs(number, *aucs, status="unfinished", values=None):
    return Candidate(number, values or {}, status, [{"validation_roc_auc": auc} for auc in aucs])


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ("{learning_rat: [1]}", "cannot be searched. Did you mean 'learning_rate'"),
        ("{learning_rate: {low: 1, high: 0.1}}", "`low` must be under `high`"),
        ("{learning_rate: {low: 0, high: 0.1}}", "in the range of 'learning_rate', expected greater than 0"),
        ("{hidden_size: [6]}", "multiple of 4"),
        ("{batch_size: [1.5]}", "valid integer"),
        ("{batch_size: [many]}", r"at notes\.search\.ranges\.batch_size.*valid number"),
    ],
)
def test_a_bad_range_gets_one_message(tmp_path, ranges, message):
    with pytest.raises(InputError, match=message):
        load_space(str(tiny_space(tmp_path)), [f"notes.search.ranges={ranges}"])


def test_halving_follows_a_hand_worked_case(tmp_path):
    (search,) = searches_of(notes_search(tmp_path))
    rivals = [with_aucs(0, 0.5), with_aucs(1, 0.6, 0.9, 0.7), with_aucs(2, 0.8, 0.8, 0.8)]

    def stops(*aucs):
        return should_stop(search, own := with_aucs(3, *aucs), [*rivals, own])

    # The rungs are epochs 1 and 3. At the first, two thirds of the way up [0.5, 0.6, x, 0.8] is x itself.
    assert [stops(0.55), stops(0.7), stops(0.1, 0.1)] == [True, False, False]
    assert [stops(0.7, 0.85, 0.7), stops(0.7, 0.95, 0.7), stops(*[0.1] * 9)] == [True, False, False]
    assert not should_stop(search, rivals[0], rivals)


def test_proposals_keep_to_their_ranges_and_close_in_on_a_known_peak(tmp_path):
    (search,) = searches_of(notes_search(tmp_path))
    tried, misses = [with_aucs(0, 0.5, status="done")], []
    assert next_values(search, []) == {}
    for number in range(1, 40):
        values = next_values(search, tried)
        assert values["hidden_size"] in range(4, 33, 4)
        assert values["batch_size"] in (8, 32)
        misses.append(abs(np.log10(values["learning_rate"]) + 2))
        tried.append(with_aucs(number, 1 - misses[-1] / 4, status="done", values=values))
    assert next_values(search, tried[:20]) == tried[20].values
    assert np.median(misses[20:]) < 0.375  # half of what random draws give


def test_the_front_equals_brute_force(tmp_path):
    (search,) = searches_of(hourly_space(tmp_path), "temporal.search={trials: 50, ranges: {lambda: [1, 2]}}")
    points = np.random.default_rng(0).integers(0, 30, (50, 2))
    history = [
        {"validation_loss": 0, "validation_reconstruction": a, "validation_fit": 1, "validation_complexity": b - 1}
        for a, b in points
    ]
    front = search.chosen([Candidate(number, {}, "done", [scores]) for number, scores in enumerate(history)])
    unbeaten = {tuple(p) for p in points if not ((points <= p).all(axis=1) & (points < p).any(axis=1)).any()}
    assert sorted(candidate.losses for candidate in front) == sorted(unbeaten)


def test_a_search_trains_its_winner_on_every_seed_and_continues_after_a_restart(tmp_path):
    out = tmp_path / "out"
    again = ["tune", "--space", notes_search(tmp_path, trials=8, parallel=1), "--out", out]
    again += ["--set", "notes.learning_rate=0.0001"]  # or the first candidate, which changes nothing, would win
    assert "11 trials, 0 already done" in run(*again, "--dry-run")
    assert trained(run(*again)) == 1 + 8 + 2
    first = pd.read_parquet(out / "searches")
    assert set(first["status"]) == {"done", "stopped"}
    assert set(first.query("status == 'stopped'")["epochs"]) <= {1, 3}
    winner = next(first.query("chosen").itertuples())
    assert winner.validation_roc_auc == first["validation_roc_auc"].max()
    models = pd.read_parquet(out / "trials").query("encoder == 'projection'").set_index("seed")
    assert sorted(models.index) == [0, 1]
    assert json.loads(winner.values).keys() == RANGES.keys()
    assert all(json.loads(winner.values).items() <= json.loads(settings).items() for settings in models["settings"])
    assert models["validation_roc_auc"][0] == winner.validation_roc_auc
    assert pd.read_parquet(out / "instances")["adversary_jsd"].count() == 2 * 30
    assert not [path for path in some(out.glob("parts/candidate/*/*")) if '"roc_auc"' in path.read_text()]
    assert not list(out.glob("checkpoints/*"))
    assert trained(run(*again)) == 0

    # As if it had been stopped during candidate 5. Ray must then propose and stop as this process did.
    assert "stopped" in set(first["status"][5:])
    for part in (*out.glob("parts/candidate/*-[5-7]"), *out.glob("parts/proposal/*-[67]")):
        shutil.rmtree(part)
    assert trained(run_on_ray(*again[1:])) == 3
    pd.testing.assert_frame_equal(
        pd.read_parquet(out / "searches").drop(columns="seconds"), first.drop(columns="seconds")
    )
    run("report", "--out", out)
    assert pd.read_csv(out / "report/tables/search_winners.csv")["epochs_run"].item() == first["epochs"].sum()


def test_a_two_objective_search_reports_its_front_and_survives_divergence(tmp_path):
    search = "{trials: 7, ranges: {lambda: {low: 0.01, high: 10}, learning_rate: [0.02, 1e30]}}"
    grid = "{folds: 2, epochs: 3, lambda_aware: [], lambda_agnostic: []}"
    arguments = ["--set", f"temporal={grid}", "--set", f"temporal.search={search}", "--out", tmp_path / "out"]
    run("tune", "--space", hourly_space(tmp_path), *arguments)
    candidates = pd.read_parquet(tmp_path / "out/searches")
    assert set(candidates["status"]) == {"done", "diverged"}
    front = candidates.query("chosen").sort_values("validation_reconstruction")
    assert front["validation_description_length"].is_monotonic_decreasing
    assert front["validation_reconstruction"].iloc[0] == candidates["validation_reconstruction"].min()
    assert "The front of reconstruction" in run("report", "--out", tmp_path / "out")
