"""`--json`, `--require`, subgroups and `compare`, on black boxes whose right answers are known."""

import json
import subprocess
import sys

import pandas as pd
import pytest

import raysweep
from tests.agreement import assert_agrees
from tests.tables import clean_environment, command_line, note_rows, run, write_csv

CODE = """import zlib


def rule(texts):
    print("Noise from the model")
    return [0.9 if "septic" in text else 0.1 for text in texts]


def blind_on_ward_c(texts):
    return [0.9 if "septic" in text and "diet" not in text.split()[0] else 0.1 for text in texts]


def hashed(texts):
    return [zlib.crc32(text.encode()) / 2**32 for text in texts]


def breaks_when_audited(texts):
    if any("septic" in text and not text.rstrip().endswith(".") for text in texts) and not texts[0].endswith(" \\n"):
        raise RuntimeError
    return rule(texts)
"""
ROWS = [
    row | {"id": n, "ward": "abc"[n // 2 % 3], "text": f"{('plan', 'dose', 'diet')[n // 2 % 3]} {row['text']}"}
    for n, row in enumerate(note_rows(600))
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    (folder / "gated.py").write_text(CODE)
    write_csv(folder / "notes.csv", ROWS)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield folder
    sys.modules.pop("gated", None)


def arguments(model, out, *more, data="notes.csv"):
    columns = "--data", data, "--text", "text", "--label", "sick", "--group", "patient", "--set", "units=words"
    return "--model", f"gated:{model}", *columns, "--out", out, *more


def decided(model, out, *more, expect=0, **table):
    printed = run("check", *arguments(model, out, "--json", *more, **table), expect=expect)
    return json.JSONDecoder().raw_decode(printed[printed.index('{\n  "sweep_id"') :])[0]


@pytest.fixture(scope="module")
def versions(folder):
    """The decisions on a model and on a later one, in one results folder."""
    return [decided(model, "out", "--set", "subgroups=ward") for model in ("rule", "blind_on_ward_c")]


def test_standard_output_holds_the_decision_alone(folder, versions):
    command = command_line("check", *arguments("rule", "out", "--json", "--require", "show", "--set", "subgroups=ward"))
    done = subprocess.run(command, capture_output=True, text=True, env=clean_environment())
    assert (done.returncode, "Noise from the model" in done.stderr) == (0, True), done.stderr
    decision = json.loads(done.stdout)
    (task,), ((label,),) = decision["tasks"], (its["labels"] for its in decision["tasks"])
    assert (decision["requirements"], task["outcome"], task["subgroups"]) == ({"show": True}, "show", [])
    assert (label["show"], label["holds_for"], label["low"] > 0.5) == ("loo", "positive", True)


def test_a_model_that_hashes_the_text_is_held_back(folder, page):
    decision = decided("hashed", "hashed", "--require", "show", expect=3)
    assert (decision["requirements"], decision["tasks"][0]["outcome"]) == ({"show": False}, "show nothing")
    assert "Show nothing" in run("check", *arguments("hashed", "hashed"))
    assert set(raysweep.open_results("hashed").leaderboard["patients"]) == {20}
    assert_agrees(page, folder / "hashed")


def test_an_audit_that_failed_never_reads_as_show_nothing(folder, page):
    (task,) = decided("breaks_when_audited", "broken", "--require", "show", expect=1)["tasks"]
    assert (task["outcome"], "It failed" in task["reason"]) == ("unfinished", True)
    compared = run("compare", task["trial_id"], task["trial_id"], "--out", "broken")
    assert ("its audit is unfinished" in compared, "show nothing" in compared) == (True, False)
    assert "show nothing" not in (folder / "broken/report/index.html").read_text().lower().split("<h2")[1]
    assert_agrees(page, folder / "broken")


def test_too_few_patients_is_its_own_answer_and_says_what_would_help(folder):
    write_csv(folder / "few.csv", ROWS[:36])
    (task,) = decided("rule", "few", "--require", "show", expect=3, data="few.csv")["tasks"]
    assert (task["outcome"], task["headline"][:24]) == ("too few patients", "Too few patients to tell")
    assert "more test patients predicted positive" in task["reason"]


def test_a_subgroup_where_the_model_has_no_skill_is_named_and_can_hold_it_back(folder, versions):
    sound, (blind,) = versions[0]["tasks"][0], versions[1]["tasks"]
    assert [(level["subgroup"], level["level"], level["codes"]) for level in blind["subgroups"]] == [
        ("ward", "c", ["at_chance"])
    ]
    assert (sound["cautions"], blind["outcome"]) == ([], "show")
    printed = run(
        "check", *arguments("blind_on_ward_c", "out", "--set", "subgroups=ward", "--require", "subgroups"), expect=3
    )
    assert "no better than chance, where ward is “c”" in printed
    assert "ward is “c”" in (folder / "out/report/index.html").read_text()


def test_predict_recommends_nothing_in_a_named_subgroup(folder, versions):
    trial, frame = (
        versions[1]["tasks"][0]["trial_id"],
        pd.DataFrame(ROWS[:60]).assign(text=next(row["text"] for row in ROWS if row["sick"])),
    )
    rows = raysweep.predict(trial, frame, explain=True, out="out")
    assert rows["recommended"].tolist() == (frame["ward"] != "c").tolist()
    with pytest.raises(raysweep.InputError, match="ward"):
        raysweep.predict(trial, frame[["text"]], explain=True, out="out")
    unknown = raysweep.predict(trial, frame[["text"]], explain=True, out="out", overrides=["subgroups=[]"])
    assert not unknown["recommended"].any()


def test_a_gate_cannot_be_passed_by_a_dry_run_or_without_subgroups(folder):
    assert "decides nothing" in run("check", *arguments("rule", "dry", "--dry-run", "--require", "show"), expect=2)
    capped = "--set", "subgroups=ward", "--set", "audit.sample=60", "--require", "subgroups"
    assert "leave out audit.sample" in run("check", *arguments("rule", "out", *capped), expect=2)
    assert "has none" in run("check", *arguments("rule", "out", "--require", "subgroups"), expect=2)


def test_two_versions_are_compared_patient_by_patient(folder, versions):
    first, second = (decision["tasks"][0]["trial_id"][:8] for decision in versions)
    (label,) = json.loads(run("compare", first, second, "--out", "out", "--json"))["labels"]
    frame = pd.DataFrame(ROWS)
    missed = frame.query("sick == 1 and ward == 'c'")
    assert (label["now_flagged"], set(label["no_longer_flagged"])) == ([], set(missed["patient"]))
    assert label["roc_auc"]["difference"] == pytest.approx(-len(missed) / frame["sick"].sum() / 2)
    assert label["roc_auc"]["high"] < 0 < label["top_highlight"]["examples"]
    assert label["top_highlight"]["changed"] == 0
    assert f"By the first alone: {missed['patient'].nunique()} patients" in run(
        "compare", first, second, "--out", "out"
    )


def test_models_that_share_no_patient_are_refused_though_their_row_numbers_agree(folder, versions):
    write_csv(folder / "other.csv", note_rows(60, seed=5))
    other = decided("rule", "other", data="other.csv")["tasks"][0]["trial_id"]
    printed = run("compare", versions[0]["tasks"][0]["trial_id"], other, "--out", "out", "--out", "other", expect=2)
    assert "share no test patient" in printed
