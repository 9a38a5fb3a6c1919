"""What leaves the results folder in a report, found by reading every file of it."""

import re

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

import raysweep
from raysweep.report.exhibits.notes_figures import _bands
from tests.helpers import some
from tests.tables import note_rows, run, tiny_space

NAME = "quixley"


def everything(folder):
    def text(path):
        if path.suffix == ".pdf" and path.read_bytes().startswith(b"%PDF"):
            return " ".join(page.extract_text() for page in PdfReader(path).pages)
        return path.read_text()

    return {path.relative_to(folder).as_posix(): text(path).lower() for path in some(folder.rglob("*.*"))}


def holding(word, folder):
    return [name for name, text in everything(folder).items() if word in text]


def test_an_aggregate_has_a_new_folder_with_nothing_of_an_earlier_report_and_names_no_row(tmp_path):
    rows, out = note_rows(), tmp_path / "out"
    rows[95]["text"] += " cafÃ©"
    space = tiny_space(tmp_path, [*rows, rows[3]], audit={"analyses": ["permutation"]})
    assert "first at line 192" in run("tune", "--space", space, "--out", out)
    run("report", "--out", out, "--show-text")
    (out / "report/paper.pdf").write_text("Compiled from signed Zyxwv")
    assert "paper.pdf" in holding("zyxwv", out / "report")
    for number in (1, 2):
        assert f"Report: {out}/aggregate-{number}/index.html" in run("report", "--out", out, "--aggregate")
        files = everything(folder := out / f"aggregate-{number}")
        assert not {"paper.pdf", "mine.txt"}.intersection(files)
        assert [name for name, text in files.items() if re.search(r"zyxwv|\b(line|row) \d", text)] == []
        assert "wrongly decoded" in files["index.html"]
        (folder / "mine.txt").write_text("Zyxwv")
    run("report", "--out", out)
    assert holding("zyxwv", out / "report") == holding("first at line", out / "report") == []


def test_a_bin_of_few_patients_leaves_no_mark():
    def drawn(values):
        rows = pd.DataFrame({"change": values, "patient": range(len(values)), "max_attention": np.array(values) * 0.9})
        axes = matplotlib.figure.Figure().subplots()
        _bands(axes, rows.assign(seed=0, predicted="Positive"), column="change", limit=1.0, least=11)
        return [patch.get_path().vertices.tolist() for patch in axes.patches], [text.get_text() for text in axes.texts]

    assert drawn([0.1] * 30) == drawn([0.1] * 30 + [0.2, 0.9]) != drawn([0.1] * 30 + [0.9] * 11)


@pytest.mark.parametrize("group", [None, "none", "owner"])
def test_one_patients_name_in_many_notes_is_in_no_file(tmp_path, group):
    frame = pd.DataFrame(note_rows(400)).rename(columns={"patient": "owner"})
    named = frame.index[frame["sick"] == 1][:30]
    frame.loc[named, ["owner", "text"]] = np.column_stack([["one"] * 30, NAME + " " + frame["text"][named]])

    def rule(texts):
        return [0.1 + 0.4 * ("septic" in text) + 0.45 * (NAME in text) for text in texts]

    keys = {"text": "text", "label": "sick", "group": group, "overrides": ["units=words", "audit.sample=200"]}
    results = raysweep.check(rule, frame, out=tmp_path, **keys)
    assert holding(NAME, tmp_path / "report") == []
    assert bool(holding("septic", tmp_path / "report")) == (group == "owner")
    assert NAME not in set(results.leanings(results.trials["trial_id"][0])["term"])
