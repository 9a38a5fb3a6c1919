"""MIMIC's tables after a spreadsheet or a loader has saved them again."""

import os

import pytest

from raysweep.data.sources.mimic.database import Mimic
from raysweep.data.sources.mimic.scan import Column, Scan
from raysweep.data.sources.mimic.sepsis import sepsis_series
from raysweep.errors import InputError
from raysweep.space.tasks import MimicSepsis
from tests.data.sources.mimic.by_hand import DAY, INTIME, Ward, build, labels_of


@pytest.fixture
def ward(tmp_path):
    (ward := Ward(tmp_path)).patient(1)
    return ward


def scanned(ward, cells, kind="number", separator=","):
    (path := ward.folder / "a.csv").write_text("\n".join(f'x{separator}"{cell}"' for cell in ["value", *cells]))
    mimic = Mimic(ward.write(), ward.folder)
    Scan(path, {"x": Column("text"), "value": Column(kind)}).run(mimic.connection, "CREATE TABLE a AS FROM $rows")
    return [value for (value,) in mimic.connection.execute("SELECT value FROM a").fetchall()]


@pytest.mark.parametrize(
    ("cells", "separator", "meant"),
    [
        (["1,200", "2.5", "1,200.5"], ",", [1200, 2.5, 1200.5]),
        (["1,200", "2,5", "1.200", "1.200,5"], ";", [1.2, 2.5, 1200, 1200.5]),
        (["1.200", "950"], ",", [1.2, 950]),
        (["NA", "NaN", "\\N", ".", "1e+05"], ",", [None] * 4 + [1e5]),
        (["1,200", "950"], ",", None),
        (["1.200", "950"], ";", None),
    ],
)
def test_a_number_is_what_was_meant_or_is_refused(ward, cells, separator, meant):
    if meant:
        assert scanned(ward, cells, separator=separator) == meant
    else:
        with pytest.raises(InputError, match=r"data row 1, column 'value': .* either thousands or decimals"):
            scanned(ward, cells, separator=separator)


def test_ids_as_r_and_pandas_write_them(ward):
    assert scanned(ward, ["1e+05", "1.2e+07", "7.0", "NA"], "whole") == [100_000, 12_000_000, 7, None]


@pytest.mark.parametrize("cell", ["10.000", "1E+07"])
def test_an_id_that_a_spreadsheet_has_changed_is_refused(ward, cell):
    with pytest.raises(InputError, match="expected a whole number"):
        scanned(ward, [cell], "whole")


@pytest.mark.parametrize(
    "codes", [["389"], ["845"], ["42"], ["38.9"], ["4280.0"], ["428,1"], map(str, range(4000, 4300))]
)
def test_diagnoses_that_were_saved_as_numbers_are_refused(ward, codes):
    for code in codes:
        ward.diagnose(1, code)
    with pytest.raises(InputError, match=r"DIAGNOSES_ICD\.csv: its ICD codes were saved as numbers"):
        ward.cohort("phenotyping")


def test_procedures_that_were_saved_as_numbers_are_refused(ward):
    ward.operate(1, "8151")
    ward.operate(1, "70")  # 0070, a revision, which would leave the patient out
    with pytest.raises(InputError, match=r"PROCEDURES_ICD\.csv: its ICD codes were saved as numbers"):
        ward.cohort("hip")


def test_dotted_codes_are_read_and_an_icd10_procedure_gets_its_zero_back(tmp_path):
    (ward := Ward(tmp_path, 4)).patient(1)
    ward.diagnose(1, "038.9")
    ward.operate(1, "210099", 10)
    assert labels_of(ward.cohort("phenotyping")) == {1: {"septicemia"}}
    (mimic := Mimic(ward.write(), tmp_path)).load("procedures_icd")
    assert mimic.frame("FROM procedures_icd")["code"].tolist() == ["0210099"]


def test_events_with_only_dates_are_refused(ward):
    ward.diagnose(1, "99591")
    for value in range(80, 90):
        ward.add("chartevents", subject_id=1, itemid=211, charttime=(INTIME + DAY).date(), valuenum=value)
    with pytest.raises(InputError, match=r"CHARTEVENTS\.csv, column 'charttime': these are dates with no time"):
        sepsis_series("a", MimicSepsis(), Mimic(ward.write(), ward.folder))


def test_notes_that_hold_tables_are_read_across_buffers_with_few_threads(ward, tmp_path, monkeypatch):
    like_a_row = "2,,1,,2150-03-11 09:00:00,,Nursing,,,,x,,1\n"
    for number in range(2000):
        ward.note(1, f"note {number}\n" + like_a_row * 400)
    monkeypatch.setattr(os, "cpu_count", lambda: 32)
    assert (folder := ward.write()).joinpath("NOTEEVENTS.csv").stat().st_size > 33e6
    assert len(build(folder, tmp_path, "readmission").notes) == 2001
    assert Mimic(folder, tmp_path).frame("SELECT current_setting('threads')").iloc[0, 0] == 4
