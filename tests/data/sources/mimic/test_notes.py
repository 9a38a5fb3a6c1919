"""Which notes reach an example, and the traps in MIMIC's files."""

import shutil
from random import Random

import pandas as pd
import pytest

from raysweep.data.sources.mimic.definitions import DEFINITIONS
from raysweep.errors import InputError
from raysweep.space.load import load_space
from tests.data.sources.mimic.by_hand import (
    DAY,
    DISCHARGE,
    INTIME,
    LONG,
    MINUTE,
    OUTTIME,
    Ward,
    build,
    labels_of,
    removed,
)


def seen(cohort):
    return cohort.texts([0])[0].split("\n\n")


@pytest.fixture
def ward(tmp_path):
    ward = Ward(tmp_path)
    ward.patient(1, note=None)
    ward.operate(1, "8151")
    ward.note(1, "on the minute", charttime=OUTTIME, storetime=OUTTIME + MINUTE, category="Physician ")
    ward.note(1, "a minute late", charttime=OUTTIME + MINUTE)
    ward.note(1, "tie, second", row_id=100, iserror="0")
    ward.note("1.0", 'tie, "first",\nin two lines', row_id=99)
    ward.note(1, "error", iserror="1")
    ward.note(1, "error", iserror="1.0")
    ward.note(None, "outpatient")
    ward.note(1, " \n\u00a0")
    ward.note(1, "ecg before", category="ECG", charttime=None, chartdate=(OUTTIME - DAY).date())
    ward.note(1, "ecg that day", category="ECG", charttime=None, chartdate=OUTTIME.date())
    ward.note(1, "timed summary", category=" DISCHARGE Summary ")
    ward.note(1, "summary", category="Discharge summary", charttime=None, chartdate=DISCHARGE.date())
    ward.note(1, "addendum", category="Discharge summary", charttime=None, chartdate=(DISCHARGE + DAY).date())
    return ward


TIES = ['tie, "first",\nin two lines', "tie, second"]


def test_notes_up_to_the_cut_off_in_time_order(ward):
    cohort = ward.cohort("readmission", note_time="charted")
    assert seen(cohort) == [*TIES, "on the minute"]
    assert removed(cohort, "notes") == {
        "Marked as an error": 2,
        "No text": 1,
        "No admission id": 1,
        "Discharge summary": 3,
        "No time": 2,
        "After the cut-off": 1,
    }


def test_the_options_on_time(ward):
    charted = ward.cohort("readmission", untimed_notes=True, note_time="charted")
    assert seen(charted) == [*TIES, "ecg before", "on the minute"]


def test_by_default_a_note_that_was_stored_after_the_cut_off_is_left_out_but_not_in_the_papers_space(ward):
    assert seen(ward.cohort("readmission")) == TIES
    paper = load_space("paper")[0]
    assert {getattr(task, "note_time", "charted") for task in paper.tasks.values()} == {"charted"}
    assert paper.notes.tokens == "paper"


def test_arthroplasty_reads_summaries_but_none_from_after_discharge(ward):
    assert seen(ward.cohort("hip")) == ["timed summary", *TIES, "on the minute", "a minute late", "summary"]


def test_mimic_iv_summaries_are_told_by_their_table(tmp_path):
    ward = Ward(tmp_path, 4)
    ward.patient(1, note=LONG)
    ward.operate(1, "8151")
    ward.note(1, "summary", "discharge", charttime=DISCHARGE.date())
    ward.note(1, "that morning", charttime=DISCHARGE - MINUTE)
    assert seen(ward.cohort("mortality")) == [LONG, "that morning"]
    assert seen(ward.cohort("hip")) == [LONG, "that morning", "summary"]


@pytest.mark.parametrize("seed", range(4))
def test_no_forbidden_note_reaches_an_example_and_no_patient_two_splits(tmp_path, seed):
    rng, ward = Random(seed), Ward(tmp_path, 3 + seed % 2)
    notes = {}
    for n in range(80):
        if n < 40:
            ward.patient(n)
        else:
            ward.admit(n - 40, n, note=LONG)
        ward.operate(n, rng.choice(["8151", "8154"]))
        for number in range(6):
            time = rng.choice([INTIME, OUTTIME, DISCHARGE]) + rng.choice([-DAY, -MINUTE, 0 * DAY, MINUTE, DAY])
            summary, error = rng.random() < 0.25, ward.version == 3 and rng.random() < 0.25
            notes[f"note-{n}-{number}"] = n, time, summary, error
            kind = {"table": "discharge", "category": "Discharge summary"} if summary else {}
            ward.note(n, f"note-{n}-{number}", charttime=time, iserror=1 if error else None, **kind)
    for task in DEFINITIONS:
        cohort, surgical = ward.cohort(task), task in ("hip", "knee")
        cutoff = OUTTIME if task in ("readmission", "phenotyping") else DISCHARGE
        for n, text in zip(labels_of(cohort), cohort.texts(cohort.examples.index), strict=True):
            allowed = {
                name
                for name, (owner, time, summary, error) in notes.items()
                if owner == n
                and not error
                and (surgical and time.date() <= cutoff.date() if summary else time <= cutoff)
            }
            assert set(text.split("\n\n")) - {LONG} == allowed
        assert cohort.examples.groupby("group_id")["split"].nunique().eq(1).all()
        assert cohort.examples["split"].nunique() == 3


def test_letter_case_extra_columns_gzip_and_nesting_change_nothing(ward, tmp_path):
    ward.note(1, "long " * 700_000)
    clean = ward.cohort("hip").id
    nested = tmp_path / "download [1]" / "physionet.org" / "files" / "it's 1.4"
    nested.mkdir(parents=True)
    for path in (tmp_path / "mimic").iterdir():
        table = pd.read_csv(path, dtype=str, keep_default_na=False).rename(columns=str.lower).assign(mimic_id=1)
        table.iloc[:, ::-1].to_csv(nested / f"{path.name.lower()}.gz", index=False)
    assert build(tmp_path / "download [1]", tmp_path, "hip").id == clean


def edit(name, change):
    def apply(folder):
        (folder / name).write_bytes(change((folder / name).read_bytes()))

    return apply


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda folder: (folder / "ICUSTAYS.csv").unlink(),
            r"mimic: MIMIC-III needs ICUSTAYS\.csv or ICUSTAYS\.csv\.gz",
        ),
        (lambda folder: (folder / "ADMISSIONS.csv").unlink(), "neither MIMIC-III nor MIMIC-IV"),
        (
            edit("ICUSTAYS.csv", lambda old: old.replace(b"OUTTIME", b"X")),
            r"ICUSTAYS\.csv, line 1: there is no column 'outtime'",
        ),
        (
            edit("NOTEEVENTS.csv", lambda old: old.splitlines()[0]),
            r"NOTEEVENTS\.csv: this table has a header and no notes",
        ),
        (edit("NOTEEVENTS.csv", lambda old: old[: old.index(b"in two")]), r"NOTEEVENTS\.csv.*cut off"),
        (
            edit("NOTEEVENTS.csv", lambda old: old.replace(b"a minute late", b"a minute, late")),
            r"NOTEEVENTS\.csv, line 3",
        ),
        (
            edit("NOTEEVENTS.csv", lambda old: old.replace(b"2150-03-14 12:01:00,,", b"14/03/50,,")),
            "data row 2, column 'charttime'",
        ),
        (edit("PATIENTS.csv", lambda old: old + old.splitlines()[1]), "two rows have the same subject_id"),
    ],
    ids=range(8),
)
def test_bad_tables_are_named_and_never_quoted(ward, tmp_path, damage, message):
    damage(folder := ward.write())
    with pytest.raises(InputError, match=message) as refusal:
        build(folder, tmp_path, "readmission")
    assert "minute" not in str(refusal.value)


def test_a_cut_off_gzip(ward, tmp_path):
    for number in range(5000):
        ward.note(1, f"note {number}")
    edit("NOTEEVENTS.csv.gz", lambda old: old[:-3000])(folder := ward.write(gzipped=True))
    with pytest.raises(InputError, match=r"NOTEEVENTS\.csv\.gz: the gzip file is cut off"):
        build(folder, tmp_path, "readmission")


def test_mimic_iv_layouts(tmp_path):
    ward = Ward(tmp_path / "data", 4)
    ward.patient(1)
    folder = ward.write()
    shutil.move(folder / "note", tmp_path / "data" / "mimic-iv-note")
    assert list(labels_of(build(tmp_path / "data", tmp_path, "readmission"))) == [1]
    with pytest.raises(InputError, match="separate download"):
        build(folder, tmp_path, "readmission")
    shutil.move(folder / "hosp", folder / "core")
    with pytest.raises(InputError, match=r"before 2\.0"):
        build(folder, tmp_path, "readmission")
