"""A dry run lists every independent fault, and none that follows from another."""

import pytest

from tests.tables import note_rows, run, tiny_space


def listed(space):
    printed = run("tune", "--space", space, "--out", space.parent / "out", "--dry-run", expect=2)
    return [line for line in printed.splitlines() if line.startswith("- ")] or [printed]


def assert_one_each(faults, *wanted):
    assert [sum(text in fault for fault in faults) for text in wanted] == [1] * len(faults), faults


@pytest.fixture
def faulty_rows():
    rows = [row | {"part": "test" if number > 80 else "train"} for number, row in enumerate(note_rows())]
    rows[3]["sick"], rows[10]["patient"], rows[20]["part"], rows[31]["old"] = "maybe", "", "Zyxwv", 7
    return rows


def test_faults_in_the_space_and_the_table_come_together(tmp_path, faulty_rows):
    task = {"labels": ["sick", "old"], "split": "part", "subgroups": ["ward", "sex"], "colour": 1}
    space = tiny_space(tmp_path, faulty_rows, task, notes={"epochs": -1, "sedes": 1}, audit={"sample": "x"})
    faults = listed(space)
    in_space = "'colour'", "notes.epochs", "'sedes'", "audit.sample"
    in_table = (
        "no column 'ward'",
        "no column 'sex'",
        "'sick'",
        "'old'",
        "'patient'",
        "a split must be",
        "another split",
    )
    assert_one_each(faults, *in_space, *in_table)
    assert "Zyxwv" not in str(faults)
    assert run("tune", "--space", space, "--out", tmp_path / "out", expect=2).count("\n") == 1


def test_each_task_and_file_is_looked_at(tmp_path, faulty_rows):
    table = {"path": "notes.csv", "text": "text", "labels": ["sick"]}
    tasks = {
        "a": table | {"text": "txet"},
        "b": table | {"path": "absent.csv"},
        "c": table | {"external": {"far": "far.csv"}},
    }
    faults = listed(tiny_space(tmp_path, faulty_rows, tasks=tasks, notes={"vectors": "vectors.txt"}))
    assert_one_each(faults, "vectors.txt", "no column 'txet'", "'sick'", "absent.csv", "far.csv", "a patient's id")


def test_what_follows_from_a_fault_is_not_listed(tmp_path):
    assert_one_each(listed(tiny_space(tmp_path, [row | {"sick": "?!"} for row in note_rows()])), "'sick'")
    space = tiny_space(tmp_path)
    space.write_text(space.read_text().replace("text: text", "txet: text"))
    assert_one_each(listed(space), "Did you mean 'text'")
