"""The `meds` source: a folder in the Medical Event Data Standard, with a file of labels."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from raysweep.data.hourly.labelled import SeriesCohort
from raysweep.data.hourly.series import Series
from raysweep.data.sources.events.log import EventLog, as_unit, as_word
from raysweep.data.sources.events.windows import through_windows
from raysweep.data.tables.cells import SYNTHETIC_COLUMN
from raysweep.data.tables.opening import reading
from raysweep.errors import InputError
from raysweep.space.tasks import Meds

_ROWS_AT_ONCE, _YEAR = 200_000, 365.25 * 86_400
_AGE = "Age at prediction"


def meds_series(name: str, task: Meds, folder: Path, outcomes: Path | None, scratch: Path) -> Series | SeriesCohort:
    import meds

    warnings: list[str] = []
    examples = _examples(outcomes, folder / meds.subject_splits_filepath, task, warnings) if outcomes else None
    lives: dict[str, dict[str, float]] = {meds.birth_code: {}, meds.death_code: {}}
    with closing(EventLog(scratch, str(folder))) as log:
        synthetic = False
        for part in _parts(folder / meds.data_subdirectory, meds.DataSchema):
            synthetic |= SYNTHETIC_COLUMN in part.column_names
            events = pd.DataFrame(
                {
                    "patient": _text(part["subject_id"]),
                    "seconds": _seconds(part["time"]),
                    "variable": part["code"].to_pandas(),
                }
            )
            if "numeric_value" in part.column_names:
                events["value"] = part["numeric_value"].to_pandas()
            if "text_value" in part.column_names:
                events["word"] = as_word(part["text_value"].to_pandas()).mask(
                    events.get("value", pd.Series(index=events.index)).notna()
                )
            if "unit" in part.column_names:
                events["unit"] = as_unit(_text(part["unit"]))
            events["at_midnight"] = (
                (events["seconds"] % 86_400 == 0).astype(object).where(events["seconds"].notna(), None)
            )
            for code, times in lives.items():
                for patient, seconds in (
                    events.loc[events["variable"] == code, ["patient", "seconds"]].dropna().to_numpy()
                ):
                    times[patient] = min(seconds, times.get(patient, seconds))
            events = events[~events["variable"].isin(list(lives))]
            log.add(len(events), **dict(events.items()))
        if examples is not None:
            examples["outcome_time"] = examples["group_id"].map(lives[meds.death_code]).astype(float)
            # Each is dated to its own example's prediction, and an example takes the latest that it can see.
            ages = (
                (examples["stop"] - examples["group_id"].map(lives[meds.birth_code]).astype(float)) / _YEAR
            ).dropna()
            born = examples.loc[ages.index]
            log.add(len(born), patient=born["group_id"], seconds=born["stop"], variable=[_AGE] * len(born), value=ages)
            log.timeless = [_AGE]
        return through_windows(name, task, log, examples, warnings, clock=True, synthetic=synthetic)


def _parts(path: Path, schema: Any) -> Iterator[pa.Table]:
    if not (
        files := sorted(path.rglob("*.parquet")) if path.is_dir() else [path] * (path.suffix.lower() == ".parquet")
    ):
        raise InputError(
            f"{path}: there is no parquet file here. MEDS keeps its events, under data/, and its labels so."
        )
    for file in files:
        with reading(file):
            for batch in pq.ParquetFile(file).iter_batches(_ROWS_AT_ONCE):
                try:
                    aligned = schema.align(pa.table(batch))
                except Exception as error:
                    # A failed cast would quote a value, so only the package's own finding is given.
                    cause = " ".join(
                        str(error.__cause__ if "flexible_schema" in type(error.__cause__).__module__ else error).split()
                    )
                    raise InputError(
                        f"{file}: it does not follow MEDS's {schema.__name__}: {cause[:300].rstrip('.')}."
                    ) from None
                yield aligned


def _text(ids: Any) -> pd.Series:
    return ids.cast(pa.string()).to_pandas()


def _seconds(times: Any) -> pd.Series:
    return pc.divide(times.cast(pa.int64()).cast(pa.float64(), safe=False), 1e6).to_pandas()


def _examples(path: Path, splits_file: Path, task: Meds, warnings: list[str]) -> pd.DataFrame:
    import meds

    labels = pa.concat_tables(
        [meds.LabelSchema.schema().empty_table().select([0, 1]), *_parts(path, meds.LabelSchema)],
        promote_options="default",
    )
    found = pd.DataFrame({"group_id": _text(labels["subject_id"]), "stop": _seconds(labels["prediction_time"])})
    if not len(found):
        raise InputError(f"{path}: there are no rows.")
    for name in task.labels:
        if "boolean_value" not in labels.column_names:
            raise InputError(f"{path}: there is no column 'boolean_value', and only such labels can be used.")
        found[name] = labels["boolean_value"].to_pandas().astype(float)
    if (repeated := (found := found.drop_duplicates()).duplicated(["group_id", "stop"])).any():
        raise InputError(
            f"{path}, row {repeated.idxmax() + 1}: an earlier row has this subject and time, and another label."
        )
    if task.labels and splits_file.is_file():
        splits = pa.concat_tables(_parts(splits_file, meds.SubjectSplitSchema)).to_pandas().drop_duplicates()
        if (repeated := splits["subject_id"].duplicated()).any():
            raise InputError(f"{splits_file}, row {repeated.idxmax() + 1}: the same subject is in another split.")
        names = {meds.train_split: "train", meds.tuning_split: "validation", meds.held_out_split: "test"}
        if not splits["split"].isin(names).all():
            warnings.append(
                f"{splits_file.name} has splits other than {', '.join(names)}, whose subjects are left out."
            )
        found["split"] = found["group_id"].map(splits["split"].map(names).set_axis(splits["subject_id"].astype("str")))
    return found
