"""`predict`, against what each kind of model stored for its own test set."""

import gc
import json
import shutil
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

import raysweep
from raysweep.errors import InputError
from tests.classifiers import save_classifier, save_language_model
from tests.helpers import some
from tests.series import HOURS, TASK, events
from tests.sweep.test_on_text import notes, rule
from tests.sweep.test_series import own_space
from tests.tables import assert_as_stored, hourly_rows, note_rows, run, run_alone, tiny_space

pytestmark = pytest.mark.usefixtures("blank_figures")


def trial_of(results, **keys):
    return results.trials.loc[(results.trials[list(keys)] == pd.Series(keys)).all(axis=1), "trial_id"].iloc[0]


@pytest.fixture(scope="module")
def ward(tmp_path_factory):
    """The results alone, away from where they were made."""
    folder = tmp_path_factory.mktemp("ward")
    rows = [row | {"id": f"n{number}"} for number, row in enumerate(note_rows(800))]
    space = tiny_space(folder, rows, {"id": "id"}, notes={"tokens": "clinical"}, audit={"integration_steps": 2})
    printed = run("tune", "--space", space, "--out", folder / "out")
    shutil.copytree(folder / "out", copy := tmp_path_factory.mktemp("elsewhere") / "copy")
    shutil.rmtree(folder)
    return copy, raysweep.open_results(copy), pd.DataFrame(rows)[["id", "text"]], printed


def test_every_encoder_and_attention_gives_its_stored_predictions(swept):
    results, frame = raysweep.open_results(swept[1]), pd.DataFrame(note_rows(200))[["text"]]
    for trial_id in some(results.trials.query("seed == 0")["trial_id"]):
        assert_as_stored(results, trial_id, frame, swept[1])


def test_the_printed_command_works_in_a_copy_and_changes_nothing_there(ward, tmp_path):
    out, results, frame, printed = ward
    before = {path: path.stat().st_mtime_ns for path in out.rglob("*")}
    trial_id = printed.partition("predict --trial ")[2].split()[0]
    frame.to_csv(tmp_path / "new.csv", index=False)
    given = "--trial", trial_id, "--out", out, "--data", tmp_path / "new.csv", "--to", tmp_path / "new.parquet"
    assert "Wrote 800 examples" in run_alone("predict", *given)
    written = pd.read_parquet(tmp_path / "new.parquet").set_index("doc_id")
    pd.testing.assert_frame_equal(written, assert_as_stored(results, trial_id, frame, out))
    assert {path: path.stat().st_mtime_ns for path in out.rglob("*")} == before


def test_each_offset_is_the_word_that_was_scored_towards_the_predicted_class(ward):
    out, results, frame, _ = ward
    trial_id = trial_of(results, encoder="bow")
    advice = results.recommendations.set_index("trial_id").loc[trial_id]
    found = raysweep.predict(trial_id, frame.assign(text="Éé 😀 " + frame["text"]), explain=True, out=out)
    assert set(found["method"]) == {advice["recommendation"]}
    for row, text in zip(found.itertuples(), "Éé 😀 " + frame["text"], strict=True):
        words = [text[start:end] for start, end in zip(row.starts, row.ends, strict=True)]
        assert "".join(words) == "".join(text.split())
        assert row.predicted_positive[0] == ("septic" in words)
        assert row.recommended == (advice["holds_for"] in ("both", ("negative", "positive")["septic" in words]))
        assert "septic" not in words or words[row.scores.argmax()] == "septic"


def test_leave_one_out_is_the_fall_in_the_predicted_class_on_deleting_that_span(ward):
    out, results, frame, _ = ward
    trial_id = trial_of(results, encoder="projection")
    found = raysweep.predict(trial_id, few := frame[:6], method="loo", out=out)
    assert set(np.stack(found["predicted_positive"])[:, 0]) == {False, True}
    for row, text in zip(found.itertuples(), few["text"], strict=True):
        texts = [text, *(text[:start] + text[end:] for start, end in zip(row.starts[:8], row.ends[:8], strict=True))]
        risks = np.stack(raysweep.predict(trial_id, pd.DataFrame({"text": texts}), out=out)["predictions"])[:, 0]
        log_odds = np.log(risks / (1 - risks)) * (1 if row.predicted_positive[0] else -1)
        assert row.scores[:8] == pytest.approx(log_odds[0] - log_odds[1:], abs=2e-3)


@pytest.mark.parametrize("name", ["new.csv", "new.jsonl", "new.parquet"])
def test_ten_times_the_notes_take_no_more_memory_and_lose_no_row(ward, tmp_path, name):
    out, results, frame, _ = ward
    peaks, trial_id = [], trial_of(results, encoder="bow")
    for copies in (1, 1, 10):
        many = pd.concat([frame[["text"]] * 3] * copies, ignore_index=True)
        many.loc[3, "text"] = " "
        many["Other"] = 1
        writers = {"csv": many.to_csv, "jsonl": partial(many.to_json, orient="records", lines=True)}
        writers.get(name.partition(".")[2], many.to_parquet)(tmp_path / name)
        gc.collect()
        tracemalloc.start()
        raysweep.predict(trial_id, tmp_path / name, tmp_path / "scores.parquet", out=out)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert pd.read_parquet(tmp_path / "scores.parquet")["doc_id"].nunique() == len(many) - 1
    assert peaks[2] < 1.5 * peaks[1]


def test_what_cannot_be_done_gets_one_message_and_no_file(ward, swept, tmp_path):
    out, results, frame, _ = ward
    frame.rename(columns={"text": "note"}).to_parquet(data := tmp_path / "new.parquet")
    trial_id = trial_of(results, encoder="projection")

    def refusal(*more, trial=trial_id, out=out, to=tmp_path / "scores.parquet"):
        return run("predict", "--trial", trial, "--out", out, "--data", data, "--to", to, *more, expect=2)

    assert "there is no column 'text'" in refusal()
    assert "no trained classifier's id starts with 'zz'" in refusal(trial="zz")
    assert "would be lost" in refusal(to=data)
    assert "Did you mean 'gradient'" in refusal("--method", "gradients")
    assert "needs no other file" in refusal("--model", "bert", "--set", "text=note")
    small = raysweep.open_results(swept[1])
    assert "Too few patients" in refusal("--explain", trial=trial_of(small, encoder="projection"), out=swept[1])
    start = small.trials["trial_id"].str[0].mode()[0]
    assert "Give more of it" in refusal(trial=start, out=swept[1])
    assert list(tmp_path.iterdir()) == [data]


def test_several_notes_and_classes_are_read_as_in_training(tmp_path):
    rows = [
        {
            "stay": n // 2,
            "at": f"2020-01-0{2 - n % 2}",
            "kind": "abc"[n // 2 % 3],
            "text": f"<p>w{'xyz'[n // 2 % 3]} {one['text']}",
        }
        for n, one in enumerate(note_rows(240))
    ]
    task = {"labels": [], "classes": "kind", "example": "stay", "time": "at", "group": "stay", "strip_markup": True}
    results = raysweep.run(tiny_space(tmp_path, rows, task, audit={"analyses": []}), tmp_path / "out")
    frame, trial_id = pd.DataFrame(rows).drop(columns="kind"), trial_of(results, encoder="projection")
    found = assert_as_stored(results, trial_id, frame, tmp_path / "out", method="attention", label="b").loc["0"]
    assert found["text"][found["starts"][0] : found["ends"][0]] == "wx"
    assert found["text"].index('"1"') < found["text"].index('"0"')
    assert (found["scores"].sum(), found["recommended"]) == (pytest.approx(1), False)


@pytest.mark.parametrize("source", ["events", "hourly"])
def test_classifiers_of_series_need_no_labels(tmp_path, source):
    frame = events(80) if source == "events" else pd.DataFrame(hourly_rows(90))
    task = TASK | ({} if source == "events" else {"source": "hourly", "max_hours": 4, "descriptors": []})
    sections = {"series": {"epochs": 1, "hidden_size": 8}, "audit": {"analyses": []}}
    results = raysweep.run({"tasks": {"icu": task}} | sections, tmp_path, frame)
    new = frame.drop(columns="died").sample(frac=1, random_state=0)
    for trial in some(results.trials.itertuples()):
        found = assert_as_stored(results, trial.trial_id, new, tmp_path, 1e-5, method="loo").iloc[0]
        units = found["variables"] if trial.attention.endswith(("variable", "cell")) else range(task["max_hours"])
        assert len(found["scores"]) == len(found["starts"]) == len(units)


def test_an_own_model_that_has_moved_is_named_and_one_that_has_changed_is_refused(tmp_path):
    (tmp_path / "first").mkdir()
    results = raysweep.run(own_space(tmp_path / "first", "Honest"), out := tmp_path / "out")
    trial_id, new = trial_of(results, attention="own"), events(120).drop(columns="died")
    (tmp_path / "first").rename(moved := tmp_path / "second")
    with pytest.raises(InputError, match="name it with --model"):
        raysweep.predict(trial_id, new, out=out)
    found = assert_as_stored(results, trial_id, new, out, model=moved, explain=True).loc["101"]
    assert found["scores"].argmax() == int(new.query("patient == 101 and value == 9")["hour"].iloc[0]) < HOURS
    torch.save({"gain": 2 * torch.ones(1)}, moved / "weights.pt")
    with pytest.raises(InputError, match="not the model that was audited"):
        raysweep.predict(trial_id, new, out=out, model=moved)


@pytest.mark.parametrize("kind", ["folder", "memory", "llm", "function"])
def test_a_checked_model_is_checked_to_be_the_same(tmp_path, kind):
    import transformers

    frame, folder, keys = notes(24, most=3), tmp_path / "model", {}
    (save_language_model if kind == "llm" else save_classifier)(folder)
    model = {"memory": lambda: transformers.pipeline("text-classification", str(folder)), "function": lambda: rule}
    model = model.get(kind, lambda: folder)()
    keys = {"prompt": "{text} septic ?"} if kind == "llm" else {}
    results = raysweep.check(
        model, frame, text="text", label="sick", out=tmp_path / "first", overrides=["audit.analyses=[]"], **keys
    )
    trial_id, out = results.trials["trial_id"][0], shutil.copytree(tmp_path / "first", tmp_path / "out")
    folder.rename(moved := tmp_path / "moved")
    given = {"memory": None, "function": rule}.get(kind, moved)
    found = assert_as_stored(results, trial_id, frame[["text"]], out, 1e-5, model=given, method="loo")
    assert (found["scores"].map(len) == found["starts"].map(len)).all()
    config = json.loads((moved / "config.json").read_text())
    (moved / "config.json").write_text(json.dumps(config | {"note": 1}))
    with pytest.raises(InputError, match="not the model that was audited"):
        raysweep.predict(trial_id, frame, out=out, model=(lambda texts: [0.3] * len(texts)) if given is rule else moved)


def test_models_of_mimic_take_an_exported_cohort_and_another_folder(tmp_path):
    run("hospital", "--to", hospital := tmp_path / "hospital", "--set", "patients=500")
    run("cohort", "mortality", "--data", hospital, "--to", exported := tmp_path / "notes.parquet")
    space = {
        "tasks": {
            "notes": {"source": "mimic", "cohort": "mortality", "min_positives": 1},
            "hours": {"source": "mimic", "labels": ["died"], "max_hours": 12},
        },
        "notes": {"encoders": ["projection"], "attention": ["uniform"], "epochs": 1, "embedding_size": 8},
        "series": {"encoders": ["gru"], "attention": ["uniform"], "epochs": 1},
        "audit": {"analyses": []},
        "challenge": {"models": "none"},
    }
    results = raysweep.run(space, out := tmp_path / "out", hospital)
    ids = f"id={pd.read_parquet(exported).columns[1]}"
    found = assert_as_stored(results, trial_of(results, encoder="bow"), exported, out, overrides=[ids])
    assert found["synthetic"].all()
    assert_as_stored(results, trial_of(results, encoder="summary"), hospital, out, 1e-5)


def test_a_long_run_says_how_far_it_is_and_a_place_that_cannot_be_written_is_named(ward, tmp_path, monkeypatch):
    out, results, frame, _ = ward
    frame[:3].to_csv(tmp_path / "new.csv", index=False)
    given = "--out", out, "--trial", trial_of(results, encoder="projection"), "--data", tmp_path / "new.csv"
    monkeypatch.setattr("raysweep.inference.predictor._QUIET_SECONDS", -1)
    assert "Explained 3 examples so far" in run("predict", *given, "--method", "loo", "--to", tmp_path / "scores.csv")
    printed = run("predict", *given, "--to", "/proc/scores.csv", expect=1)  # not even root can write there
    assert printed.lines[-1].startswith("Error: /proc/scores.csv: could not be written")
