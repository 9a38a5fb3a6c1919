"""A generated patient, in terms that belong to neither MIMIC."""

from dataclasses import dataclass, field
from datetime import datetime

from raysweep.data.text.evidence import Spans

Code = tuple[str, str]
"""The same diagnosis or procedure in ICD-9 and in ICD-10."""


@dataclass
class Note:
    time: datetime
    category: str
    text: str
    evidence: Spans = field(default_factory=dict)
    is_error: bool = False
    outpatient: bool = False


@dataclass
class Stay:
    intime: datetime
    outtime: datetime
    moved: bool = False
    monitored: bool = False
    """Whether it has hourly measurements. Only septic stays do, which keeps the tables small."""


@dataclass
class Admission:
    admittime: datetime
    dischtime: datetime
    deathtime: datetime | None = None
    reason: str = "EVALUATION"
    stays: list[Stay] = field(default_factory=list)
    diagnoses: list[Code] = field(default_factory=list)
    procedures: list[Code] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


@dataclass
class Patient:
    number: int
    age: int
    """At the first admission."""
    gender: str
    admissions: list[Admission]
    death: datetime | None = None
