import shutil
from random import Random

import pandas as pd
import pytest

import raysweep
from tests.tables import note_rows, run, tiny_space

MARKUP = "<img/src=x/onerror=alert(1)>"
OPENING, FINDING = "Seen on the ward.", "On the round this morning she was thought by the team to be septic."
LABELS = [f"diagnosis_with_a_long_name_{letter}" for letter in "abcdefghijklmnopqrstuvwxy"]


@pytest.fixture(scope="session")
def private(tmp_path_factory):
    """Default, `--show-text` and `--aggregate` reports on notes in which rare names are the best predictors.

    Each name is in the vocabulary, and in many notes, yet belongs to under 10 training patients. One note is very long.
    """
    folder, rows = tmp_path_factory.mktemp("private"), note_rows(300)
    for number, row in enumerate(rows):
        row["patient"] = f"MRN{number // 2:05}"
        row["split"] = ("train", "test", "train", "dev", "train")[number // 2 % 5]
        name = f"Quillfeather{'abcdefghijklmnopqrst'[number // 2 // 8]}" * row["sick"]
        row["text"] = f"{row['text'].replace('septic', name)} {row['patient']} {MARKUP} 🙂"
    rows[2]["text"] += " plan review" * 9_980
    table = {"path": "notes.csv", "text": "text", "group": "patient", "split": "split", "strip_markup": False}
    space = tiny_space(
        folder,
        rows,
        tasks={"ward": table | {"labels": "sick", "subgroups": "patient"}, MARKUP: table | {"labels": ["sick", "old"]}},
        notes={"attention": ["additive", "dot"], "min_documents": 2},
        audit={"analyses": ["gradient", "logodds", "adversary", "permutation"], "permutations": 5},
    )
    run("tune", "--space", space, "--out", folder / "out")
    reports = {}
    for mode in ("--show-text", None, "--aggregate"):
        run("report", "--out", folder / "out", *filter(None, [mode]))
        written = "aggregate-1" if mode == "--aggregate" else "report"
        reports[mode] = shutil.copytree(folder / "out" / written, folder / str(mode))
    return folder / "out", rows, reports


@pytest.fixture(scope="session")
def boxed(tmp_path_factory):
    """Two black boxes, with their results folders: one of seven labels by words, and one of long sentences."""
    folder, rng, names = tmp_path_factory.mktemp("boxed"), Random(0), [f"code_{letter}" for letter in "abcdefg"]
    frame = pd.DataFrame(note_rows(140))
    coded = frame.assign(**{name: [int(rng.random() < 0.5) for _ in frame.index] for name in names})
    coded["text"] = [
        " ".join(["plan", "dose", "rest", *(f"sign{name[-1]}" for name in names if row[name]), "diet"])
        for _, row in coded.iterrows()
    ]

    def coder(texts):
        return [[0.9 if f"sign{name[-1]}" in text else 0.1 for name in names] for text in texts]

    def rule(texts):
        return [0.9 if "septic" in text else 0.1 for text in texts]

    frame["text"] = [f"{OPENING} {FINDING if sick else 'Slept.'} Ate well. Went home." for sick in frame["sick"]]
    keys = {"text": "text", "group": "patient"}
    raysweep.check(
        coder, coded, label=names, out=folder / "words", overrides=["units=words", "audit.sample_labels=all"], **keys
    )
    raysweep.check(rule, frame, label="sick", out=folder / "sentences", **keys)
    run("report", "--out", folder / "sentences", "--show-text", "--to", folder / "whole")
    return folder


@pytest.fixture(scope="session")
def wide(tmp_path_factory):
    """A sweep, its default report and what that printed: 25 labels in one task, and one called `label` in another.

    Each label has a word of its own, and a patient has two notes. The second task's threshold brings a warning.
    """
    folder, rows, rng = tmp_path_factory.mktemp("wide"), note_rows(640), Random(0)
    for number, row in enumerate(rows):
        row |= {label: int(rng.random() < (0.4 if place < 3 else 0.1)) for place, label in enumerate(LABELS)}
        row["text"] += "".join(f" sign{label[-1]}" for label in LABELS if row[label])
        row |= {"label": row["sick"], "split": ("train", "test", "dev", "test", "train")[number // 2 % 5]}
    table = {"path": "notes.csv", "text": "text", "group": "patient", "split": "split"}
    space = tiny_space(
        folder,
        rows,
        tasks={
            "codes": table | {"labels": LABELS},
            "ward": table | {"labels": "label", "subgroups": "old"},
            "alarm": table | {"labels": "label", "threshold": 0.999999},
        },
        notes={"attention": ["additive", "labelwise"], "seeds": [0, 1], "embedding_size": 32, "hidden_size": 32}
        | {"epochs": 6, "regression": {"c": 4}},
        audit={
            "analyses": ["logodds", "permutation", "erasure"],
            "permutations": 2,
            "integration_steps": 1,
            "sample": 80,
        },
    )
    run("tune", "--space", space, "--out", folder / "out")
    return folder / "out", folder / "out/report", run("report", "--out", folder / "out")
