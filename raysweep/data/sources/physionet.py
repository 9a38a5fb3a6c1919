"""The `physionet2019` and `physionet2012` sources: each challenge's files, one a patient, in a folder or an archive."""

import io
import re
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np
import pandas as pd

from raysweep.data.examples import Flow
from raysweep.data.series import Series, SeriesCohort
from raysweep.data.sources.events.log import EventLog
from raysweep.data.sources.events.windows import through_windows
from raysweep.data.sources.hourly_table import series_from_cells
from raysweep.data.tables import cells
from raysweep.data.tables.cells import read_numbers
from raysweep.data.tables.delimited import delimited_rows, table_of
from raysweep.data.tables.opening import check_expansion, check_size, reading
from raysweep.data.tables.reader import read_table
from raysweep.data.tables.table import Table, Wanted
from raysweep.errors import InputError
from raysweep.space.tasks import HourlyTable, PhysioNet, PhysioNet2012

VARIABLES = (  # noqa: SIM905
    "HR O2Sat Temp SBP MAP DBP Resp EtCO2 BaseExcess HCO3 FiO2 pH PaCO2 SaO2 AST BUN Alkalinephos Calcium Chloride "
    "Creatinine Bilirubin_direct Glucose Lactate Magnesium Phosphate Potassium Bilirubin_total TroponinI Hct Hgb PTT "
    "WBC Fibrinogen Platelets Age Gender ICULOS"
).split()
_LABEL, _PATIENT, _HOUR = "SepsisLabel", "patient", "ICULOS"
_LARGEST_FILE = 10_000_000
# Nine files in ten, as published, and so not worth parsing.
_NEVER_SEPTIC = re.compile(rb".*\|SepsisLabel\n(?:.*\|0\n)*+")
_COLUMNS, _ID, _SURVIVAL = ["Time", "Parameter", "Value"], "RecordID", "Survival"
_DESCRIPTORS, _CATEGORY = ("Age", "Gender", "Height", "ICUType"), "ICUType"
_UNKNOWN, _FILES_AT_ONCE, _DAY = -1, 200, 86_400


def physionet_series(name: str, task: PhysioNet, path: Path) -> Series | SeriesCohort:
    """Never feeds in SepsisLabel, which picks the cohort and is the probe's outcome."""
    rows: dict[str, list[str]] = {}
    seen, septic = set(), 0
    with reading(path):
        for file, patient, content in _patient_files(path, ".psv"):
            seen.add(patient)
            if task.patients == "septic" and _NEVER_SEPTIC.fullmatch(content):
                continue
            hours = _rows(path, file, patient, content, [*VARIABLES, _LABEL])
            if task.patients == "all" or any(row[-1].strip() not in ("0", "0.0") for row in hours.values()):
                septic += bool(hours)
                rows |= hours
    if not rows:
        raise InputError(f"{path}: there is no {'septic patient' if seen else '.psv file'} here.")
    flow = Flow("Patients", len(seen), "patients")
    flow.remove("Never septic" if task.patients == "septic" else "No rows", len(seen) - septic)
    table = table_of(str(path), [_PATIENT, *VARIABLES, _LABEL], rows, "line")
    keys = {key: getattr(task, key) for key in ("path", "max_hours", "split_seed", "labels", "descriptors")}
    as_table = HourlyTable(**keys, group=_PATIENT, time=_HOUR, variables=VARIABLES, outcome=_LABEL, time_unit="hours")
    as_table = as_table.model_copy(update={"models": task.models}).knowing(task.codebook, scored=task.is_classified)
    series = series_from_cells(name, as_table, table, timeline=True)
    return replace(series, flow=flow.steps + series.flow)


def physionet2012_series(
    name: str, task: PhysioNet2012, path: Path, outcomes: Path | None, scratch: Path
) -> Series | SeriesCohort:
    examples = _examples(outcomes, task) if outcomes and task.labels else None
    with reading(path), closing(EventLog(scratch, str(path))) as log:
        files = (file for file in _patient_files(path, ".txt") if file[1].isdecimal())
        while some := list(islice(files, _FILES_AT_ONCE)):
            rows = {place: row for file in some for place, row in _rows(path, *file, _COLUMNS).items()}
            _add(log, table_of(str(path), [_ID, *_COLUMNS], rows, "line"))
        if not log.rows:
            raise InputError(f"{path}: there is no stay's file here, such as 132539.txt.")
        return through_windows(name, task, log, examples, clock=False)


def _add(log: EventLog, table: Table) -> None:
    clock = table.cells["Time"].str.strip()
    table.refuse(~clock.str.fullmatch(r"\d+:\d\d"), "Time", "expected hours and minutes since admission, such as 07:30")
    values, names = read_numbers(table, ["Value"], "point")["Value"], table.cells["Parameter"].str.strip()
    seconds = (clock.str[:-3].astype(int) * 3600.0 + clock.str[-2:].astype(int) * 60).mask(names.isin(_DESCRIPTORS))
    kept, is_category = (values != _UNKNOWN) & values.notna() & ~names.isin([_ID, ""]), names == _CATEGORY
    words = table.cells["Value"].str.strip().where(is_category)
    events = pd.DataFrame({"patient": table.cells[_ID], "seconds": seconds, "variable": names})
    log.add(events.assign(value=values.mask(is_category), word=words)[kept])


def _examples(path: Path, task: PhysioNet2012) -> pd.DataFrame:
    """`Survival` is the days to death, which says only whether that came before the time of prediction."""
    table = read_table(path, [_ID, *task.labels], [_SURVIVAL])
    examples = pd.DataFrame({"group_id": cells.identifiers(table, _ID)})
    for name in task.labels:
        examples[name] = cells.binary(table, name)
    table.refuse(examples["group_id"].duplicated(), _ID, "an earlier row has this id too")
    if _SURVIVAL in table.cells:
        days = read_numbers(table, [_SURVIVAL], "point")[_SURVIVAL]
        examples["outcome_time"] = np.where(days >= 0, (days + 1) * _DAY - 1, np.nan)
    return examples


def _rows(path: Path, file: str, patient: str, content: bytes, columns: list[str]) -> dict[str, list[str]]:
    """By place, each with the patient before its cells."""
    lines = io.StringIO(content.decode("utf-8-sig"), newline="")
    _, rows, _ = delimited_rows(lines, Wanted(f"{path}, {file}", columns))
    return {f"{line} of {file}": [patient, *row] for line, row in rows}


def _patient_files(path: Path, suffix: str) -> Iterator[tuple[str, str, bytes]]:
    """Each file's name, its patient and its content."""
    check_expansion(path)
    seen = set()
    for file, stream in _files(path, suffix):
        if (patient := PurePosixPath(file).stem) in seen:
            raise InputError(f"{path}: there are two files named {patient}{suffix}.")
        seen.add(patient)
        if len(content := stream.read(_LARGEST_FILE + 1)) > _LARGEST_FILE:
            raise InputError(f"{path}, {file}: one patient's file may hold at most {_LARGEST_FILE // 10**6} MB.")
        yield file, patient, content


def _files(path: Path, suffix: str) -> Iterator[tuple[str, IO[bytes]]]:
    """An archive is read in place, never unpacked."""

    def is_patient(name: str) -> bool:
        return name.lower().endswith(suffix) and not PurePosixPath(name).name.startswith(".")

    if path.is_dir():
        for file in filter(lambda file: is_patient(file.name), sorted(path.rglob("*"))):
            with file.open("rb") as stream:
                yield file.relative_to(path).as_posix(), stream
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            yield from ((name, archive.open(name)) for name in archive.namelist() if is_patient(name))
    else:
        with tarfile.open(path) as bundle:
            stated = 0  # a sparse member can be far larger than what the archive holds of it
            for member in bundle:
                check_size(path, stated := stated + member.size)
                if member.isfile() and is_patient(member.name) and (opened := bundle.extractfile(member)):
                    yield member.name, opened
