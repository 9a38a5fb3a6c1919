import numpy as np
import pandas as pd
import pytest

from raysweep.data.hospital.tables import write_hospital
from raysweep.data.sources.mimic.database import Mimic
from raysweep.data.sources.mimic.sepsis import read_variables, sepsis_series
from raysweep.space.schema import Hospital
from raysweep.space.tasks import MimicSepsis
from tests.data.sources.mimic.by_hand import DAY, INTIME, MINUTE, OUTTIME, Ward


def build(data, scratch, stays=None, **keys):
    return sepsis_series("sepsis", MimicSepsis(**keys), Mimic(data, scratch), stays=stays)


def chart(ward, subject, itemid, value, minutes=0, table="chartevents", start=INTIME, **cells):
    cells = {"value": value, "valuenum": value} | cells
    ward.add(table, subject_id=subject, itemid=itemid, charttime=start + minutes * MINUTE, **cells)


def test_who_is_in_the_cohort(tmp_path):
    ward = Ward(tmp_path)
    codes = {1: "99591", 2: "78552", 3: "0389", 4: "486 5849", 5: "486", 6: "99592", 7: "99592", 8: "4019"}
    for n, own in codes.items():
        ward.patient(n, dob="2140-01-01" if n == 6 else "2100-01-01", stay={"outtime": INTIME + n * 60 * MINUTE})
        for code in own.split():
            ward.diagnose(n, code)
        if n != 7:
            chart(ward, n, 211, 80)
    ward.operate(5, "9671")
    ward.stay(1, 1, 101, intime=OUTTIME, outtime=OUTTIME + DAY)
    ward.admit(
        8,
        108,
        admittime=INTIME + 50 * DAY,
        dischtime=INTIME + 60 * DAY,
        stay={"intime": INTIME + 50 * DAY, "outtime": INTIME + 55 * DAY},
    )
    ward.diagnose(108, "99592")
    chart(ward, 8, 211, 90, start=INTIME + 50 * DAY)
    (listed := tmp_path / "stays.csv").write_text("stay_id\n3\n\n4\n")

    def hours(**keys):
        series = build(ward.write(), tmp_path, **keys)
        return dict(zip(map(int, series.patients), series.stays.lengths, strict=True))

    assert hours() == {1: 1, 2: 2, 8: 48}
    assert hours(definition="angus") == {2: 2, 4: 4, 5: 5, 8: 48}
    assert hours(stays=listed) == {3: 3, 4: 4}


def test_units_ranges_errors_and_hours(tmp_path):
    ward = Ward(tmp_path)
    ward.patient(1, stay={"outtime": INTIME + 150 * MINUTE})
    ward.diagnose(1, "99591")
    for event in [
        (211, 80), (220045, 90, 59), (211, 70, 60), (211, 300, 60), (211, 0, 60), (211, 200, -1), (211, 200, 151),
        (676, 98.6), (678, 38, 60), (677, 30, 120), (679, 90, 120),
        (190, 0.5), (223835, 40, 60), (3420, 5, 120), (3420, 101, 120),
        (807, 100), (50931, 200, 0, "labevents"), (50802, -4, 0, "labevents"), (50808, 1.1, 0, "labevents"),
        (40055, 100, 0, "outputevents"), (227489, 500, 9, "outputevents"), (227488, 450, 9, "outputevents"),
        (227488, 300, 120, "outputevents"),
    ]:  # fmt: skip
        chart(ward, 1, *event)
    chart(ward, 1, 211, 150, 120, error="1.0")
    chart(ward, 1, 40055, 70, 60, "outputevents", iserror=1)
    chart(ward, 1, 220739, "None", valuenum=1)
    chart(ward, 1, 723, "1.0 ET/Trach", valuenum=1)
    series = build(ward.write(), tmp_path)
    grid = pd.DataFrame(series.stays.values, columns=series.variables).dropna(axis=1, how="all").fillna(-99).round(6)
    assert grid.to_dict("list") == {
        "heart_rate": [85, 70, -99],
        "temperature": [37, 38, -99],
        "fio2": [0.5, 0.4, -99],
        "glucose": [150, -99, -99],
        "base_excess": [-4, -99, -99],
        "urine_output": [150, 0, 0],
        "gcs_eye": [1, -99, -99],
        "gcs_verbal": [1, -99, -99],
    }


def test_the_real_demo_has_plausible_medians(real_data, tmp_path):
    series = build(real_data / "mimic3-demo", tmp_path)
    medians = dict(zip(series.variables, np.nanmedian(series.stays.values, axis=0), strict=True))
    assert len(medians) == 37
    assert len(series.patients) >= 15
    # Septic patients are sicker than the typical one, and FiO2 is charted mostly for those on oxygen.
    assert 0.3 <= medians.pop("fio2") <= 0.7
    assert all(1 <= medians.pop(name) / read_variables()[name].typical <= 4 for name in ("bilirubin", "ast", "alt"))
    assert -8 <= medians.pop("base_excess") <= 2
    assert 5 <= medians.pop("urine_output") <= 120  # hours with no entry count as 0
    for name, median in medians.items():
        tolerance = 1.03 if name in ("ph", "temperature", "spo2", "sodium") else 2.1
        assert 1 / tolerance <= median / read_variables()[name].typical <= tolerance, name


@pytest.mark.parametrize("version", [3, 4])
def test_the_hospital_fills_every_variable_with_no_trap_let_through(tmp_path, version):
    write_hospital(tmp_path, Hospital(patients=150, mimic=version))
    series = build(tmp_path, tmp_path)
    assert series.synthetic
    assert np.isfinite(series.stays.values).any(axis=0).all()
    assert np.nanmax(series.stays.values) < 1000
