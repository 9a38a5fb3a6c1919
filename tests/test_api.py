"""`raysweep.run`, and the results that it gives."""

import ast
import csv
import json
import logging
import os
import random
import signal
import sys
from functools import partial
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
import safetensors.torch
import torch
import transformers
import yaml
from threadpoolctl import threadpool_info

import raysweep
from analysis import own_model
from raysweep.jobs import TABLES
from tests.helpers import some
from tests.tables import hourly_rows, hourly_space, note_rows, run, save_small_transformer, tiny_space

MARKUP = "<img src=x onerror=alert(1)> $x$ &amp;"
ROWS = [row | {"text": f"{row['text']} {MARKUP}"} for row in note_rows()]


def without_paths(space):
    content = yaml.safe_load(space.read_text())
    for task in content["tasks"].values():
        del task["path"]
    return content


@pytest.fixture(scope="module")
def framed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("framed")
    space = tiny_space(
        folder,
        ROWS,
        {"labels": ["sick", "old"], "strip_markup": False},
        notes={"attention": ["additive", "labelwise", "none"]},
    )
    return space, folder / "out", raysweep.run(without_paths(space), folder / "out", data=pd.DataFrame(ROWS))


def test_a_frame_gives_the_ids_of_its_file_and_the_frames_equal_the_stored_tables(framed):
    space, out, results = framed
    assert results.finished
    assert "trained 0 and audited 0 shards" in run("tune", "--space", space, "--out", out)
    opened = raysweep.open_results(out, results.manifest.sweep_id)
    assert opened.manifest.sweep_id != raysweep.open_results(out).manifest.sweep_id
    assert [len(results.trials), len(results.verdicts), len(results.label_instances)] == [4, 2 * 2 * 6, 2 * 18]
    for name in some(TABLES):
        stored = pd.read_parquet(out / name)
        keys = [key for key in ("config_id", "doc_id", "label", "question") if key in stored]
        for found in (results, opened):
            pd.testing.assert_frame_equal(
                *(rows.sort_values(keys, ignore_index=True) for rows in (getattr(found, name), stored))
            )


def test_an_hourly_frame_gives_the_ids_of_its_file(tmp_path):
    space, frame = hourly_space(tmp_path), pd.DataFrame(hourly_rows()).replace("", np.nan)
    content = without_paths(space)
    content["tasks"]["icu"]["prior"] = tmp_path / "prior.yaml"
    results = raysweep.run(content, tmp_path / "out", frame, overrides="temporal.epochs=1")
    assert (len(results.temporal), len(results.controls)) == (6, 6)
    assert "trained 0" in run("tune", "--space", space, "--out", tmp_path / "out", "--set", "temporal.epochs=1")


@pytest.mark.parametrize(("attention", "label"), [("additive", None), ("labelwise", "sick"), ("labelwise", "old")])
def test_a_note_is_shown_whole_and_as_text_under_the_stored_attention(framed, page, attention, label):
    results = framed[2]
    rows = results.label_instances.query("label == @label") if label else results.instances
    row = rows.query("attention == @attention").iloc[5]
    shown = results.show(row["trial_id"], int(row["doc_id"]), label)
    assert len(shown.words) == row["tokens"]
    assert shown.words["weight"].max() == pytest.approx(row["max_attention"], rel=2e-3)
    page.set_content(shown._repr_html_())
    assert page.locator("p").last.text_content() == ROWS[int(row["doc_id"]) - 1]["text"]
    assert page.locator("img").count() == 0
    shades = [float(span.get_attribute("title")) for span in page.locator("span").all()]
    assert shades == pytest.approx(shown.words["weight"].tolist(), rel=0.05)
    assert "attention is faithful: " in repr(shown)
    assert "Zyxwv" not in repr(shown) + str(shown)


def test_what_cannot_be_shown_says_why(framed):
    results = framed[2]
    trials, doc_id = (
        results.trials.query("encoder != 'bow'").set_index("attention")["trial_id"],
        results.instances["doc_id"][0],
    )
    for message, arguments in {
        "no classifier with that trial_id": ("abc", doc_id),
        "No test document of ward has this doc_id. Take": (trials["additive"], "MRN1"),
        "no attention to show": (trials["none"], doc_id, "old"),
        "must be one of sick, old": (trials["labelwise"], doc_id),
        "`label` must be": (trials["additive"], doc_id, "well"),
    }.items():
        with pytest.raises(raysweep.InputError, match=message):
            results.show(*arguments)


def test_bad_input_is_raised_before_anything_is_written(tmp_path):
    space, frame, out = tiny_space(tmp_path), pd.DataFrame(note_rows()), tmp_path / "out"
    content = without_paths(space)
    for message, (given, data) in {
        "the data frame, row 1, column 'sick'": (content, frame.assign(sick="maybe")),
        "no task reads the data frame": (space, frame),
        r"the space, at tasks\.ward\.path: this key is required": (content, None),
        r"the space, at notes: unknown key 'epoch'": (content | {"notes": {"epoch": 1}}, frame),
        "`space` cannot be a DataFrame": (frame, None),
        "`data` cannot be a list": (content, note_rows()),
    }.items():
        with pytest.raises(raysweep.InputError, match=message) as raised:
            raysweep.run(given, out, data)
        assert "Zyxwv" not in str(raised.value)
    with pytest.raises(raysweep.InputError, match="there is no sweep here"):
        raysweep.open_results(out)
    assert not out.exists()


def test_a_failed_trial_is_in_the_results_and_the_log_and_nothing_is_printed(tmp_path, capfd, caplog):
    space = tiny_space(tmp_path, notes={"encoders": [{"name": "cnn", "learning_rate": 1e30}, "projection"]})
    with caplog.at_level(logging.INFO, "raysweep"):
        results = raysweep.run(space, tmp_path / "out")
    assert not results.finished
    assert results.trials.set_index("encoder")["status"].to_dict() == {
        "bow": "done",
        "cnn": "failed",
        "projection": "done",
    }
    assert "[3/4]" in caplog.text
    assert [record.levelname for record in caplog.records if "seed 0 failed" in record.message] == ["WARNING"]
    assert capfd.readouterr() == ("", "")


def global_state():
    return {
        "random": (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),  # noqa: NPY002
        "threads": (torch.get_num_threads(), {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}),
        "torch": (torch.get_default_dtype(), torch.is_grad_enabled(), torch.backends.cudnn.allow_tf32),
        "precision": (torch.get_float32_matmul_precision(), torch.backends.cudnn.conv.fp32_precision),
        "denormals": sys.float_info.min / 2 == 0,
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)],
        "umask": os.umask(0),
        "environment": dict(os.environ),
        "imports": (list(sys.path), list(sys.meta_path), sys.modules["mine"], sys.modules["layers"]),
        "logging": (optuna.logging.get_verbosity(), transformers.logging.get_verbosity(), logging.root.level),
        "csv": csv.field_size_limit(),
    }


def test_the_callers_state_is_kept_and_bears_on_no_result(tmp_path, monkeypatch, request):
    save_small_transformer(tmp_path / "bert")
    (elsewhere := tmp_path / "on the path").mkdir()
    monkeypatch.syspath_prepend(elsewhere)
    (elsewhere / "layers.py").write_text(Path(own_model.__file__).read_text())
    seeding = "import random, numpy\nrandom.seed(1)\nnumpy.random.seed(1)\n"
    (tmp_path / "mine.py").write_text(f"{seeding}import layers\ndef small():\n    return layers.Coder(1, 97, 4)\n")
    safetensors.torch.save_file(own_model.Coder(1, 97, 4).state_dict(), tmp_path / "mine.safetensors")
    table = {"path": "notes.csv", "text": "text", "labels": "sick", "group": "patient"}
    space = tiny_space(
        tmp_path,
        tasks={"ward": table, "theirs": table | {"models": {"model": "mine:small", "weights": "mine.safetensors"}}},
        notes={
            "encoders": [{"transformer": "bert", "window": 16}],
            "search": {"trials": 2, "ranges": {"batch_size": [8]}},
        },
        audit={"analyses": ["gradient"], "sample": 4},
    )
    run("tune", "--space", space, "--out", tmp_path / "plain")

    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(lambda: [sys.modules.pop(name) for name in ("mine", "layers")])
    __import__("mine")
    random.seed(2)
    np.random.seed(2)  # noqa: NPY002
    for change, odd, usual in (
        (torch.set_default_dtype, torch.float64, torch.float32),
        (torch.set_grad_enabled, False, True),
        (torch.set_num_threads, 3, 1),
        (torch.set_float32_matmul_precision, "medium", "highest"),
        (torch.set_flush_denormal, True, False),
        (os.umask, 0, os.umask(0)),
        (csv.field_size_limit, 1000, csv.field_size_limit()),
    ):
        change(odd)
        request.addfinalizer(partial(change, usual))
    before = global_state()
    with torch.autocast("cpu"):
        results = raysweep.run(space, tmp_path / "new" / "out")
    assert global_state() == before

    assert results.finished
    assert set(results.instances["task"]) == {"ward", "theirs"}
    pd.testing.assert_frame_equal(
        results.instances, raysweep.open_results(tmp_path / "plain").instances, check_exact=True
    )
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "new", *(tmp_path / "new").rglob("*"))} == {
        0o600,
        0o700,
    }


def test_a_model_is_read_from_its_files_as_they_are_now(tmp_path, monkeypatch, request):
    (library := tmp_path / "library").mkdir()
    monkeypatch.syspath_prepend(library)
    (library / "helper.py").write_text("SHIFT = 0\n")
    shifted = "def build():\n    model = Coder(1, 97, 4)\n    model.shift = SHIFT\n    return model\n"
    shifted += "Coder.logits = lambda self, s, a, plain=Coder.logits: plain(self, s, a) + self.shift\n"
    (library / "edited.py").write_text(f"from helper import SHIFT\n{Path(own_model.__file__).read_text()}\n{shifted}")
    safetensors.torch.save_file(own_model.Coder(1, 97, 4).state_dict(), tmp_path / "w.safetensors")
    space = tiny_space(
        tmp_path, task={"models": {"model": "edited:build", "weights": "w.safetensors"}}, audit={"analyses": []}
    )
    request.addfinalizer(lambda: [sys.modules.pop(name) for name in ("edited", "helper")])
    __import__("edited")
    before = raysweep.run(space, tmp_path / "out").instances
    (library / "helper.py").write_text("SHIFT = 20\n")
    after = raysweep.run(space, tmp_path / "out").instances
    assert before["predictions"].str[0].max() < 0.99 < after["predictions"].str[0].min()


def test_dropped_rows_are_a_warning(tmp_path, caplog):
    frame, space = pd.DataFrame(note_rows()), without_paths(tiny_space(tmp_path, notes={"encoders": []}))
    raysweep.run(space, tmp_path / "out", frame.assign(sick=frame["sick"].where(frame.index >= 7)), overrides=None)
    assert ("raysweep", logging.WARNING, "ward: Dropped. No label: 7 rows.") in caplog.record_tuples


def test_a_model_from_a_notebooks_cell_is_refused(tmp_path):
    (tmp_path / "weights.pt").touch()
    space = tiny_space(tmp_path, task={"models": {"model": "__main__:Coder", "weights": "weights.pt"}})
    with pytest.raises(raysweep.InputError, match="must be in a file"):
        raysweep.run(space, tmp_path / "out")


def test_the_notebook_goes_from_a_frame_to_verdicts_and_a_highlighted_note(tmp_path, monkeypatch):
    cells = json.loads((Path(own_model.__file__).parent / "from_a_data_frame.ipynb").read_text())["cells"]
    monkeypatch.chdir(tmp_path)
    names, outputs = {}, []
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        assert cell["outputs"] == []
        *statements, last = ast.parse("".join(cell["source"])).body
        exec(compile(ast.Module(statements, []), "cell", "exec"), names)
        outputs.append(eval(ast.unparse(last), names))
    _, trials, verdicts, advised, note = outputs
    assert trials["synthetic"].tolist() == [True] * 7
    assert advised.set_index("encoder")["recommendation"]["bow"] == "coefficient"
    assert verdicts.set_index("question")["answer"]["faithful"] == "yes"
    start, end, _ = note.words.loc[note.words["weight"].idxmax()]
    assert note.text[int(start) : int(end)] == "delirium"
    assert "SYNTHETIC" in note._repr_html_()
