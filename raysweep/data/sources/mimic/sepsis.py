"""The `mimic` source of a time-series task: a cohort's hourly variables, streamed from the event tables."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import RootModel, model_validator

from raysweep.data.series import Series, SeriesCohort, from_series, hourly_grid
from raysweep.data.sources.mimic.codes import coded, read_codes
from raysweep.data.sources.mimic.database import TIME, WHOLE, Mimic
from raysweep.data.sources.mimic.definitions import DIED_IN_HOSPITAL, Selection
from raysweep.data.sources.mimic.scan import Column
from raysweep.data.tables.opening import reading
from raysweep.errors import InputError
from raysweep.findings import Finding
from raysweep.space.base import Named, Section, Several
from raysweep.space.load import built_in, read_yaml, validated
from raysweep.space.tasks import MimicSepsis
from raysweep.store.entries import Codebook

# For each event table: the column that holds the number, and the one that MIMIC-III sets to 1 on a bad row.
_EVENTS = {"chart": ("valuenum", "error"), "lab": ("valuenum", "error"), "output": ("value", "iserror")}

# Units are told by size, since values are often filed under the other unit's id.
_CONVERTED = """CASE WHEN convert = 'celsius' AND value > 70 THEN (value - 32) / 1.8
                     WHEN convert = 'fraction' AND value >= 20 THEN value / 100 ELSE value END"""
# Each definition, in terms of its lists of codes.
_SEPTIC = {
    "explicit": "{explicit}",
    "angus": "{severe} OR ({infection} AND ({organ_dysfunction} OR {ventilation_procedure}))",
}
_ICD9_ALONE = Finding(
    "mimic_cohort", "Angus's definition has ICD-9 codes alone, so it misses admissions coded in ICD-10."
)


class Variable(Section):
    chart: Several[int] = []
    lab: Several[int] = []
    output: Several[int] = []
    """Outputs are summed within an hour, and an hour with none is 0. The others are averaged."""
    subtract: Several[int] = []
    convert: Literal["celsius", "fraction"] | None = None
    min: float | None = None
    max: float | None = None
    below: float | None = None
    typical: float | None = None

    @model_validator(mode="after")
    def _summed_or_averaged(self) -> "Variable":
        if bool(self.chart or self.lab) == bool(self.output or self.subtract):
            raise ValueError("give item ids under `chart` and `lab`, or else under `output`")
        return self


def read_variables(path: Path | None = None) -> dict[str, Variable]:
    path = path or built_in("variables")["mimic"]
    return validated(RootModel[Named[Variable]], read_yaml(path), str(path)).root


def sepsis_series(
    name: str,
    task: MimicSepsis,
    mimic: Mimic,
    *,
    codes: Path | None = None,
    stays: Path | None = None,
    variables: Path | None = None,
) -> Series | SeriesCohort:
    wanted = read_variables(variables)
    selection = Selection(mimic, stays=True)
    selection.drop_children()
    if task.cohort == "sepsis":
        selection.drop("Not septic", f"NOT ({_listed(stays) if stays else _coded(mimic, task, codes)})")
    elif stays:
        selection.drop("Not listed", f"NOT ({_listed(stays)})")
    admission = "septic admission" if task.cohort == "sepsis" else "admission"
    selection.keep_first(f"Not the first stay of the patient's first {admission}", "admittime, intime, stay_id")
    selection.drop_open_stays()
    _require_hours(mimic, "cohort", "intime", mimic.layout.path("icustays"))
    values = _hourly_values(mimic, wanted, task.max_hours)
    selection.drop("No measurements", "subject_id NOT IN (SELECT subject_id FROM events)")
    selection.require_examples(name)

    cohort = mimic.frame(
        f"""SELECT subject_id::VARCHAR AS patient, coalesce({DIED_IN_HOSPITAL}, false) AS died,
                   coalesce(least(deathtime, dischtime) <= intime + to_hours(?), false) AS early, intime,
                   least(greatest(ceil(epoch(outtime - intime) / 3600), 1), ?) AS hours FROM cohort""",
        task.max_hours,
        task.max_hours,
    ).set_index("patient")
    patients, grid = hourly_grid(values, pd.Series(np.nan, values.index), cohort["hours"], task.split_seed)
    summed = np.array([not (variable.chart or variable.lab) for variable in wanted.values()])
    grid = replace(
        grid,
        values=np.where(summed, np.nan_to_num(grid.values).clip(min=0), grid.values),
        outcome=np.repeat(cohort["died"].loc[patients].to_numpy(float), grid.lengths),
    )
    angus_in_icd10 = task.definition == "angus" and mimic.layout.version == 4 and not (codes or stays)
    series = Series(
        task=name,
        origin=str(mimic.layout.data),
        synthetic=mimic.synthetic,
        patients=patients,
        starts=cohort["intime"].loc[patients].to_numpy(),
        variables=list(wanted),
        codebook=Codebook.of_columns(list(wanted), grid.values),
        stays=grid,
        outcome="death in hospital",
        flow=selection.flow.steps,
        warnings=[_ICD9_ALONE] if angus_in_icd10 else [],
    )
    # One who has left hospital by then has a known outcome too.
    return from_series(series, task, cohort.assign(**{task.labels[0]: cohort["died"]})) if task.labels else series


def _coded(mimic: Mimic, task: MimicSepsis, path: Path | None) -> str:
    rule = _SEPTIC[task.definition]
    names = re.findall(r"{(\w+)}", rule)
    lists = read_codes(path or built_in("codes")["sepsis"], names)
    tables = {name: "procedures_icd" if "procedure" in name else "diagnoses_icd" for name in names}
    return rule.format_map({name: f"hadm_id IN {coded(mimic, tables[name], lists[name])}" for name in names})


def _listed(path: Path) -> str:
    """A file with one stay id a line, under an optional heading."""
    with reading(path):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    cells = [
        (number, line.strip(' "\t').removesuffix(".0")) for number, line in enumerate(lines, start=1) if line.strip()
    ]
    for number, cell in cells[1:]:
        if not cell.isdecimal():
            raise InputError(f"{path}, line {number}: expected one stay id on each line.")
    ids = [str(int(cell)) for _, cell in cells if cell.isdecimal()]
    if not ids:
        raise InputError(f"{path}: there is no stay id here.")
    return f"stay_id IN ({', '.join(ids)})"


def _require_hours(mimic: Mimic, rows: str, column: str, path: Path) -> None:
    if mimic.has_only_dates(rows, column):
        raise InputError(f"{path}, column '{column}': these are dates with no time of day, so they give no hour.")


def _hourly_values(mimic: Mimic, wanted: dict[str, Variable], max_hours: int) -> pd.DataFrame:
    """Indexed by (patient, hour), a column for each variable. Leaves the events that it kept in `events`."""
    items = pd.DataFrame(
        {"origin": origin, "itemid": item, "variable": number, "sign": sign, "convert": variable.convert or ""}
        | {"low": variable.min, "high": variable.max, "below": variable.below}
        for number, variable in enumerate(wanted.values())
        for origin, sign, ids in (
            ("chart", 1, variable.chart),
            ("lab", 1, variable.lab),
            ("output", 1, variable.output),
            ("output", -1, variable.subtract),
        )
        for item in ids
    ).astype(dict.fromkeys(("low", "high", "below"), "Float64"))
    connection = mimic.connection
    connection.register("items", items)
    connection.execute(
        "CREATE OR REPLACE TABLE events (subject_id BIGINT, hour BIGINT, variable INT, summed BOOL, value DOUBLE, "
        "origin TEXT, charttime TIMESTAMP)"
    )
    scans = {}
    for origin in items["origin"].unique():  # every header is checked before the first long read
        value, error = _EVENTS[origin]
        columns = {"subject_id": WHOLE, "itemid": WHOLE, "charttime": TIME, "value": Column("number", value)}
        scans[origin] = mimic.scan(f"{origin}events", columns | {"is_error": Column("number", error, optional=True)})
    for origin, scan in scans.items():
        item_ids = ", ".join(map(str, items["itemid"][items["origin"] == origin]))
        # By patient and time, as labs have no stay id and other events may lie far outside theirs.
        scan.run(
            connection,
            f"""INSERT INTO events
                SELECT subject_id, hour, variable, origin = 'output', sign * converted, origin, charttime FROM (
                    SELECT *, floor(epoch(charttime - intime) / 3600) AS hour, {_CONVERTED} AS converted
                    FROM $rows JOIN items USING (itemid) JOIN cohort USING (subject_id)
                    WHERE origin = '{origin}' AND is_error IS DISTINCT FROM 1 AND charttime BETWEEN intime AND outtime)
                WHERE hour < {max_hours} AND coalesce(converted >= low, converted > 0)
                  AND coalesce(converted <= high, true) AND coalesce(converted < below, true)""",
            where=f"itemid IN ({item_ids})",
        )
        _require_hours(mimic, f"(FROM events WHERE origin = '{origin}')", "charttime", scan.path)
    # Summed in order, so that the last bit of a mean, and with it the task's id, does not depend on the threads.
    hourly = mimic.frame(
        """SELECT subject_id::VARCHAR AS patient, hour, variable,
                  list_sum(list_sort(list(value))) / CASE WHEN summed THEN 1 ELSE count(*) END AS value
           FROM events GROUP BY subject_id, hour, variable, summed"""
    )
    values = hourly.pivot(index=["patient", "hour"], columns="variable", values="value")
    return values.reindex(columns=range(len(wanted)))
