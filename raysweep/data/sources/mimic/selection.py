"""Narrowing stays or admissions to a cohort, one counted rule at a time."""

from raysweep.data.flow import Flow
from raysweep.data.sources.mimic.database import Mimic
from raysweep.errors import UnsupportedTask

ADULT = 18
DIED_IN_HOSPITAL = "deathtime NOTNULL OR hospital_expire_flag = 1"
# Organ-donor records repeat a death, and can end before they begin or begin after it.
_BACKWARDS, _POSTHUMOUS = "dischtime < admittime", "dod::DATE < admittime::DATE"

REAL_ADMISSIONS = f"""(
    SELECT admissions.* FROM admissions JOIN patients USING (subject_id)
    WHERE NOT ({_BACKWARDS}) AND NOT coalesce({_POSTHUMOUS}, false))"""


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
        ((removed,),) = self.mimic.connection.execute(f"DELETE FROM cohort AS c WHERE {condition}").fetchall()
        self.flow.remove(rule, removed)

    def keep_first(self, rule: str, order: str) -> None:
        """Keep each patient's first row in `order`."""
        first = (
            f"SELECT {self.unit} FROM cohort QUALIFY row_number() OVER (PARTITION BY subject_id ORDER BY {order}) = 1"
        )
        self.drop(rule, f"{self.unit} NOT IN ({first})")

    def drop_children(self, age: int = ADULT) -> None:
        self.drop(f"Under {age}", f"age < {age}")

    def drop_open_stays(self) -> None:
        self.drop("No length of stay", "los ISNULL OR outtime ISNULL")

    def require_examples(self, task: str) -> None:
        for step in self.flow.steps:
            if not step.remaining:
                where = self.mimic.layout.data
                raise UnsupportedTask(f"{where}: task '{task}' has no examples after the rule '{step.rule}'.")
