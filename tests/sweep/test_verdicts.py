"""The later tests and the verdict, through the commands."""

import re
import shutil

import pandas as pd
import pytest

from tests.tables import note_rows, run, tiny_space, trained

pytestmark = pytest.mark.usefixtures("blank_figures")


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("judged"), note_rows(900)
    for row in rows:
        start = row["text"].find("septic")
        row["spans"] = f"{start}-{start + 6}" if row["sick"] else ""
    table = {"path": "notes.csv", "text": "text", "group": "patient"}
    space = tiny_space(
        folder,
        rows,
        tasks={"ward": table | {"labels": "sick", "evidence": "spans"}, "noise": table | {"labels": "old"}},
        # With the tiny defaults, one of these seeds does not learn the keyword.
        notes={
            "attention": ["additive", "dot", "uniform"],
            "seeds": [0, 1],
            "hidden_size": 48,
            "learning_rate": 0.02,
            "epochs": 6,
        },
        audit={
            "integration_steps": 2,
            "permutations": 20,
            "analyses": ["permutation", "unique", "evidence", "erasure", "capped"],
        },
        challenge={"lambda_adversary": [0, 0.5]},
    )
    arguments = ["tune", "--space", space, "--out", folder / "out"]
    return space, folder / "out", run(*arguments, "--dry-run"), run(*arguments)


def test_the_dry_run_counts_the_challenges_which_go_to_the_best_model_on_validation(judged):
    _, out, dry, output = judged
    assert "36 trials, 0 already done" in dry
    assert trained(output) == 26
    challenges, trials = pd.read_parquet(out / "challenges"), pd.read_parquet(out / "trials")
    merits = (
        trials.query("attention in ('additive', 'dot')").groupby(["task", "config_id"])["validation_roc_auc"].mean()
    )
    assert set(challenges["task"]) == {"ward", "noise"}
    for task, of_task in challenges.groupby("task"):
        assert merits[task][of_task["config_id"].drop_duplicates().item()] == merits[task].max()
        assert sorted(of_task["weights"].dropna()) == ["adversary", "learned", "model", "uniform"]
        assert sorted(of_task.query("test == 'adversary'")["lambda"]) == [0, 0.5]
    assert (challenges["status"] == "done").all()


def test_the_report_trusts_a_keyword_model_and_gives_no_verdict_on_noise(judged, tmp_path):
    out = shutil.copytree(judged[1], tmp_path / "out")
    printed = run("report", "--out", out)
    verdicts = pd.read_csv(out / "report/tables/verdicts.csv").set_index(["task", "attention", "question"]).sort_index()
    assert {"encoder", "answer", "estimate", "low", "high", "margin", "reason"} <= set(verdicts)
    assert len(verdicts) == len(pd.read_parquet(out / "verdicts")) == 2 * 2 * 6
    assert set(verdicts.loc[("ward", "additive", ["matters", "faithful", "plausible"]), "answer"]) == {"yes"}
    assert set(verdicts.loc["noise", "answer"]) == {"undecided", "not asked"}
    assert re.search(r"noise, by .*: Show nothing.\n - The model does not clearly predict better than chance", printed)
    assert re.search(r"ward, by .*: Show (\w+ or )?attention", printed)
    rows = pd.read_parquet(out / "instances").query("task == 'ward' and attention == 'additive'")
    precision = rows["evidence_precision"].str[0].astype(float).mean()
    assert verdicts.loc[("ward", "additive", "plausible"), "estimate"] == pytest.approx(precision)
    assert (rows["capped_delta"] <= 0.01).all()


def test_a_new_margin_runs_nothing_and_is_shown(judged, tmp_path):
    out = shutil.copytree(judged[1], tmp_path / "out")
    again = ["tune", "--space", judged[0], "--out", out]
    assert "36 trials, 36 already done" in run(*again, "--dry-run")
    assert "trained 0 and audited 0" in run(*again, "--set", "margins.matters=1")
    assert "sets the margin for “matters” to 1," in run("report", "--out", out)
    cells = "task == 'ward' and question == 'matters'"
    before, after = (set(pd.read_parquet(folder / "verdicts").query(cells)["answer"]) for folder in (judged[1], out))
    assert (before, after) == ({"yes"}, {"no"})
