import shutil
from random import Random

import pytest

from tests.tables import note_rows, run, tiny_space

MARKUP = "<img/src=x/onerror=alert(1)>"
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
