"""The leaderboard and the recommendation, from a table to what is shown."""

import re
import shutil
from itertools import count

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from scipy.special import expit

import raysweep
from raysweep._cli.sweep import show_advice
from raysweep.jobs.audit import Shard
from raysweep.results.recommendations import CHECKPOINT
from tests.helpers import some
from tests.pages import choose, opened, values
from tests.tables import note_rows, run, tiny_space, write_csv

pytestmark = pytest.mark.usefixtures("blank_figures")

ROWS = note_rows(1200)
WARD = {"path": "notes.csv", "text": "text", "group": "patient", "labels": "sick"}
GRADIENTS = {"gradient", "integrated", "random"}


@pytest.fixture(scope="module")
def led(tmp_path_factory):
    folder = tmp_path_factory.mktemp("led")
    spans = [(n, row["text"].find("septic")) for n, row in enumerate(ROWS, start=1)]
    for name, score in (("right", 1), ("backwards", -1)):
        marks = [{"doc_id": n, "start": max(at, 0), "end": at + 6 if at >= 0 else 0, "score": score} for n, at in spans]
        write_csv(folder / f"{name}.csv", marks)
    space = tiny_space(
        folder,
        ROWS,
        tasks={"ward": WARD | {"explanations": {"keyword": "right.csv", "gradient": "backwards.csv"}}},
        notes={"attention": ["additive", "none"], "hidden_size": 48, "learning_rate": 0.02, "epochs": 6},
        audit={"integration_steps": 4, "sample": 120},
    )
    printed = run("tune", "--space", space, "--out", folder / "out")
    return space, folder / "out", printed, raysweep.open_results(folder / "out")


def test_every_model_is_on_it_with_the_methods_that_it_allows(led):
    board = led[3].leaderboard
    pd.testing.assert_frame_equal(
        *(
            one.sort_values(["trial_id", "predicted", "method"], ignore_index=True)
            for one in (board, pd.read_parquet(led[1] / "leaderboard"))
        )
    )
    supplied = {"keyword", "gradient (supplied)"}
    assert board.groupby(["encoder", "attention"])["method"].agg(set).to_dict() == {
        ("bow", "none"): {"coefficient", "loo", "random"} | supplied,
        ("projection", "none"): GRADIENTS | supplied,
        ("projection", "additive"): {"attention", "contribution", "attingrad", "loo"} | GRADIENTS | supplied,
    }
    assert board["share"].max() <= 1
    assert not board["cross_fitted"].any()
    flagged = board.query("predicted == 'positive' and attention == 'additive'").set_index("method")
    assert flagged["judged"].all()
    assert flagged.loc[["keyword", "gradient (supplied)", "random"], "answer"].tolist() == ["yes", "no", "no"]
    assert flagged.loc[["attention", "gradient", "integrated"], "passes"].tolist() == pytest.approx([1, 2, 8])
    assert flagged["seconds"].isna().tolist() == flagged.index.isin(supplied).tolist()


def test_a_share_can_be_worked_out_from_the_drops_and_the_sample_is_by_calibrated_class(led):
    results = led[3]
    for row in some(results.leaderboard.query("judged").itertuples()):
        its = results.drops.query("trial_id == @row.trial_id and predicted == @row.predicted")
        drops, weights = (its.pivot(index="doc_id", columns="method", values=name) for name in ("drop", "weight"))
        means = weights[row.method] @ drops
        assert row.share == pytest.approx((means[row.method] - means["chance"]) / (means["limit"] - means["chance"]))
    rows = results.instances.query("attention == 'additive'").map(lambda x: x[0] if np.ndim(x) == 1 and len(x) else x)
    calibrated = expit(rows["calibration_slope"] * rows["log_odds"] + rows["calibration_offset"])
    assert rows["calibrated_predictions"].tolist() == pytest.approx(calibrated.tolist())
    assert rows["predictions"].tolist() == pytest.approx(expit(rows["log_odds"]).tolist(), abs=1e-5)
    by_class = rows.astype({"sample_weight": float}).groupby(calibrated >= 0.5)["sample_weight"]
    assert (by_class.sum().tolist(), by_class.count().sum()) == (pytest.approx(by_class.size().tolist()), 120)


def test_the_recommendation_is_in_the_terminal_the_tables_and_the_summary_page(led, tmp_path, page):
    out, advised = shutil.copytree(led[1], tmp_path / "out"), led[3].recommendations.set_index(["encoder", "attention"])
    method = advised.loc[("projection", "additive"), "recommendation"]
    assert (method in ("attention", "contribution"), advised.loc[("bow", "none"), "recommendation"]) == (
        True,
        "coefficient",
    )
    printed = run("report", "--out", out)
    assert any("Regression" in line and "coefficient" in line for line in led[2].splitlines())
    headline = f"Show {method}{' or attention' * (method != 'attention')}, and only for notes that the model flags."
    assert headline in led[2]
    assert headline in printed
    assert max(len(line) for line in led[2].lines if "--out" not in line) <= 100
    assert (
        pd.read_csv(out / "report/tables/recommendations.csv")["recommendation"].tolist()
        == advised["recommendation"].tolist()
    )
    page.goto((out / "report/index.html").as_uri())
    expect(page.locator(".headline")).to_have_text(headline)
    expect(page.locator("#why1")).to_contain_text("Regression: show coefficients")

    opened(page, out / "report/patients.html")
    expect(page.locator(".strongest button").first).to_have_text("septic")
    for outcome, status in (("True positive", "May be shown"), ("True negative", "Do not show")):
        choose(page, "#case", value=values(page, f"#case [label='{outcome}']")[-1])
        choose(page, "#first", label=method.capitalize())
        expect(page.locator(".status").first).to_have_text(status)


def test_advice_is_withheld_from_a_note_whose_class_it_was_not_shown_for(led):
    results = led[3]
    notes = results.drops.query("attention == 'additive'").drop_duplicates("predicted").set_index("predicted")
    captions = {name: results.show(row.trial_id, row.doc_id).caption for name, row in notes.iterrows()}
    assert "yes for flagged patients; do not show it for the others" in captions["negative"]
    assert "THIS NOTE IS NOT ONE" in captions["negative"]
    assert "positive only; this note is one" in captions["positive"]


def test_files_of_noise_leave_the_limit_by_replacement_as_it_was(led, tmp_path):
    rng, files = np.random.default_rng(0), {}
    words = [(n, *word.span()) for n, row in enumerate(ROWS, start=1) for word in re.finditer("[a-z]+", row["text"])]
    for name in "abcdef":
        frame = pd.DataFrame(words, columns=["doc_id", "start", "end"]).assign(score=rng.normal(size=len(words)))
        frame.to_csv(files.setdefault(name, str(tmp_path / f"{name}.csv")))
    out = shutil.copytree(led[1], tmp_path / "out")
    run("tune", "--space", led[0], "--out", out, "--set", f"tasks.ward.explanations={files}")
    before, after = (
        one.drops.query("attention == 'additive' and predicted == 'positive' and method == 'limit'").set_index("doc_id")
        for one in (led[3], raysweep.open_results(out))
    )
    assert len(before) >= 20
    assert after["replacement_drop"][before.index].tolist() == pytest.approx(
        before["replacement_drop"].tolist(), abs=1e-6
    )


def test_a_close_case_goes_on_to_validation_patients_and_ends_alike_after_a_kill(tmp_path, monkeypatch):
    space = tiny_space(
        tmp_path, ROWS[:300], tasks={"ward": WARD}, audit={"analyses": "erasure", "integration_steps": 1}
    )
    whole = raysweep.run(space, tmp_path / "whole", overrides={"margins.faithful": 0.85})
    drops = whole.drops.query("predicted == 'positive' and method == 'limit' and attention == 'additive'")
    flagged = whole.instances.query("attention == 'additive'")["predicted_positive"].str[0].sum()
    assert drops["split"].value_counts()["test"] == flagged < 20 < len(drops)
    assert {ROWS[int(doc_id) - 1]["sick"] for doc_id in drops["doc_id"]} == {1}

    calls, audit = count(), Shard.run
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            Shard, "run", lambda shard, *given: (audit(shard, *given), stop_if(shard.look and next(calls) == 2))
        )
        raysweep.run(space, tmp_path / "stopped", overrides={"margins.faithful": 0.85})
    resumed = raysweep.run(space, tmp_path / "stopped", overrides={"margins.faithful": 0.85})
    for name in ("drops", "leaderboard", "verdicts"):
        pd.testing.assert_frame_equal(
            *(one.table(name).drop(columns="seconds", errors="ignore") for one in (resumed, whole))
        )


def stop_if(is_time):
    if is_time:
        raise KeyboardInterrupt


def test_a_note_is_drawn_by_the_recommended_method_for_and_against(led, page):
    results = led[3]
    sampled = results.drops.query("encoder == 'bow' and predicted == 'positive'").iloc[0]
    shown = results.show(sampled.trial_id, sampled.doc_id)
    top = shown.words.loc[shown.words["weight"].idxmax()]
    assert (shown.method, shown.text[int(top.start) : int(top.end)].lower()) == ("coefficient", "septic")
    assert "advice: show coefficient" in shown.caption
    network = results.drops.query("attention == 'additive' and predicted == 'positive'").iloc[0]
    shown = results.show(network.trial_id, network.doc_id, method="gradient")
    page.set_content(shown._repr_html_())
    blue = ["0, 114, 178" in span.get_attribute("style") for span in page.locator("span").all()]
    assert blue == (shown.words["weight"] < 0).tolist()
    assert 0 < sum(blue) < len(blue)

    outside = results.instances.query("trial_id == @network.trial_id and sample_weight.isna()").iloc[0]
    assert results.show(outside.trial_id, outside.doc_id).method == "attention"
    for method, message in {
        "loo": "kept for the audited sample",
        "shap": "`method` may be attention, attingrad",
    }.items():
        with pytest.raises(raysweep.InputError, match=message):
            results.show(outside.trial_id, outside.doc_id, method=method)


def test_a_threshold_sets_the_predicted_class_and_trains_nothing(led, tmp_path):
    out = shutil.copytree(led[1], tmp_path / "out")
    rows = led[3].instances.query("encoder == 'bow'")
    threshold = float(f"{rows['predictions'].str[0].max() + 1e-6:.8f}")
    assert "trained 0 and" in run("tune", "--space", led[0], "--out", out, "--set", f"tasks.ward.threshold={threshold}")
    results = raysweep.open_results(out)
    flagged = results.instances["predicted_positive"].str[0]
    assert flagged.tolist() == (results.instances["predictions"].str[0] >= threshold).tolist()
    assert set(results.leaderboard.query("encoder == 'bow'")["predicted"]) == {"negative"}
    assert any("flags no test patient" in one for one in results.warnings)
    assert not any("threshold" in one for one in led[3].warnings)


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        (["audit.sample=30"], "audit.sample: 30 draws about 15 of each. Expect “too few patients”"),
        (["tasks.ward.labels=[sick, old]", "audit.sample_labels=1"], "not for the other 1. To judge them all, add"),
        (["tasks.ward.labels=[sick, old]", "audit.sample_labels=All"], None),
        (["notes.seeds=[0, 1]"], "With two seeds, `stable` cannot be decided"),
        (["audit.sample=30", "audit.analyses=[]"], None),
    ],
)
def test_a_dead_end_is_said_before_training(tmp_path, overrides, said):
    space = tiny_space(tmp_path, ROWS, tasks={"ward": WARD}, audit={"sample": 200})
    printed = run(
        "tune", "--space", space, "--out", tmp_path / "out", "--dry-run", *(f"--set={one}" for one in overrides)
    )
    assert said in printed if said else "Expect" not in printed and "To judge" not in printed


def test_the_terminal_gives_one_row_to_labels_that_are_advised_alike(capsys):
    rows = [
        dict.fromkeys(CHECKPOINT, "a")
        | {"encoder": "cnn", "attention": "dot", "seed": seed, "synthetic": False, "label": f"L{n}", "trial_id": seed}
        | {"recommendation": "loo" if n < 2 else "gradient", "holds_for": "both", "advice": "", "patients": 50}
        | {"share": 0.6 + n / 100, "attention_share": 0.1}
        for seed in (1, 2)
        for n in range(9)
    ]
    show_advice(pd.DataFrame(rows), {("cnn", "dot"): "CNN, dot attention"})
    printed = [
        " ".join(line.partition("attention")[2].split())
        for line in capsys.readouterr().out.splitlines()
        if "both" in line
    ]
    assert printed == ["L0, L1 1 leave-one-out both 0.60 0.10", "7 labels 1 gradient × input both 0.62 0.10"]
