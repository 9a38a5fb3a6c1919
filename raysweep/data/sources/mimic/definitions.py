"""Paper A's five tasks: who is in each, and what the label is. `docs/data.md` gives the rules in words."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from raysweep.data.examples import Flow
from raysweep.data.sources.mimic.codes import coded, read_codes
from raysweep.data.sources.mimic.database import Mimic
from raysweep.errors import InputError, UnsupportedTask
from raysweep.space.load import built_in
from raysweep.space.tasks import MimicNotes

_ADULT = 18
DIED_IN_HOSPITAL = "deathtime NOTNULL OR hospital_expire_flag = 1"
# Organ-donor records repeat a death, and can end before they begin or begin after it.
_BACKWARDS, _POSTHUMOUS = "dischtime < admittime", "dod::DATE < admittime::DATE"

_REAL_ADMISSIONS = f"""(
    SELECT admissions.* FROM admissions JOIN patients USING (subject_id)
    WHERE NOT ({_BACKWARDS}) AND NOT coalesce({_POSTHUMOUS}, false))"""
Labels = dict[str, str]
"""Each label's name, and the SQL condition on the row `c` that makes it 1."""


class Selection:
    """The table `cohort`, whose rows are ICU stays or admissions, with the patient's columns and `age`."""

    def __init__(self, mimic: Mimic, *, stays: bool) -> None:
        self.mimic, self.unit = mimic, "stay_id" if stays else "hadm_id"
        mimic.load("patients", "admissions", *(["icustays"] if stays else []))
        rows = "icustays LEFT JOIN admissions USING (subject_id, hadm_id)" if stays else "admissions"
        mimic.connection.execute(
            f"""CREATE OR REPLACE TABLE cohort AS
                SELECT *, age_at(p, {"intime" if stays else "admittime"}) AS age
                FROM {rows} LEFT JOIN patients AS p USING (subject_id)"""
        )
        self.flow = Flow("ICU stays" if stays else "Admissions", mimic.count("cohort"))
        self.drop("No record of the patient's age or of the admission", "age ISNULL OR admittime ISNULL")
        self.drop("Discharged before admission", _BACKWARDS)
        self.drop("Dead before the admission's date", _POSTHUMOUS)

    def drop(self, rule: str, condition: str) -> None:
        """Remove the rows, called `c`, where `condition` is true; a null keeps its row."""
        self.flow.remove(rule, self.mimic.value(f"DELETE FROM cohort AS c WHERE {condition}"))

    def keep_first(self, rule: str, order: str) -> None:
        """Keep each patient's first row in `order`."""
        is_first = f"row_number() OVER (PARTITION BY subject_id ORDER BY {order}) = 1"
        self.drop(rule, f"{self.unit} NOT IN (SELECT {self.unit} FROM cohort QUALIFY {is_first})")

    def drop_children(self, age: int = _ADULT) -> None:
        self.drop(f"Under {age}", f"age < {age}")

    def drop_open_stays(self) -> None:
        self.drop("No length of stay", "los ISNULL OR outtime ISNULL")

    def require_examples(self, task: str) -> None:
        for step in self.flow.steps:
            if not step.remaining:
                where = self.mimic.layout.data
                raise UnsupportedTask(f"{where}: task '{task}' has no examples after the rule '{step.rule}'.")


@dataclass(frozen=True)
class Definition:
    select: Callable[[Mimic, MimicNotes, Path | None], tuple[Selection, Labels]]
    cutoff: str
    summaries: bool = False
    least_tokens: int = 0


def _readmission(mimic: Mimic, task: MimicNotes, codes: Path | None) -> tuple[Selection, Labels]:
    selection = Selection(mimic, stays=True)
    _carevue_only(selection, task)
    selection.drop_children()
    selection.drop("Died during the stay", "deathtime BETWEEN intime AND outtime")
    selection.drop_open_stays()
    # These look at the whole tables, so a later stay that was itself dropped still counts.
    died_in_hospital = "coalesce(deathtime BETWEEN admittime AND dischtime, false)"
    cases = (
        "EXISTS (FROM icustays AS later WHERE later.hadm_id = c.hadm_id AND later.outtime > c.outtime)",
        died_in_hospital,
        f"""EXISTS (FROM {_REAL_ADMISSIONS} AS later SEMI JOIN icustays USING (hadm_id)
                    WHERE later.subject_id = c.subject_id AND later.admittime > c.admittime
                      AND later.admittime < c.dischtime + INTERVAL 30 DAY)""",
        f"NOT {died_in_hospital} AND dod::DATE - dischtime::DATE < 30",
    )
    return selection, {"label": " OR ".join(f"({case})" for case in cases)}


def _mortality(mimic: Mimic, task: MimicNotes, codes: Path | None) -> tuple[Selection, Labels]:
    selection = Selection(mimic, stays=False)
    mimic.load("icustays")
    selection.drop_children(19)
    if mimic.layout.version == 3:
        selection.drop("No charted data", "has_chartevents_data IS DISTINCT FROM 1")
        selection.drop("Organ donor", "diagnosis ILIKE '%organ donor%'")
    selection.keep_first("Not the patient's first such admission", "admittime, hadm_id")
    selection.drop("No ICU stay", "hadm_id NOT IN (SELECT hadm_id FROM icustays)")
    _carevue_only(selection, task)
    selection.drop("Died in hospital", DIED_IN_HOSPITAL)
    return selection, {"label": "dod::DATE < dischtime::DATE + INTERVAL 1 YEAR"}


def _phenotyping(mimic: Mimic, task: MimicNotes, codes: Path | None) -> tuple[Selection, Labels]:
    phenotypes = read_codes(codes or built_in("codes")["phenotypes"])
    selection = Selection(mimic, stays=True)
    selection.drop(
        "Moved between wards or care units",
        "first_careunit IS DISTINCT FROM last_careunit OR first_wardid IS DISTINCT FROM last_wardid",
    )
    selection.drop(
        "Several stays in the admission", "hadm_id IN (SELECT hadm_id FROM cohort GROUP BY ALL HAVING count(*) > 1)"
    )
    _carevue_only(selection, task)
    selection.drop_children()
    selection.drop_open_stays()
    return selection, {name: f"hadm_id IN {coded(mimic, 'diagnoses_icd', icd)}" for name, icd in phenotypes.items()}


def _arthroplasty(joint: str, mimic: Mimic, task: MimicNotes, codes: Path | None) -> tuple[Selection, Labels]:
    exclusions = {
        "excluded_procedures": ("Partial replacement, revision or removal", "procedures_icd", "true"),
        "excluded_diagnoses": ("Fracture or bone cancer", "diagnoses_icd", "true"),
        "excluded_first_diagnoses": ("Admitted for a mechanical complication", "diagnoses_icd", "seq_num = 1"),
    }
    lists = read_codes(codes or built_in("codes")["arthroplasty"], [f"{joint}_procedure", *exclusions, "complications"])
    selection = Selection(mimic, stays=False)
    replaced = coded(mimic, "procedures_icd", lists[f"{joint}_procedure"])
    selection.drop(f"No total {joint} replacement", f"hadm_id NOT IN {replaced}")
    for name, (rule, table, where) in exclusions.items():
        selection.drop(rule, f"hadm_id IN {coded(mimic, table, lists[name], where)}")
    _carevue_only(selection, task)
    selection.drop_children()
    selection.drop("Died in hospital", DIED_IN_HOSPITAL)
    complicated = coded(mimic, "diagnoses_icd", lists["complications"])
    readmitted = f"""EXISTS (
        FROM {_REAL_ADMISSIONS} AS later
        WHERE later.subject_id = c.subject_id AND later.hadm_id IN {complicated}
          AND later.admittime > c.dischtime AND later.admittime <= c.dischtime + INTERVAL 30 DAY)"""
    return selection, {"label": readmitted}


def _carevue_only(selection: Selection, task: MimicNotes) -> None:
    if not task.carevue_only:
        return
    if selection.mimic.layout.version != 3:
        raise InputError(f"{selection.mimic.layout.data}: `carevue_only` is for MIMIC-III, and this is MIMIC-IV.")
    selection.mimic.load("icustays")
    unit = selection.unit
    only_carevue = f"SELECT {unit} FROM icustays GROUP BY ALL HAVING bool_and(lower(trim(dbsource)) = 'carevue')"
    selection.drop("Not recorded in CareVue", f"{unit} NOT IN ({only_carevue})")


DEFINITIONS = {
    "readmission": Definition(_readmission, "outtime"),
    "mortality": Definition(_mortality, "dischtime", least_tokens=100),
    "phenotyping": Definition(_phenotyping, "outtime"),
    "hip": Definition(partial(_arthroplasty, "hip"), "dischtime", summaries=True),
    "knee": Definition(partial(_arthroplasty, "knee"), "dischtime", summaries=True),
}
