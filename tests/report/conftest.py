import shutil

import pytest

from tests.tables import note_rows, run, tiny_space

MARKUP = "<img/src=x/onerror=alert(1)>"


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
    table = {"path": "notes.csv", "text": "text", "group": "patient", "split": "split"}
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
        reports[mode] = shutil.copytree(folder / "out/report", folder / str(mode))
    return folder / "out", rows, reports
