"""MIMIC tables for hand-built patients."""

from contextlib import ExitStack
from datetime import datetime, timedelta

from raysweep.data.hospital.tables import MimicWriter
from raysweep.data.sources.mimic.database import Mimic
from raysweep.data.sources.mimic.text_tasks import mimic_cohort
from raysweep.space.tasks import MimicNotes

ADMIT, DISCHARGE = datetime(2150, 3, 10, 8), datetime(2150, 3, 20, 15)
INTIME, OUTTIME = datetime(2150, 3, 11, 9), datetime(2150, 3, 14, 12)
DAY, MINUTE = timedelta(days=1), timedelta(minutes=1)
LONG = "word " * 100


class Ward:
    """Patient n has admission n and stay n unless told otherwise; `subject` adds an admission to an earlier one."""

    def __init__(self, folder, version=3):
        self.folder, self.version, self._rows = folder, version, []

    def add(self, table, **cells):
        self._rows.append((table, cells))

    def patient(self, n, *, stay=(), admission=(), note=LONG, **cells):
        self.add("patients", **{"subject_id": n, "dob": "2100-01-01", "anchor_age": 50, "anchor_year": 2150} | cells)
        self.admit(n, n, stay=stay, note=note, **dict(admission))

    def admit(self, subject, n, *, stay=(), note=None, **cells):
        usual = {"admittime": ADMIT, "dischtime": DISCHARGE, "has_chartevents_data": 1, "hospital_expire_flag": 0}
        self.add("admissions", subject_id=subject, hadm_id=n, **usual | cells)
        self.diagnose(n, "V700")
        if stay is not None:
            self.stay(subject, n, n, **dict(stay))
        if note:
            self.note(n, note)

    def readmit(self, subject, n, after, stay=()):
        start = DISCHARGE + after
        stay = None if stay is None else {"intime": start, "outtime": start + DAY}
        self.admit(subject, n, admittime=start, dischtime=start + 2 * DAY, stay=stay)

    def stay(self, subject, admission, n, **cells):
        usual = {"intime": INTIME, "outtime": OUTTIME, "los": 3, "first_careunit": "MICU", "last_careunit": "MICU"}
        self.add("icustays", subject_id=subject, hadm_id=admission, stay_id=n, icustay_id=n, **usual | cells)

    def diagnose(self, admission, code, version=9, seq_num=2, table="diagnoses_icd"):
        self.add(table, hadm_id=admission, seq_num=seq_num, icd9_code=code, icd_code=code, icd_version=version)

    def operate(self, admission, code, version=9):
        self.diagnose(admission, code, version, table="procedures_icd")

    def note(self, admission, text, table="radiology", **cells):
        usual = {"hadm_id": admission, "charttime": INTIME, "category": "Nursing", "note_id": "a", "text": text}
        self.add("noteevents" if self.version == 3 else table, **usual | cells)

    def write(self, gzipped=False):
        with ExitStack() as stack:
            tables = MimicWriter(self.folder / "mimic", self.version, stack, gzipped=gzipped)
            for table, cells in self._rows:
                tables.add(table, **cells)
        return self.folder / "mimic"

    def cohort(self, name, **keys):
        return build(self.write(), self.folder, name, **keys)


def build(data, scratch, name, codes=None, **keys):
    return mimic_cohort(name, MimicNotes(cohort=name, **keys), Mimic(data, scratch), codes)


def labels_of(cohort):
    """By example id: its label, or the set of its labels where there are several."""
    rows = zip(cohort.examples["doc_id"].astype(int), cohort.labels.to_dict("records"), strict=True)
    return {n: row["label"] if "label" in row else {name for name in row if row[name]} for n, row in rows}


def removed(cohort, unit="examples"):
    return {step.rule: step.removed for step in cohort.flow if step.removed and step.unit == unit}
