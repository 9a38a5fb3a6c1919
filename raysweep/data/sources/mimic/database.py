"""Either MIMIC, under one set of table and column names. Tables are read when first needed."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from raysweep.data.duck import Database
from raysweep.data.sources.mimic.scan import Column, Scan
from raysweep.errors import InputError, UnsupportedTask

# Deep enough for PhysioNet's own physionet.org/files/mimiciv/3.1/hosp.
_DEPTH = 5
_MODULES = {"icustays": "icu", "chartevents": "icu", "outputevents": "icu", "discharge": "note", "radiology": "note"}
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

# An all-digit ICD-10 procedure has seven characters, so its zeros can be put back. ICD-9's vary in length.
_CLEAN_CODE = r"""CASE WHEN icd_version = 10 AND regexp_full_match(trim(code), '\d{4,6}') THEN lpad(trim(code), 7, '0')
                      ELSE upper(replace(trim(code), '.', '')) END"""
_ANY = r".*\dE\+\d+|\d+,\d+|\d\d?"
_DAMAGED = {
    # No patient is given these as they stand, and with their zeros they are common infections.
    "diagnoses_icd": rf"(?i){_ANY}|(\d\d?|\d{{4,}})\.\d*|(38\d|845|381[12]|384[0234]|7054)",
    "procedures_icd": rf"(?i){_ANY}|(\d|\d{{3,}})\.\d*",
}
_SURELY_SOME = 300  # distinct codes; about one in thirty starts with a zero


@dataclass(frozen=True)
class Layout:
    data: Path
    version: int
    home: Path
    """The folder that holds the admissions."""

    @classmethod
    def find(cls, data: Path) -> "Layout":
        homes = [folder for folder in (data, data / "hosp") if _table_file(folder, "admissions")]
        homes = homes or [folder for folder in _folders(data) if _table_file(folder, "admissions")]
        if not homes:
            raise InputError(
                f"{data}: this is neither MIMIC-III nor MIMIC-IV. Looked here and in the folders below for "
                "ADMISSIONS.csv and hosp/admissions.csv, plain or gzipped."
            )
        if len(homes) > 1:
            raise InputError(f"{data}: there is MIMIC in both {homes[0]} and {homes[1]}. Point --data at one.")
        if homes[0].name.lower() == "core":
            raise InputError(f"{homes[0]}: MIMIC-IV before 2.0 lacks deaths out of hospital. Use version 2.0 or later.")
        return cls(data, 4 if homes[0].absolute().name.lower() == "hosp" else 3, homes[0].absolute())

    @property
    def name(self) -> str:
        return "MIMIC-III" if self.version == 3 else "MIMIC-IV"

    def path(self, table: str) -> Path:
        folder = self.home if self.version == 3 else self.home.parent / _MODULES.get(table, "hosp")
        if file := _table_file(folder, table):
            return file
        if folder.name != "note":
            name = table.upper() if self.version == 3 else table
            raise InputError(f"{folder}: {self.name} needs {name}.csv or {name}.csv.gz here, and there is neither.")
        elsewhere = [file for folder in _folders(self.data) if (file := _table_file(folder, table))]
        if len(elsewhere) != 1:
            raise (InputError if elsewhere else UnsupportedTask)(
                f"{self.data}: expected one {table}.csv or {table}.csv.gz in {folder} or below --data, and found "
                f"{len(elsewhere)}. MIMIC-IV's notes are a separate download, MIMIC-IV-Note; the open demo has none."
            )
        return elsewhere[0]


def _table_file(folder: Path, table: str) -> Path | None:
    files = {path.name.lower(): path for path in folder.glob("*")}
    return files.get(f"{table}.csv") or files.get(f"{table}.csv.gz")


def _folders(top: Path) -> list[Path]:
    folders = []
    for folder, below, _ in os.walk(top, followlinks=True):
        folders.append(Path(folder))
        too_deep = len(Path(folder).relative_to(top).parts) >= _DEPTH
        below[:] = [] if too_deep else sorted(name for name in below if not name.startswith("."))
    return folders


class Mimic(Database):
    def __init__(self, data: Path, scratch: Path) -> None:
        self.layout, self.scratch = Layout.find(data), scratch
        super().__init__(scratch, "2GB")
        self.connection.execute(_AGE[self.layout.version])

    def has_only_dates(self, table: str, column: str) -> bool:
        """Whether so many of its times are all at midnight that they must have lost their hours."""
        query = f"SELECT count({column}) >= {_LEAST_MIDNIGHTS} AND bool_and({column} = {column}::DATE) FROM {table}"
        return bool(self.value(query))

    def has(self, table: str) -> bool:
        return table in set(self.frame("SHOW TABLES")["name"])

    def scan(self, table: str, columns: dict[str, Column]) -> Scan:
        scan = Scan(self.layout.path(table), columns)
        self.synthetic |= scan.synthetic
        return scan

    def load(self, *tables: str) -> None:
        for table in (table for table in tables if not self.has(table)):
            scan = self.scan(table, _columns(table, self.layout.version))
            if table in _KEYS:
                scan.run(self.connection, f"CREATE TABLE {table} AS FROM $rows")
            else:
                codes = (
                    f"* REPLACE ({_CLEAN_CODE} AS code, coalesce(icd_version, 9) AS icd_version), trim(code) AS written"
                )
                scan.run(self.connection, f"CREATE TABLE {table} AS SELECT {codes} FROM $rows")
                _check_code_forms(self.connection, table, scan.path)
            if not self.count(table) and table != "procedures_icd":
                raise InputError(f"{scan.path}: this table has a header and no rows.")
            if table in _KEYS and self.count(f"(FROM {table} SELECT {_KEYS[table]} GROUP BY ALL HAVING count(*) > 1)"):
                raise InputError(f"{scan.path}: two rows have the same {_KEYS[table]}.")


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


def _check_code_forms(connection: Any, table: str, path: Path) -> None:
    """`table` holds each code as it was `written`."""
    every = f"SELECT written FROM {table} WHERE written NOTNULL"
    ((damaged, numeric, with_zero),) = connection.execute(
        rf"""SELECT count(*) FILTER (regexp_full_match(written, ?) AND '0' || written NOT IN ({every})),
                    count(DISTINCT written) FILTER (regexp_matches(written, '^\d')),
                    count(*) FILTER (starts_with(written, '0'))
             FROM {table} WHERE icd_version = 9 OR contains(written, '+')""",
        [_DAMAGED[table]],
    ).fetchall()
    if damaged or (numeric >= _SURELY_SOME and not with_zero):
        raise InputError(
            f"{path}: its ICD codes were saved as numbers, as when 0389 becomes 389, and which zeros were lost cannot "
            "be told. Use the file as it was downloaded, or load the codes as text before saving it."
        )
