"""A hand-built patient for each inclusion rule and label case."""

from datetime import datetime

import pytest

from raysweep.errors import UnsupportedTask
from tests.data.sources.mimic.by_hand import (
    ADMIT,
    DAY,
    DISCHARGE,
    INTIME,
    MINUTE,
    OUTTIME,
    Ward,
    build,
    labels_of,
    removed,
)

both_versions = pytest.mark.parametrize("version", [3, 4])


@both_versions
def test_readmission_cases(tmp_path, version):
    ward = Ward(tmp_path, version)
    for n in (1, 2, 3, 4, 5, 6, 10, 11):
        ward.patient(n, dod=(DISCHARGE + 40 * DAY).date() if n == 11 else None)
    ward.stay(2, 2, 102, intime=OUTTIME + DAY, outtime=OUTTIME + 2 * DAY)
    ward.readmit(3, 103, 30 * DAY - MINUTE)
    ward.readmit(4, 104, 30 * DAY)
    ward.readmit(5, 105, DAY, stay=None)
    ward.readmit(6, 106, DAY, stay=None)
    ward.readmit(6, 206, 10 * DAY)
    ward.patient(7, dod=DISCHARGE.date(), admission={"deathtime": DISCHARGE})
    ward.patient(8, dod=(DISCHARGE + 29 * DAY).date())
    ward.patient(9, dod=(DISCHARGE + 30 * DAY).date())  # 29.4 days by the clock, and 30 by the calendar
    ward.admit(10, 110, admittime=DISCHARGE + 2 * DAY, dischtime=DISCHARGE + DAY)  # a backwards record
    ward.patient(12, dod=DISCHARGE.date())
    ward.patient(13, dod=DISCHARGE.date(), admission={"deathtime": DISCHARGE + MINUTE})
    ward.stay(13, 13, 113, intime=OUTTIME + DAY, outtime=DISCHARGE + DAY)  # fatal, yet it counts for stay 13
    expected = {1: 0, 2: 1, 102: 0, 3: 1, 4: 0, 5: 0, 6: 1, 7: 1, 8: 1, 9: 0, 10: 0, 11: 0, 12: 1, 13: 1}
    assert labels_of(ward.cohort("readmission")) == expected


def test_readmission_exclusions(tmp_path):
    ward = Ward(tmp_path)
    ward.patient(1, dob="2132-03-11")  # 18 on the day of INTIME, and 17 at admission
    ward.patient(2, dob="2132-03-12")
    ward.patient(3, dob="1850-03-10")  # over 89
    ward.patient(4, admission={"deathtime": OUTTIME})
    ward.patient(5, admission={"deathtime": INTIME})
    ward.patient(6, stay={"los": None, "outtime": None})
    ward.patient(7, dod=(ADMIT - DAY).date())
    ward.patient(8, dod=ADMIT.date())
    ward.patient(9, note=None)
    ward.patient(10, stay={"last_careunit": "SICU"})
    cohort = ward.cohort("readmission")
    assert list(labels_of(cohort)) == [1, 3, 8, 10]
    assert cohort.subgroups["age_group"].tolist() == ["18-44", "80+", "45-64", "45-64"]
    assert removed(cohort) == {
        "Dead before the admission's date": 1,
        "Under 18": 1,
        "Died during the stay": 2,
        "No length of stay": 1,
        "No notes": 1,
    }


def test_age_in_mimic_iv_follows_from_the_anchor(tmp_path):
    ward = Ward(tmp_path, 4)
    ward.patient(1, anchor_age=16, anchor_year=2148)
    ward.patient(2, anchor_age=18, anchor_year=2151)
    assert list(labels_of(ward.cohort("readmission"))) == [1]


@both_versions
def test_mortality_labels(tmp_path, version):
    ward = Ward(tmp_path, version)
    ward.patient(1)
    ward.patient(2, dod="2151-03-19")
    ward.patient(3, dod="2151-03-20")  # a calendar year to the day
    ward.patient(4, dod=DISCHARGE.date())
    ward.patient(5, dod="2152-03-19", admission={"dischtime": datetime(2151, 3, 20)})  # 365 days, in a leap year
    assert labels_of(ward.cohort("mortality")) == {1: 0, 2: 1, 3: 0, 4: 1, 5: 1}


def test_mortality_exclusions(tmp_path):
    ward = Ward(tmp_path)
    later = {"admittime": ADMIT + 99 * DAY, "dischtime": DISCHARGE + 99 * DAY, "note": "word " * 100}
    ward.patient(1, dob="2131-03-10")
    ward.patient(2, dob="2131-03-11")  # 19 tomorrow, so the next admission is the first that counts
    ward.patient(3, admission={"has_chartevents_data": 0})
    ward.patient(4, admission={"diagnosis": "Organ Donor account"})
    ward.patient(5, stay=None)  # the first admission has no stay, so the second cannot stand in
    for n in (1, 2, 5):
        ward.admit(n, 100 + n, **later)
    ward.patient(6, admission={"deathtime": DISCHARGE})
    ward.patient(7, admission={"hospital_expire_flag": 1})
    ward.patient(8, note="word " * 99)
    ward.patient(9, note="word, " * 50)  # 50 chunks, and 100 tokens
    ward.patient(10, note="[**a b c**] " * 99)
    cohort = ward.cohort("mortality")
    assert list(labels_of(cohort)) == [1, 9, 102]
    assert removed(cohort) == {
        "Under 19": 1,
        "No charted data": 1,
        "Organ donor": 1,
        "Not the patient's first such admission": 2,
        "No ICU stay": 1,
        "Died in hospital": 2,
        "Under 100 tokens": 2,
    }


def test_carevue_only(tmp_path):
    ward = Ward(tmp_path)
    for n, source in enumerate(["carevue", "metavision", "both"]):
        ward.patient(n, stay={"dbsource": source})
    assert list(labels_of(ward.cohort("mortality", carevue_only=True))) == [0]


def test_phenotyping_exclusions_come_in_the_benchmarks_order(tmp_path):
    ward = Ward(tmp_path)
    ward.patient(1, admission={"deathtime": OUTTIME})  # deaths stay in
    ward.patient(2, stay={"last_careunit": "SICU"})
    ward.patient(3, stay={"first_wardid": 1, "last_wardid": 2})
    ward.patient(4)
    ward.stay(4, 4, 104)
    ward.patient(5)
    ward.stay(5, 5, 105, last_careunit="CCU")  # dropped first, which leaves stay 5 alone in its admission
    ward.patient(6, dob="2132-03-12")
    ward.patient(7, stay={"los": None})
    cohort = ward.cohort("phenotyping")
    assert list(labels_of(cohort)) == [1, 5]
    assert list(removed(cohort).values()) == [3, 2, 1, 1]


def test_phenotype_codes(tmp_path):
    cases = [
        ("0389", 9, {"septicemia"}),
        ("389", 9, set()),  # hearing loss, which a lost zero would confuse with it
        (" 4280 ", 9, {"congestive_heart_failure"}),
        ("4140", 9, {"coronary_atherosclerosis"}),
        ("41402", 9, set()),  # 4140 is an exact entry
        ("E8771", 9, set()),  # an external cause in ICD-9
        ("E8771", 10, {"complications_of_care"}),
        ("E1122", 10, {"diabetes_with_complications"}),
        ("I4820", 10, {"cardiac_dysrhythmias"}),
        ("", 9, set()),
    ]
    ward = Ward(tmp_path, 4)
    for n, (code, version, _) in enumerate(cases):
        ward.patient(n)
        ward.diagnose(n, code, version, seq_num=30)
    cohort = ward.cohort("phenotyping")
    assert list(labels_of(cohort).values()) == [expected for *_, expected in cases]
    assert cohort.labels.shape[1] == 25
    (tmp_path / "own.yaml").write_text("sepsis: {icd9: 038}\nheart: {icd9: [428.0], icd10: I48}")
    own = labels_of(build(ward.write(), tmp_path, "phenotyping", tmp_path / "own.yaml"))
    assert {n: names for n, names in own.items() if names} == {0: {"sepsis"}, 2: {"heart"}, 8: {"heart"}}


def test_arthroplasty_inclusion(tmp_path):
    ward = Ward(tmp_path, 4)
    ward.note(1, "summary", "discharge")
    procedures = [
        "8151",
        "0SRB04A",
        "0SR90EZ",
        "8154",
        "0SRC0L9",
        "8151 8154",
        "8151 8152",
        "8151 0073",
        "0SR9019 0SP90JZ",
    ]
    for n, codes in enumerate([*procedures, *["8151"] * 6], start=1):
        died, age = {"hospital_expire_flag": int(n == 14)}, 17 if n == 15 else 18
        ward.patient(n, stay=None, admission=died, anchor_age=age)
        for code in codes.split():
            ward.operate(n, code, 10 if len(code) == 7 else 9)
    ward.diagnose(10, "S72001A", 10)
    ward.diagnose(11, "1985")
    ward.diagnose(12, "99641", seq_num=1)
    ward.diagnose(13, "99641", seq_num=2)
    assert list(labels_of(ward.cohort("hip"))) == [1, 2, 6, 13]
    assert list(labels_of(ward.cohort("knee"))) == [4, 6]


def test_arthroplasty_labels(tmp_path):
    returns = [
        (30 * DAY, "99666", 1),
        (30 * DAY + MINUTE, "99666", 0),
        (0 * DAY, "99666", 0),
        (MINUTE, "41519", 1),
        (20 * DAY, "41071", 1),  # past CMS's own window of 7 days, which does not apply
        (DAY, "41072", 0),
        (DAY, "4019", 0),
    ]
    ward = Ward(tmp_path)
    for n, (after, code, _) in enumerate(returns):
        ward.patient(n)
        ward.operate(n, "8154")
        ward.readmit(n, 100 + n, after, stay=None)
        ward.diagnose(100 + n, code)
    ward.patient(50, dod=(DISCHARGE + DAY).date())  # a death without readmission, and a complication while still in
    ward.operate(50, "8154")
    ward.diagnose(50, "99666")
    assert list(labels_of(ward.cohort("knee")).values()) == [*(label for *_, label in returns), 0]
    with pytest.raises(UnsupportedTask, match="no examples after the rule 'No total hip replacement'"):
        ward.cohort("hip")
