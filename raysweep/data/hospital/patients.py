"""What happens to each generated patient. No label is written down: each follows from the events."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from random import Random

from raysweep.data.text.evidence import Spans
from raysweep.space.schema import Hospital

_Code = tuple[str, str]
"""The same diagnosis or procedure in ICD-9 and in ICD-10."""
_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_NOTED, _FALSE_ALARM = 0.92, 0.02  # how often evidence is written when the outcome follows, and when it does not
# How often each mixed finding is written when the outcome does not follow, and when it does.
_WORRY_NOTED, _REASSURANCE_NOTED = (0.15, 0.5), (0.7, 0.5)
_NOTE_WORDS = 300
_REPLACEMENTS = {"hip": ("8151", "0SR9019"), "knee": ("8154", "0SRC0J9")}
_ARTHRITIS, _FRACTURE, _INFECTED_JOINT = ("71535", "M1611"), ("82009", "S72001A"), ("99666", "T8450XA")
_ROUTINE, _SEPSIS = ("V700", "Z0000"), ("99591", "A419")
_CATEGORIES = ("Nursing", "Nursing/other", "Physician ", "Respiratory ", "Radiology")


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
    diagnoses: list[_Code] = field(default_factory=list)
    procedures: list[_Code] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


@dataclass
class Patient:
    number: int
    age: int
    """At the first admission."""
    gender: str
    admissions: list[Admission]
    death: datetime | None = None


# Each label of the phenotyping task: the word that shows it in a note, and a code that bills for it.
PHENOTYPES: dict[str, tuple[str, _Code]] = {
    "acute_renal_failure": ("anuria", ("5849", "N179")),
    "acute_cerebrovascular_disease": ("stroke", ("43491", "I639")),
    "acute_myocardial_infarction": ("nstemi", ("41071", "I214")),
    "cardiac_dysrhythmias": ("fibrillation", ("42731", "I4891")),
    "chronic_kidney_disease": ("ckd", ("5859", "N189")),
    "copd_and_bronchiectasis": ("emphysema", ("4928", "J439")),
    "complications_of_care": ("iatrogenic", ("99889", "T889XXA")),
    "conduction_disorders": ("lbbb", ("4263", "I447")),
    "congestive_heart_failure": ("chf", ("4280", "I509")),
    "coronary_atherosclerosis": ("angina", ("4139", "I209")),
    "diabetes_with_complications": ("retinopathy", ("25050", "E11319")),
    "diabetes_without_complication": ("metformin", ("25000", "E119")),
    "lipid_disorders": ("hyperlipidemia", ("2724", "E785")),
    "essential_hypertension": ("hypertension", ("4019", "I10")),
    "fluid_and_electrolyte_disorders": ("hyponatremia", ("2761", "E871")),
    "gastrointestinal_hemorrhage": ("melena", ("5781", "K921")),
    "hypertension_with_complications": ("nephrosclerosis", ("40390", "I129")),
    "other_liver_diseases": ("cirrhosis", ("5715", "K7460")),
    "other_lower_respiratory_disease": ("fibrosis", ("515", "J8410")),
    "other_upper_respiratory_disease": ("epistaxis", ("7847", "R040")),
    "pleurisy_pneumothorax_collapse": ("effusion", ("5119", "J90")),
    "pneumonia": ("consolidation", ("486", "J189")),
    "respiratory_failure": ("intubated", ("51881", "J9600")),
    "septicemia": ("bacteremia", ("0389", "A419")),
    "shock": ("vasopressors", ("78551", "R570")),
}
RISKS = {
    "readmission": ("unstable", "delirious", "tachypneic"),
    "mortality": ("metastatic", "cachectic", "hospice"),
    "hip": ("subluxation", "hematoma", "purulent"),
    "knee": ("erythema", "hemarthrosis", "dehiscence"),
}
# The mixed findings after a joint replacement.
WORRYING = "purulent febrile swollen bedbound dehiscence stiff tender confused nauseated hypoxic weak anemic".split()  # noqa: SIM905
REASSURING = "dry normothermic walking healing supple painless oriented eating pink voiding strong steady".split()  # noqa: SIM905
OUTCOME_GIVEN_AWAY = "This was written with hindsight and states the outcome."
"""Goes in the notes that no task may read, so that a leak can be seen."""

_BENIGN = "comfortable afebrile alert drowsy pale anxious ambulating cooperative tired calm".split()  # noqa: SIM905
_FILLER = (
    "Heart rate {n}, pressure {n}/{m}.",
    "Seen with Dr. {mark} on rounds.",
    "Family updated at the bedside.",
    "Lungs clear, abdomen soft.",
    "Pain {d}/10, eased by acetaminophen.",
    "Diet advanced as tolerated.",
    "Lines checked and dressing changed.",
    'Says "slept a little" overnight.',
    "Sodium {n}, glucose {m}.",
    "Continue {drug} {m} mg daily.",
    "Labs drawn on {mark}.",
    "Skin intact, turned every {d} hours.",
    "Physical therapy to follow.",
    "Urine output {n} ml this shift.",
    "Plan discussed with the team.",
    "Film shows no interval change.",
)
_SYLLABLES = [consonant + vowel for consonant in "bcdfglmnprstvz" for vowel in "aeiou"]


_Sign = tuple[str | None, str]
"""The label that a word is evidence for, if any, and the word."""


class Life:
    """One patient, drawn from the seed and the patient's number alone: a larger hospital contains a smaller one."""

    def __init__(self, number: int, hospital: Hospital, mark: str) -> None:
        self._rng = rng = Random(f"{hospital.seed}:{number}")
        self._words, self._is_mixed, self._mark = hospital.words, hospital.mixed_findings, mark
        age = rng.choices([rng.randint(19, 89), rng.randint(90, 99), rng.randint(1, 17)], [94, 5, 1])[0]
        self.patient = Patient(number, age, rng.choice("FM"), [])
        start = datetime(2100, 1, 1) + timedelta(minutes=rng.randrange(90 * 365 * 24 * 60))
        if number % 3:
            self._replace_joint("hip" if number % 3 == 1 else "knee", start)
        else:
            self._need_intensive_care(start)

    def _need_intensive_care(self, start: datetime) -> None:
        rng, patient = self._rng, self.patient
        courses = {"home": 73, "back to ICU": 6, "readmitted": 9, "readmitted late": 2, "dies soon": 5}
        (course,) = rng.choices(*zip(*(courses | {"dies on ward": 3, "dies in ICU": 2}).items(), strict=True))
        dies_within_year = course.startswith("dies") or rng.random() < 0.17
        unstable = course not in ("home", "readmitted late")
        first = self._icu_admission(start, {"readmission": unstable, "mortality": dies_within_year})
        stay = first.stays[0]
        if course == "back to ICU":
            first.stays.append(Stay(stay.outtime + 20 * _HOUR, stay.outtime + 40 * _HOUR))
        elif course.startswith("readmitted"):
            gap = rng.randint(1, 29) if course == "readmitted" else rng.randint(30, 60)
            self._icu_admission(first.dischtime + gap * _DAY, {"readmission": False})
        if course in ("dies on ward", "dies in ICU"):
            first.dischtime = first.dischtime if course == "dies on ward" else stay.outtime
            patient.death = first.deathtime = first.dischtime
            if rng.random() < 0.3:
                donor = Admission(first.dischtime + 3 * _HOUR, first.dischtime, first.deathtime, "ORGAN DONOR ACCOUNT")
                patient.admissions.append(donor)
        elif course == "dies soon":
            patient.death = first.dischtime + rng.randint(0, 29) * _DAY
        elif dies_within_year or rng.random() < 0.1:
            days = rng.randint(110, 360) if dies_within_year else rng.randint(370, 1400)
            patient.death = first.dischtime + days * _DAY

    def _icu_admission(self, start: datetime, outcomes: dict[str, bool]) -> Admission:
        rng = self._rng
        stay = Stay(start + 2 * _HOUR, start + rng.randint(14, 60) * _HOUR, moved=rng.random() < 0.02)
        admission = Admission(start, stay.outtime + rng.randint(3, 8) * _DAY, stays=[stay], diagnoses=[_ROUTINE])
        findings = self._findings(outcomes)
        for name, (word, code) in PHENOTYPES.items():
            if rng.random() < (0.3 if name == "septicemia" else 0.1):
                admission.diagnoses += [code, _SEPSIS] if name == "septicemia" else [code]
                if rng.random() < _NOTED:
                    findings.append((name, word))
        stay.monitored = _SEPSIS in admission.diagnoses
        writer = self._write(admission, stay.intime, stay.outtime, findings)
        # After the ICU stay, so mortality reads it and the other ICU tasks must not.
        admission.notes.append(writer.note(stay.outtime + _HOUR, "Radiology", self._words // 2, []))
        admission.notes.append(Note(admission.dischtime, "Discharge summary", OUTCOME_GIVEN_AWAY))
        return admission

    def _replace_joint(self, joint: str, start: datetime) -> None:
        rng = self._rng
        admission = Admission(start, start + rng.randint(2, 5) * _DAY, reason=f"TOTAL {joint.upper()} REPLACEMENT")
        admission.procedures = [_REPLACEMENTS[joint]]
        admission.diagnoses = [_FRACTURE if rng.random() < 0.03 else _ARTHRITIS]
        (course,) = rng.choices(["well", "complication", "late complication", "other cause"], [74, 18, 4, 4])
        findings = (self._mixed_findings if self._is_mixed else self._findings)({joint: course == "complication"})
        writer = self._write(admission, start, admission.dischtime, findings)
        admission.notes.append(writer.note(admission.dischtime, "Discharge summary", self._words // 8, []))
        if course != "well":
            back = admission.dischtime + _DAY * (rng.randint(31, 80) if "late" in course else rng.randint(1, 30))
            cause = _ROUTINE if course == "other cause" else _INFECTED_JOINT
            self.patient.admissions.append(Admission(back, back + 3 * _DAY, diagnoses=[cause]))

    def _findings(self, outcomes: dict[str, bool]) -> list[_Sign]:
        noted = [
            task for task, follows in outcomes.items() if self._rng.random() < (_NOTED if follows else _FALSE_ALARM)
        ]
        return [(task, self._rng.choice(RISKS[task])) for task in noted]

    def _mixed_findings(self, outcomes: dict[str, bool]) -> list[_Sign]:
        """For and against, so that only their balance tells the outcome."""
        return [
            (label, word)
            for task, follows in outcomes.items()
            for label, words, chances in ((task, WORRYING, _WORRY_NOTED), (None, REASSURING, _REASSURANCE_NOTED))
            for word in words
            if self._rng.random() < chances[follows]
        ]

    def _write(self, admission: Admission, start: datetime, end: datetime, findings: list[_Sign]) -> "_Writer":
        """Admit the patient, with `findings` in notes from `start` to `end`, and some notes that no task may read."""
        rng, writer = self._rng, _Writer(self._rng, self._mark)
        self.patient.admissions.append(admission)
        count = max(2, self._words // _NOTE_WORDS)
        homes = [rng.randrange(count) for _ in findings]
        for number in range(count):
            noted = [finding for finding, home in zip(findings, homes, strict=True) if home == number]
            time = start + (end - start) * (number + 1) / count
            admission.notes.append(
                writer.note(time.replace(microsecond=0), rng.choice(_CATEGORIES), self._words // count, noted)
            )
        traps = (
            Note(start, "Nursing", OUTCOME_GIVEN_AWAY, is_error=True),
            Note(start, "ECG", OUTCOME_GIVEN_AWAY),
            Note(start, "Radiology", OUTCOME_GIVEN_AWAY, outpatient=True),
            Note(admission.dischtime + _DAY, "Radiology", OUTCOME_GIVEN_AWAY),
            Note(start, "Nursing", " \n"),
        )
        admission.notes += [trap for trap in traps if rng.random() < 0.1]
        return writer


class _Writer:
    """Writes one admission's notes."""

    def __init__(self, rng: Random, mark: str) -> None:
        self._rng, self._mark = rng, mark
        self._earlier: list[str] = []

    def note(self, time: datetime, category: str, words: int, findings: Sequence[_Sign]) -> Note:
        """About `words` words, with each of `findings` somewhere among them."""
        rng = self._rng
        sentences = self._earlier[: len(self._earlier) // 3]
        length = sum(len(sentence.split()) for sentence in sentences) + 2 * len(findings)
        while length < words:
            sentences.append(self._filler())
            length += len(sentences[-1].split())
        self._earlier = sentences
        parts: list[str | _Sign] = [*sentences]
        for finding in findings:
            parts.insert(rng.randint(0, len(parts)), finding)
        text, evidence = _lay_out(parts)
        return Note(time, category, text, evidence)

    def _filler(self) -> str:
        rng = self._rng
        if rng.random() < 0.15:
            return f"Noted {rng.choice(_BENIGN)}."  # the same frame as evidence, so that only the word tells
        sentence = rng.choice(_FILLER)
        if "{" not in sentence:
            return sentence
        # A long tail of rare words, as real notes have.
        rank = int(rng.paretovariate(0.25)) % len(_SYLLABLES) ** 3
        drug = "".join(_SYLLABLES[rank // len(_SYLLABLES) ** place % len(_SYLLABLES)] for place in range(3))
        numbers = {"n": rng.randint(60, 160), "m": rng.randint(40, 99), "d": rng.randint(1, 9)}
        return sentence.format(mark=self._mark, drug=f"{drug}l", **numbers)


def _lay_out(parts: Sequence[str | _Sign]) -> tuple[str, Spans]:
    text = ""
    evidence: Spans = {}
    for number, part in enumerate(parts):
        if isinstance(part, str):
            text += part
        else:
            label, word = part
            text += f"Noted {word}."
            if label:
                evidence.setdefault(label, []).append([len(text) - 1 - len(word), len(text) - 1])
        text += " " if (number + 1) % 4 else "\n"
    return text.rstrip(), evidence
