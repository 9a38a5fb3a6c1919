"""Planted shortcuts, remove and retrain, and what a model leans on, on notes whose evidence is known."""

import json
from dataclasses import replace
from random import Random

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import raysweep
from raysweep.audit.methods import METHODS
from raysweep.jobs.removal import RemovalStep
from raysweep.store.files import ArrowFiles
from raysweep.store.parts import Store
from raysweep.units.notes import WORDS
from tests import series
from tests.agreement import assert_agrees
from tests.helpers import some
from tests.tables import note_rows, run, save_small_transformer, tiny_space, trained

FILLER = [f"z{first}{second}" for first in "abcdef" for second in "abcde"]
FOR, AGAINST = ["septic", "shock", "lactate"], ["home", "walking", "eating"]
# Methods whose scores are replaced, so that the right ranking is known.
ORACLE, BY_THE_LABEL, WORST = "loo", "integrated", "attingrad"


def rows_with_evidence(count=900):
    """Thirty words, of which five are evidence that is right four times in five. One site marks some positives."""
    rng, rows = Random(0), []
    for number in range(count):
        sick, site = rng.random() < 0.5, ("north", "south", "west")[number % 3]
        words = rng.choices(FILLER, k=25) + [
            rng.choice(FOR if sick == (rng.random() < 0.8) else AGAINST) for _ in range(5)
        ]
        rng.shuffle(words)
        rows.append({"patient": number, "sick": int(sick), "site": site, "text": " ".join(words)})
    return rows


def only_tokens(out):
    store = Store(ArrowFiles(str(out)))
    (tokens_id,) = store.files.names("parts/tokens")
    return WORDS.load(store, tokens_id), store.table("tokens", tokens_id, "vocabulary")["word"].to_pylist()


@pytest.fixture(scope="module")
def removed(tmp_path_factory):
    """A sweep without the tests, and then with them: (the folder, the first results, the second, what was printed)."""
    folder = tmp_path_factory.mktemp("removed")
    notes, out = {"seeds": [0, 1, 2], "epochs": 4, "batch_size": 64}, folder / "out"
    space = tiny_space(
        folder, rows_with_evidence(), notes=notes, audit={"analyses": ["erasure"], "integration_steps": 2}
    )
    run("tune", "--space", space, "--out", out)
    before, (corpus, words) = raysweep.open_results(str(out)), only_tokens(out)
    files = {path: pd.read_parquet(path) for path in some(out.glob("*/part-*"))}

    def oracle(sample):
        return [np.isin(one.units, [*map(words.index, FOR + AGAINST)]).astype(float) for one, _ in sample.pairs]

    def worst(sample):
        return [1 - evidence for evidence in oracle(sample)]

    def by_the_label(sample):
        """It masks the evidence too, and then half of the filler: which half, the label decides."""
        halves = [[*map(words.index, half)] for half in (FILLER[:15], FILLER[15:])]
        marked = (np.isin(one.units, halves[corpus.labels[one.position, 0]]) for one, _ in sample.pairs)
        return [2 * evidence + more for evidence, more in zip(oracle(sample), marked, strict=True)]

    asked = (
        f"retrain={{steps: 4, methods: [attention, {ORACLE}, {BY_THE_LABEL}, {WORST}, random], encoders: projection}}"
    )
    with pytest.MonkeyPatch.context() as patch:
        for name, scores in ((ORACLE, oracle), (BY_THE_LABEL, by_the_label), (WORST, worst)):
            patch.setitem(METHODS, name, replace(METHODS[name], scores=scores))
        command = "tune", "--space", space, "--out", out, "--set", asked
        printed = run(*command)
    for path, rows in files.items():
        pd.testing.assert_frame_equal(pd.read_parquet(path), rows)
    return out, before, raysweep.open_results(str(out)), printed, command


def test_the_true_evidence_ranks_first_and_a_random_ranking_at_zero(removed):
    areas = removed[2].retrain.set_index("method")
    assert areas.loc[ORACLE, "low"] > 0.5
    assert areas.loc[ORACLE, "area"] >= areas["area"].max() - 0.02
    assert areas.loc["random", "low"] < 0 < areas.loc["random", "high"] < 0.3
    assert areas.loc["random", "area"] != 0  # it is not compared with itself
    assert set(areas["seeds"]) == {3}


def test_a_mask_that_carries_the_label_is_caught(removed):
    areas = removed[2].retrain.set_index("method")
    assert areas.loc[BY_THE_LABEL, "leaks"]
    assert "carry the label" in areas.loc[BY_THE_LABEL, "reason"]
    assert not areas.loc[[ORACLE, WORST, "random"], "leaks"].any()
    assert areas.loc[WORST, "high"] < 0


def test_an_area_equals_a_calculation_from_the_steps(removed):
    results = removed[2]
    whole = results.trials.query("encoder == 'projection'")["roc_auc"].mean()
    steps = results.retrain_steps.groupby(["method", "step"])["roc_auc"].mean()
    assert steps["chance", 4] == 0.5  # every note is as long, so nothing is left
    chance = np.array([whole, *steps["chance"]])
    for row in some(results.retrain.itertuples()):
        own = np.array([whole, *steps[row.method], 0.5])
        assert row.curve == pytest.approx(own)
        assert row.area == pytest.approx(np.trapezoid(chance - own) / np.trapezoid(chance - 0.5))
    pd.testing.assert_frame_equal(pd.read_parquet(removed[0] / "retrain"), results.retrain)


def test_each_step_masks_more_of_every_split_and_keeps_the_earlier_masks(removed):
    results, (corpus, _) = removed[2], only_tokens(removed[0])
    chain = [one for one in results.manifest.of(RemovalStep) if (one.method, one.original.seed) == ("attention", 0)]
    masks = [np.unpackbits(results.store.arrays("trial", one.trial_id, "next")["hidden"]) for one in chain[:2]]
    half, most = (mask[: len(corpus.ids)].reshape(-1, 30) for mask in masks)
    assert (set(half.sum(axis=1)), set(most.sum(axis=1))) == ({15}, {23})
    assert (most >= half).all()
    last = results.store.arrays("trial", chain[-1].trial_id, "log_odds")["roc_auc"]
    assert chain[-1].record(results.store)["roc_auc"] == roc_auc_score(corpus.labels[corpus.rows("test"), 0], last)


def test_turning_the_test_on_changes_no_other_id_or_row(removed):
    _, before, after, printed, _ = removed
    assert trained(printed) == 3 * (4 + 5 * 3)
    assert (before.manifest.verdicts, before.manifest.leaderboards) == (
        after.manifest.verdicts,
        after.manifest.leaderboards,
    )
    for table in ("trials", "instances", "leaderboard"):
        pd.testing.assert_frame_equal(before.table(table), after.table(table))


def test_a_chain_resumes_from_its_missing_step(removed):
    out, _, results, _, command = removed
    wanted = results.retrain
    chain = [one for one in results.manifest.of(RemovalStep) if (one.method, one.original.seed) == ("attention", 1)]
    for step in chain[1:]:
        results.store.files.remove(f"parts/trial/{step.trial_id}")
    assert set(raysweep.open_results(str(out)).retrain["method"]) == set(wanted["method"]) - {"attention"}
    assert run(*command, "--dry-run").count("to train") == 2
    assert trained(run(*command)) == 2
    pd.testing.assert_frame_equal(raysweep.open_results(str(out)).retrain, wanted)


def test_the_summary_says_where_a_test_disagrees_with_deletion(removed):
    results = raysweep.open_results(str(removed[0]))
    assert set(results.agreement["answer"]) == {"not asked"}  # of the recommended method, which was not among them
    method = results.agreement["recommendation"].iloc[0]
    for area, answer in ((0.9, "agrees"), (0.3, "disagrees"), (0.0, "disagrees")):
        entered = results.retrain.query("method == 'random'").assign(
            method=method, area=area, low=area - 0.03, high=area + 0.03
        )
        rivals = results.retrain.query(f"method == '{ORACLE}'").assign(low=0.8 * bool(area))
        again = raysweep.open_results(str(removed[0]))
        again.retrain = pd.concat([entered, rivals])
        assert set(again.agreement.query("recommendation == @method")["answer"]) == {answer}
    again.retrain["leaks"] = True
    del again.agreement
    assert set(again.agreement.query("recommendation == @method")["answer"]) == {"undecided"}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    notes = {"encoders": ["projection", "bilstm"], "epochs": 12, "hidden_size": 16, "learning_rate": 0.03}
    sections = {
        "shortcuts": {"kinds": ["single", "pair"], "gap": 2},
        "audit": {"analyses": ["erasure"], "integration_steps": 4},
    }
    space = tiny_space(folder, rows_with_evidence(1200), notes=notes, **sections)
    printed = run("tune", "--space", space, "--out", folder / "out")
    return folder / "out", raysweep.open_results(str(folder / "out")), printed


def test_only_a_model_that_has_learnt_the_rule_gives_a_score(planted):
    rows = planted[1].shortcuts
    assert rows.groupby(["encoder", "kind"])["learnt"].all().to_dict() == {
        ("bilstm", "pair"): True,
        ("bilstm", "single"): True,
        ("bow", "pair"): False,
        ("bow", "single"): True,
        ("projection", "pair"): False,
        ("projection", "single"): True,
    }
    unlearnt = rows[~rows["learnt"]]
    assert unlearnt[["precision", "low", "high"]].isna().all(axis=None)
    assert unlearnt["reason"].str.contains("has not learnt").all()
    assert unlearnt["accuracy"].between(0.35, 0.65).all()
    assert set(rows["trial_id"]) == set(planted[1].trials["trial_id"])


def test_a_random_ranking_is_at_chance_and_the_exact_method_is_not(planted):
    rows = planted[1].shortcuts.query("learnt")
    for row in some(rows.query("method == 'random'").itertuples()):
        assert row.chance == pytest.approx((1 if row.kind == "single" else 2) / 30)
        assert row.precision == pytest.approx(row.chance, abs=0.06)
    assert rows.query("method == 'coefficient'")["precision"].tolist() == [1]


def test_a_word_that_the_model_ignores_is_not_held_against_a_method(tmp_path):
    """With a rare outcome, a model can learn the positive word alone and call all else negative."""
    rows = [row | {"sick": int(number % 20 == 0)} for number, row in enumerate(rows_with_evidence())]
    notes, audit = {"attention": ["additive", "uniform"], "epochs": 8}, {"analyses": [], "integration_steps": 2}
    space = tiny_space(tmp_path, rows, notes=notes, audit=audit, shortcuts={"kinds": "single"})
    run("tune", "--space", space, "--out", tmp_path / "out")
    exact = raysweep.open_results(str(tmp_path / "out")).shortcuts.query("learnt and method == 'loo'")
    assert min(some(exact["precision"])) > 0.9


def test_a_section_that_tests_nothing_says_so(tmp_path):
    space = tiny_space(tmp_path, shortcuts={"attention": "dot"}, retrain={"label": "died"})
    printed = run("tune", "--space", space, "--out", tmp_path / "out", "--dry-run")
    assert "The section `shortcuts` tests no model" in printed
    assert "No task has the label that retrain.label names" in printed


def test_planted_words_reach_no_ordinary_part_or_page(planted, page):
    out, results, printed = planted
    corpus, words = only_tokens(out)
    assert corpus.ids.max() < len(words) == len(FILLER + FOR + AGAINST) + 2
    assert len(results.trials) == results.instances["trial_id"].nunique() == 3
    for trial_id in some(results.shortcuts["planted_id"].unique()):
        assert json.loads((out / f"parts/trial/{trial_id}/done.json").read_text())["files"] == ["precision.parquet"]
    assert "The test “planted single”" in printed
    run("report", "--out", out)
    assert "Planted shortcuts" in (out / "report/evidence.html").read_text()
    assert_agrees(page, out)
    notes = "".join(path.read_text() for path in some((out / "report/notes").iterdir()))
    assert not any(trial_id in notes for trial_id in results.shortcuts["planted_id"])


@pytest.mark.usefixtures("blank_figures")
def test_transformers_and_attention_per_label_are_retrained_and_challenged(tmp_path):
    save_small_transformer(tmp_path / "bert")
    bert = {"transformer": "bert", "window": 16}
    encoders = [
        bert | {"attention": ["labelwise", "logodds"]},
        bert | {"frozen": False, "transformer_learning_rate": 0.01, "learning_rate": 0.01, "epochs": 6},
        {"name": "projection", "attention": "labelwise", "epochs": 6},
    ]
    space = tiny_space(
        tmp_path,
        note_rows(400),
        {"labels": ["sick", "old"]},
        notes={"encoders": encoders},
        audit={"analyses": [], "sample": 10, "integration_steps": 2},
        challenge={
            "models": "all",
            "lambda_adversary": [0, 1],
            "encoders": ["BERT", "projection", "bert (fine-tuned)"],
        },
        shortcuts={"kinds": "single", "share": 1},
        retrain={"steps": 3, "methods": "attention", "attention": "labelwise"},
    )
    run("tune", "--space", space, "--out", tmp_path / "out")
    results = raysweep.open_results(str(tmp_path / "out"))
    assert results.shortcuts.query("encoder != 'bert'")["learnt"].all()
    assert results.shortcuts.groupby(["encoder", "attention"]).ngroups == 5
    assert set(results.retrain["encoder"]) == {"bert", "projection"}
    for _, rows in some(results.challenges.groupby("target_id")):
        assert len(rows) == 6
        close, far = rows.query("test == 'adversary'").sort_values("lambda")["jsd"]
        assert 0 < close < far <= np.log(2)
    assert results.challenges["target_id"].nunique() == 3
    run("report", "--out", tmp_path / "out")


def test_a_word_in_some_of_one_sites_positive_notes_leads_what_the_model_leans_on(tmp_path):
    """Among twenty weak words for the label and twenty against."""
    rng, rows, weak = Random(1), [], [f"v{first}{second}" for first in "abcdefgh" for second in "abcde"]
    for number in range(3000):
        sick, site = rng.random() < 0.5, ("north", "south")[number % 2]
        words = rng.choices(FILLER, k=20) + [rng.choice(weak[(sick == (rng.random() < 0.7)) :: 2]) for _ in range(4)]
        rng.shuffle(words)
        if sick and site == "north" and rng.random() < 0.3:
            words[rng.randrange(24)] = "hospice"
        words += ["ward", "nine"] * (not sick and rng.random() < 0.25) + ["zelda"] * (sick and number < 20)
        rows.append({"patient": number, "sick": int(sick), "site": site, "text": " ".join(words)})
    audit = {"analyses": ["erasure"], "integration_steps": 2, "sample": 450}
    space = tiny_space(tmp_path, rows, {"subgroups": ["site"]}, notes={"learning_rate": 0.01, "epochs": 6}, audit=audit)
    run("tune", "--space", space, "--out", out := tmp_path / "out")
    results = raysweep.open_results(str(out))
    test = pd.DataFrame(rows).set_index("patient").loc[results.instances["group_id"].astype(int).unique()]
    for trial_id in some(results.trials["trial_id"]):
        found = results.leanings(trial_id).sort_values("support", ascending=False)
        top = found.query("towards == 'positive'").drop_duplicates("value").set_index("value")
        assert top["term"][["(all)", "north"]].tolist() == ["hospice"] * 2
        assert top["patients"]["north"] == test["text"].str.contains("hospice").sum()
        assert "hospice" not in set(found.query("value == 'south'")["term"])
        assert not found["term"].str.contains("hospice | hospice|zelda").any()
    run("report", "--out", out)
    assert "hospice" in (out / "report/evidence.html").read_text()
    run("report", "--out", out, "--aggregate")
    assert not any(b"hospice" in path.read_bytes() for path in some((out / "aggregate-1").rglob("*.*")))


def test_classifiers_of_series_are_tested_by_hours(tmp_path):
    series.events(500).to_csv(tmp_path / "events.csv", index=False)
    models = {"encoders": "gru", "attention": "additive", "epochs": 8, "hidden_size": 16, "learning_rate": 0.02}
    space = {"tasks": {"icu": series.TASK | {"path": str(tmp_path / "events.csv")}}, "series": models}
    space |= {"audit": {"analyses": [], "integration_steps": 2}, "shortcuts": {"kinds": "single", "share": 1}}
    results = raysweep.run(space | {"retrain": {"steps": 3, "methods": "gradient"}}, out=str(tmp_path / "out"))
    assert results.finished
    precision = results.shortcuts.set_index(["encoder", "method"])["precision"]
    assert min(precision["gru", "loo"], precision["summary", "loo"]) > 0.9 > 0.3 > precision["gru", "random"]
    assert results.retrain[["encoder", "method"]].to_numpy().tolist() == [["gru", "gradient"]]
