"""The `meds` source: a folder in the Medical Event Data Standard, with a file of labels."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from raysweep.data.series import Series, SeriesCohort
from raysweep.data.sources.events.log import EventLog
from raysweep.data.sources.events.long_table import EventReader
from raysweep.data.sources.events.windows import through_windows
from raysweep.data.tables.cells import SYNTHETIC_COLUMN, binary
from raysweep.data.tables.reader import read_in_parts
from raysweep.data.tables.table import Table
from raysweep.errors import InputError
from raysweep.findings import Finding
from raysweep.space.tasks import EventsTable, Meds

_ROWS_AT_ONCE = 200_000
_AS_EVENTS: dict[str, Any] = {"group": "subject_id", "time": "time", "variable": "code", "decimal": "point"}
_NUMBER, _TEXT = "numeric_value", "text_value"


def meds_series(name: str, task: Meds, folder: Path, outcomes: Path | None, scratch: Path) -> Series | SeriesCohort:
    import meds

    if not (task.letter_case or task.codebook):  # its codes are exact by definition
        task = task.model_copy(update={"letter_case": "matters"})
    with closing(EventLog(scratch, str(folder))) as log:
        reader = EventReader(EventsTable(path=task.path, unit=task.unit, time_zone=task.time_zone, **_AS_EVENTS), log)
        examples = _examples(outcomes, task, reader) if outcomes else None
        if examples is not None and task.labels and not task.codebook:
            examples = _with_splits(examples, folder / meds.subject_splits_filepath, log.warnings)
        optional = [_NUMBER, _TEXT, task.unit or "unit", SYNTHETIC_COLUMN]
        for part in _parts(folder / meds.data_subdirectory, meds.DataSchema, ["subject_id", "time", "code"], optional):
            reader.add(replace(part, cells=part.cells.assign(value=_values(part))))
        return through_windows(name, task, log, examples, clock=True, lives=reader.lives)


def _values(part: Table) -> pd.Series:
    numbers = part.cells.get(_NUMBER, pd.Series(index=part.cells.index, dtype=float))
    if _TEXT not in part.cells:
        return numbers
    return numbers.astype(object).where(numbers.notna(), part.text(_TEXT))


def _parts(path: Path, schema: Any, required: list[str], optional: list[str]) -> Iterator[Table]:
    files = sorted(path.rglob("*.parquet")) if path.is_dir() else [path] if path.suffix.lower() == ".parquet" else []
    if not files:
        raise InputError(
            f"{path}: there is no parquet file here. MEDS keeps its events, under data/, and its labels so."
        )
    for file in files:
        _require_schema(file, schema)
        yield from read_in_parts(file, required, optional, rows=_ROWS_AT_ONCE)


def _require_schema(file: Path, schema: Any) -> None:
    """Its columns and their types. The cells are checked as any table's are."""
    try:
        schema.align(pq.read_schema(file).empty_table())
    except Exception as error:
        cause = " ".join(str(error.__cause__ or error).split())[:300].rstrip(".")
        raise InputError(f"{file}: it does not follow MEDS's {schema.__name__}: {cause}.") from None


def _examples(path: Path, task: Meds, reader: EventReader) -> pd.DataFrame:
    import meds

    parts = []
    required = ["subject_id", "prediction_time", *(["boolean_value"] if task.labels else [])]
    for part in _parts(path, meds.LabelSchema, required, []):
        labels = {name: binary(part, "boolean_value") for name in task.labels}
        columns = {"group_id": reader.patients(part), "stop": reader.times(part, "prediction_time")[0], **labels}
        parts.append(pd.DataFrame(columns, part.cells.index))
    if not parts:
        raise InputError(f"{path}: there are no rows.")
    examples = pd.concat(parts).drop_duplicates()
    if (repeated := examples.duplicated(["group_id", "stop"])).any():
        raise InputError(
            f"{path}, row {repeated.idxmax()}: an earlier row has this subject and time, and another label."
        )
    return examples


def _with_splits(examples: pd.DataFrame, file: Path, warnings: list[Finding]) -> pd.DataFrame:
    import meds

    if not file.is_file():
        return examples
    parts = _parts(file, meds.SubjectSplitSchema, ["subject_id", "split"], [])
    splits = pd.concat(pd.DataFrame({name: part.text(name) for name in part.cells}) for part in parts).drop_duplicates()
    if (repeated := splits["subject_id"].duplicated()).any():
        raise InputError(f"{file}, row {repeated.idxmax()}: the same subject is in another split.")
    names = {meds.train_split: "train", meds.tuning_split: "validation", meds.held_out_split: "test"}
    if not splits["split"].isin(names).all():
        left_out = "{file} has splits other than {splits}, whose subjects are left out."
        warnings.append(Finding("other_splits", left_out, file=file.name, splits=", ".join(names)))
    return examples.assign(split=examples["group_id"].map(splits["split"].map(names).set_axis(splits["subject_id"])))
