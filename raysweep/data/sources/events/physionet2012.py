"""The `physionet2012` source: the challenge's files of `Time,Parameter,Value`, one a stay, and its outcomes."""

import io
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from raysweep.data.hourly.labelled import SeriesCohort
from raysweep.data.hourly.series import Series
from raysweep.data.sources.events.log import EventLog
from raysweep.data.sources.events.windows import through_windows
from raysweep.data.sources.physionet import patient_files
from raysweep.data.tables import cells
from raysweep.data.tables.delimited import delimited_rows
from raysweep.data.tables.numbers import read_numbers
from raysweep.data.tables.opening import reading
from raysweep.data.tables.reader import read_table
from raysweep.data.tables.table import Columns, Table
from raysweep.errors import InputError
from raysweep.space.tasks import PhysioNet2012

_COLUMNS, _ID, _SURVIVAL = ["Time", "Parameter", "Value"], "RecordID", "Survival"
_DESCRIPTORS, _CATEGORY = ("Age", "Gender", "Height", "ICUType"), "ICUType"
_UNKNOWN, _FILES_AT_ONCE, _DAY = -1, 200, 86_400


def physionet2012_series(
    name: str, task: PhysioNet2012, path: Path, outcomes: Path | None, scratch: Path
) -> Series | SeriesCohort:
    examples = _examples(outcomes, task) if outcomes and task.labels else None
    with reading(path), closing(EventLog(scratch, str(path))) as log:
        files = (file for file in patient_files(path, ".txt") if file[1].isdecimal())
        while some := list(islice(files, _FILES_AT_ONCE)):
            rows = {
                f"{line} of {file}": [patient, *row]
                for file, patient, content in some
                for line, row in delimited_rows(
                    io.StringIO(content.decode("utf-8-sig"), newline=""), Columns(f"{path}, {file}", _COLUMNS)
                )[1]
            }
            _add(log, Table(str(path), pd.DataFrame(list(rows.values()), list(rows), [_ID, *_COLUMNS], "str"), "line"))
        if not log.rows:
            raise InputError(f"{path}: there is no stay's file here, such as 132539.txt.")
        return through_windows(name, task, log, examples, [], clock=False)


def _add(log: EventLog, table: Table) -> None:
    clock = table.cells["Time"].str.strip()
    table.refuse(~clock.str.fullmatch(r"\d+:\d\d"), "Time", "expected hours and minutes since admission, such as 07:30")
    values, names = read_numbers(table, ["Value"], "point")["Value"], table.cells["Parameter"].str.strip()
    seconds = (clock.str[:-3].astype(int) * 3600.0 + clock.str[-2:].astype(int) * 60).mask(names.isin(_DESCRIPTORS))
    kept, is_category = (values != _UNKNOWN) & values.notna() & ~names.isin([_ID, ""]), names == _CATEGORY
    words = table.cells["Value"].str.strip().where(is_category)
    columns = {
        "patient": table.cells[_ID],
        "seconds": seconds,
        "variable": names,
        "value": values.mask(is_category),
        "word": words,
    }
    log.add(kept.sum(), **{name: column[kept] for name, column in columns.items()})


def _examples(path: Path, task: PhysioNet2012) -> pd.DataFrame:
    """`Survival` is the days to death, which says only whether that came before the time of prediction."""
    table = read_table(path, [_ID, *task.labels], [_SURVIVAL])
    found = pd.DataFrame(
        {"group_id": cells.identifiers(table, _ID)} | {name: cells.binary(table, name) for name in task.labels}
    )
    table.refuse(found["group_id"].duplicated(), _ID, "an earlier row has this id too")
    if _SURVIVAL in table.cells:
        days = read_numbers(table, [_SURVIVAL], "point")[_SURVIVAL]
        found["outcome_time"] = np.where(days >= 0, (days + 1) * _DAY - 1, np.nan)
    return found
