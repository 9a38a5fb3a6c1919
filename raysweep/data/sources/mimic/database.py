"""Either MIMIC, under one set of table and column names. Tables are read when first needed."""

from pathlib import Path
from typing import Any

import pandas as pd

from raysweep.data.duck import connect
from raysweep.data.sources.mimic.code_forms import CLEAN_CODE, check_code_forms
from raysweep.data.sources.mimic.layout import Layout
from raysweep.data.sources.mimic.scan import Column, Scan
from raysweep.errors import InputError

ID = Column("whole", filled=True)
TIME, TEXT, WHOLE = Column("time"), Column("text"), Column("whole")
_SPARE_TEXT = Column("text", optional=True)
_LEAST_MIDNIGHTS = 5
_KEYS = {"patients": "subject_id", "admissions": "hadm_id", "icustays": "stay_id"}

# Completed years from calendar parts. MIMIC-III dates a birth 300 years back to hide an age over 89.
_AGE = {
    3: """CREATE MACRO completed_years(dob, moment) AS
              year(moment) - year(dob) - ([month(moment), day(moment)] < [month(dob), day(dob)])::INT;
          CREATE MACRO age_at(p, moment) AS
              CASE WHEN completed_years(p.dob, moment) > 150 THEN 91.4 ELSE completed_years(p.dob, moment) END""",
    4: "CREATE MACRO age_at(p, moment) AS p.anchor_age + year(moment) - p.anchor_year",
}


def _columns(table: str, version: int) -> dict[str, Column]:
    def only_in(owner: int, kind: Any) -> Column:
        return Column(kind, optional=version != owner)

    if table == "patients":
        ages = {"dob": only_in(3, "time"), "anchor_age": only_in(4, "whole"), "anchor_year": only_in(4, "whole")}
        return {"subject_id": ID, "gender": _SPARE_TEXT, "dod": TIME, **ages}
    if table == "admissions":
        return {
            **dict.fromkeys(("subject_id", "hadm_id"), ID),
            **dict.fromkeys(("admittime", "dischtime"), Column("time", filled=True)),
            "deathtime": TIME,
            "hospital_expire_flag": WHOLE,
            "diagnosis": only_in(3, "text"),
            "has_chartevents_data": only_in(3, "whole"),
            "insurance": _SPARE_TEXT,
            "ethnicity": Column("text", "ethnicity" if version == 3 else "race", optional=True),
        }
    if table == "icustays":
        return {
            **dict.fromkeys(("subject_id", "hadm_id"), ID),
            "stay_id": Column("whole", "icustay_id" if version == 3 else None, filled=True),
            **dict.fromkeys(("first_careunit", "last_careunit"), TEXT),
            **dict.fromkeys(("first_wardid", "last_wardid"), only_in(3, "whole")),
            "dbsource": only_in(3, "text"),
            **dict.fromkeys(("intime", "outtime"), TIME),
            "los": Column("number"),
        }
    code = Column("text", "icd9_code" if version == 3 else "icd_code")
    return {"hadm_id": ID, "seq_num": WHOLE, "code": code, "icd_version": only_in(4, "whole")}


class Mimic:
    def __init__(self, data: Path, scratch: Path) -> None:
        self.layout, self.scratch = Layout.find(data), scratch
        self.synthetic = False
        """Whether any table read so far was generated."""
        self.connection = connect(scratch, "2GB")
        self.connection.execute(_AGE[self.layout.version])

    def frame(self, query: str, *parameters: Any) -> pd.DataFrame:
        return self.connection.execute(query, parameters).df()

    def count(self, rows: str) -> int:
        return self.connection.execute(f"SELECT count(*) FROM {rows}").fetchall()[0][0]

    def has_only_dates(self, table: str, column: str) -> bool:
        """Whether so many of its times are all at midnight that they must have lost their hours."""
        query = f"SELECT count({column}) >= {_LEAST_MIDNIGHTS} AND bool_and({column} = {column}::DATE) FROM {table}"
        return bool(self.connection.execute(query).fetchall()[0][0])

    def has(self, table: str) -> bool:
        return table in {name for (name,) in self.connection.execute("SHOW TABLES").fetchall()}

    def scan(self, table: str, columns: dict[str, Column]) -> Scan:
        scan = Scan(self.layout.path(table), columns)
        self.synthetic |= scan.synthetic
        return scan

    def load(self, *tables: str) -> None:
        for table in (table for table in tables if not self.has(table)):
            scan = self.scan(table, _columns(table, self.layout.version))
            selection = "*"
            if table not in _KEYS:
                cleaned = f"{CLEAN_CODE} AS code, coalesce(icd_version, 9) AS icd_version"
                selection = f"* REPLACE ({cleaned}), trim(code) AS written"
            scan.run(self.connection, f"CREATE TABLE {table} AS SELECT {selection} FROM $rows")
            if table not in _KEYS:
                check_code_forms(self.connection, table, scan.path)
            if not self.count(table) and table != "procedures_icd":
                raise InputError(f"{scan.path}: this table has a header and no rows.")
            if table in _KEYS and self.count(f"(FROM {table} SELECT {_KEYS[table]} GROUP BY ALL HAVING count(*) > 1)"):
                raise InputError(f"{scan.path}: two rows have the same {_KEYS[table]}.")
