"""Writing generated patients as MIMIC-III's or MIMIC-IV's tables, with the quirks of each."""

import csv
import gzip
import json
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import datetime, timedelta
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from raysweep.data.hospital.patients import Admission, Life, Note, Patient, Stay
from raysweep.data.sources.mimic.notes import EVIDENCE_COLUMN
from raysweep.data.sources.mimic.sepsis import Variable, read_variables
from raysweep.data.tables.cells import SYNTHETIC_COLUMN
from raysweep.space.load import built_in, read_yaml
from raysweep.space.schema import Hospital

_PERSISTENCE, _NOISE = 0.95, 0.3
_LAB_EVERY = 6
_WORSE_BEFORE_DEATH = ("perfusion", "kidney")
_FIRST_METAVISION_ITEM = 220_000
_ADMISSION = "subject_id hadm_id admittime dischtime deathtime admission_type"
_IV_NOTE = f"note_id subject_id hadm_id note_type note_seq charttime storetime text {EVIDENCE_COLUMN}"
_HEADERS = {
    3: {
        "patients": "row_id subject_id gender dob dod dod_hosp dod_ssn expire_flag",
        "admissions": f"row_id {_ADMISSION} admission_location discharge_location insurance language religion "
        "marital_status ethnicity edregtime edouttime diagnosis hospital_expire_flag has_chartevents_data",
        "icustays": "row_id subject_id hadm_id icustay_id dbsource first_careunit last_careunit first_wardid "
        "last_wardid intime outtime los",
        "diagnoses_icd": "row_id subject_id hadm_id seq_num icd9_code",
        "procedures_icd": "row_id subject_id hadm_id seq_num icd9_code",
        "noteevents": "row_id subject_id hadm_id chartdate charttime storetime category description cgid iserror text "
        + EVIDENCE_COLUMN,
        "chartevents": "row_id subject_id hadm_id icustay_id itemid charttime storetime cgid value valuenum valueuom "
        "warning error resultstatus stopped",
        "labevents": "row_id subject_id hadm_id itemid charttime value valuenum valueuom flag",
        "outputevents": "row_id subject_id hadm_id icustay_id charttime itemid value valueuom storetime cgid stopped "
        "newbottle iserror",
    },
    4: {
        "hosp/patients": "subject_id gender anchor_age anchor_year anchor_year_group dod",
        "hosp/admissions": f"{_ADMISSION} admit_provider_id admission_location discharge_location insurance language "
        "marital_status race edregtime edouttime hospital_expire_flag",
        "icu/icustays": "subject_id hadm_id stay_id first_careunit last_careunit intime outtime los",
        "hosp/diagnoses_icd": "subject_id hadm_id seq_num icd_code icd_version",
        "hosp/procedures_icd": "subject_id hadm_id seq_num chartdate icd_code icd_version",
        "icu/chartevents": "subject_id hadm_id stay_id caregiver_id charttime storetime itemid value valuenum valueuom "
        "warning",
        "hosp/labevents": "labevent_id subject_id hadm_id specimen_id itemid order_provider_id charttime storetime "
        "value valuenum valueuom ref_range_lower ref_range_upper flag priority comments",
        "icu/outputevents": "subject_id hadm_id stay_id caregiver_id charttime storetime itemid value valueuom",
        "note/discharge": _IV_NOTE,
        "note/radiology": _IV_NOTE,
    },
}
_MARKS = {3: "[**Last Name (un) 123**]", 4: "___"}


def write_hospital(folder: Path, hospital: Hospital, *, gzipped: bool = False) -> None:
    """Patients are written one at a time, so any size fits in memory."""
    with ExitStack() as stack:
        tables = MimicWriter(folder, hospital.mimic, stack, gzipped=gzipped)
        for number in range(hospital.patients):
            _write_patient(tables, Life(number, hospital, _MARKS[hospital.mimic]).patient)


class MimicWriter:
    """Takes rows with the columns of both versions, and keeps those that its own has."""

    def __init__(self, folder: Path, version: int, stack: ExitStack, *, gzipped: bool = False) -> None:
        self.version = version
        self.rows: Counter[str] = Counter()
        self._tables = {}
        for name, header in _HEADERS[version].items():
            spell = str.upper if version == 3 else str.lower
            path = folder / (spell(name) + (".csv.gz" if gzipped else ".csv"))
            path.parent.mkdir(parents=True, exist_ok=True)
            opener: Callable[..., Any] = partial(gzip.open, compresslevel=1) if gzipped else open
            stream = stack.enter_context(opener(path, "wt", encoding="utf-8", newline=""))
            writer, columns = csv.writer(stream, lineterminator="\n"), header.split()
            writer.writerow(map(spell, [*columns, SYNTHETIC_COLUMN]))
            self._tables[name.rpartition("/")[2]] = writer, columns

    def add(self, table: str, **cells: Any) -> None:
        self.rows[table] += 1
        writer, columns = self._tables[table]
        cells = {"row_id": self.rows[table]} | cells
        writer.writerow([*map(cells.get, columns), 1])


def _write_patient(tables: MimicWriter, patient: Patient) -> None:
    subject, first = 10_000_000 + patient.number, patient.admissions[0].admittime
    death = patient.death and (_midnight(patient.death) if tables.version == 3 else patient.death.date())
    hidden = patient.age > 89
    tables.add(
        "patients",
        subject_id=subject,
        gender=patient.gender,
        dob=datetime(first.year - (300 if hidden else patient.age), 1, 1),
        anchor_age=91 if hidden else patient.age,
        anchor_year=first.year,
        dod=death,
        expire_flag=int(bool(death)),
    )
    for admission in patient.admissions:
        _write_admission(tables, {"subject_id": subject, "hadm_id": 20_000_000 + tables.rows["admissions"]}, admission)


def _write_admission(tables: MimicWriter, ids: dict[str, int], admission: Admission) -> None:
    earlier_era = ids["subject_id"] % 2 == 0  # CareVue in MIMIC-III, and ICD-9 in MIMIC-IV
    tables.add(
        "admissions",
        **ids,
        admittime=admission.admittime,
        dischtime=admission.dischtime,
        deathtime=admission.deathtime,
        admission_type="ELECTIVE" if admission.procedures else "EMERGENCY",
        insurance="Private" if ids["subject_id"] % 5 < 2 else "Medicare",
        diagnosis=admission.reason,
        hospital_expire_flag=int(bool(admission.deathtime)),
        has_chartevents_data=int(bool(admission.stays)),
    )
    for stay in admission.stays:
        stay_ids = ids | dict.fromkeys(("stay_id", "icustay_id"), 30_000_000 + tables.rows["icustays"])
        tables.add(
            "icustays",
            **stay_ids,
            dbsource="carevue" if earlier_era else "metavision",
            first_careunit="MICU",
            last_careunit="SICU" if stay.moved else "MICU",
            first_wardid=52,
            last_wardid=33 if stay.moved else 52,
            intime=stay.intime,
            outtime=stay.outtime,
            los=round((stay.outtime - stay.intime) / timedelta(days=1), 4),
        )
        if stay.monitored:
            _write_events(tables, stay_ids, stay, admission, earlier_era)
    for table, codes in (("diagnoses_icd", admission.diagnoses), ("procedures_icd", admission.procedures)):
        for place, (icd9, icd10) in enumerate(codes, start=1):
            code, version = (icd9, 9) if earlier_era else (icd10, 10)
            tables.add(table, **ids, seq_num=place, icd9_code=icd9, icd_code=code, icd_version=version)
    for note in reversed(admission.notes):  # real tables are in no useful order
        _write_note(tables, ids, note)


def _write_events(
    tables: MimicWriter, ids: dict[str, int], stay: Stay, admission: Admission, earlier_era: bool
) -> None:
    metavision = tables.version == 4 or not earlier_era
    for event in _measurements(stay, Random(str(stay.intime)), dies=bool(admission.deathtime), metavision=metavision):
        if tables.version == 3 or not event.is_error:
            flags = dict.fromkeys(("error", "iserror"), 1 if event.is_error else None)
            values = dict.fromkeys(("value", "valuenum"), event.value)
            tables.add(event.table, **ids, **flags, **values, itemid=event.itemid, charttime=event.time)


def _write_note(tables: MimicWriter, ids: dict[str, int], note: Note) -> None:
    is_summary = note.category == "Discharge summary"
    untimed = is_summary or note.category == "ECG"
    cells = {
        **ids,
        **({"hadm_id": None} if note.outpatient else {}),
        "storetime": None if untimed else note.time,
        "text": note.text,
        EVIDENCE_COLUMN: json.dumps(note.evidence) if note.evidence else None,
    }
    if tables.version == 3:
        tables.add(
            "noteevents",
            **cells,
            chartdate=note.time.date(),
            charttime=None if untimed else note.time,
            category=note.category,
            description="Report",
            iserror=1 if note.is_error else None,
        )
    elif not note.is_error and note.category != "ECG":
        table, kind = ("discharge", "DS") if is_summary else ("radiology", "RR")
        note_id = f"{ids['subject_id']}-{kind}-{tables.rows[table]}"
        tables.add(
            table, **cells, note_id=note_id, note_type=kind, charttime=_midnight(note.time) if is_summary else note.time
        )


def _midnight(time: datetime) -> datetime:
    return time.replace(hour=0, minute=0, second=0)


class _Event(NamedTuple):
    table: str
    itemid: int
    time: datetime
    value: float
    is_error: bool = False


@cache
def _groups() -> dict[str, list[Variable]]:
    variables = read_variables()
    return {
        group: [variables[name] for name in names] for group, names in read_yaml(built_in("priors")["mimic"]).items()
    }


def _measurements(stay: Stay, rng: Random, *, dies: bool, metavision: bool) -> Iterator[_Event]:
    for group, variables in _groups().items():
        course = rng.gauss(0, 1)
        for hour in range((stay.outtime - stay.intime) // timedelta(hours=1)):
            course = _PERSISTENCE * course + math.sqrt(1 - _PERSISTENCE**2) * rng.gauss(0, 1)
            level = course + 1.5 if dies and group in _WORSE_BEFORE_DEATH else course
            time = stay.intime + timedelta(hours=hour, minutes=rng.randrange(60))
            for variable in variables:
                if rng.random() < 0.9 and (variable.chart or variable.output or hour % _LAB_EVERY == 0):
                    event = _event(variable, level + rng.gauss(0, _NOISE), time, rng, metavision)
                    yield event
                    if rng.random() < 0.01:
                        yield rng.choice(_traps(event))


def _event(variable: Variable, level: float, time: datetime, rng: Random, metavision: bool) -> _Event:
    low, high = variable.min or 0, variable.max or variable.below or math.inf
    centre = min(max(variable.typical or 0, low + (high - low) / 10 * (low > 0)), high - (high - low) / 10)
    value = min(max(centre + level * min(centre - low, high - centre) / 5, low), high)
    if variable.convert and rng.random() < 0.5:
        value = value * 1.8 + 32 if variable.convert == "celsius" else value * 100
    if not (variable.chart or variable.output):
        return _Event("labevents", variable.lab[0], time, round(value, 2))
    items = [item for item in variable.chart or variable.output if (item >= _FIRST_METAVISION_ITEM) == metavision]
    return _Event("chartevents" if variable.chart else "outputevents", rng.choice(items), time, round(value, 2))


def _traps(event: _Event) -> list[_Event]:
    """Rows that a reader must drop."""
    traps = [event._replace(value=999_999), event._replace(time=event.time + timedelta(days=400))]
    return traps if event.table == "labevents" else [*traps, event._replace(value=event.value / 2, is_error=True)]
