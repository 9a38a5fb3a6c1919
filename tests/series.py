"""Small records of events, whose label is decided by one value."""

from tempfile import mkdtemp

import numpy as np
import pandas as pd

from raysweep.data.sources.reader import Sources
from raysweep.space.load import Paths, validated
from raysweep.space.tasks import AnyTask

HOURS, START = 8, pd.Timestamp("2020-03-01 06:30")
TASK = {"source": "events", "group": "patient", "time": "hour", "labels": ["died"], "max_hours": HOURS}
TASK["descriptors"] = ["age"]


def events(patients=40, seed=0):
    """Those who die have one lactate of 9. `marker` peaks at another hour, in everyone."""
    rng, rows = np.random.default_rng(seed), []
    for patient in range(patients):
        spike, peak = rng.choice(HOURS, 2, replace=False)
        rows.append((patient, np.nan, "age", 40 + patient % 37))
        for hour in range(HOURS + 2):
            rows += [
                (patient, hour + 0.25, "lactate", 9 if patient % 2 and hour == spike else round(rng.uniform(1, 2), 2))
            ]
            rows += [(patient, hour + 0.5, "marker", float(hour == peak))]
            rows += [
                (patient, hour + 0.75, name, rng.integers(60, 99)) for name in ("pulse", "sodium") if rng.random() < 0.5
            ]
    frame = pd.DataFrame(rows, columns=["patient", "hour", "variable", "value"])
    return frame.assign(died=frame["patient"] % 2, patient=frame["patient"] + 100)


def with_variable(frame, variable, value, hour=0.1, unit=""):
    """One more event for each patient. Each argument may be a function of the patient's number."""
    first = frame.drop_duplicates("patient")
    columns = {"variable": variable, "value": value, "hour": hour, "unit": unit}
    added = first.assign(**{name: first["patient"].map(own) if callable(own) else own for name, own in columns.items()})
    return pd.concat([frame.astype({"value": object}), added], ignore_index=True)


def as_meds(folder, frame, zone=None):
    """The folder `meds`, and `labels.parquet` beside it."""
    (folder / "meds/data").mkdir(parents=True, exist_ok=True)
    start, numbers = START.tz_localize(zone), pd.to_numeric(frame["value"], errors="coerce")
    times = (start + pd.to_timedelta(frame["hour"], unit="h")).dt.as_unit("us")
    columns = {"subject_id": frame["patient"], "time": times, "code": frame["variable"]}
    columns["numeric_value"] = numbers.astype("f4")
    columns["text_value"] = frame["value"].where(numbers.isna() & frame["value"].ne("")).astype("str")
    pd.DataFrame(columns | dict(frame.filter(["unit"]))).to_parquet(folder / "meds/data/0.parquet", index=False)
    died = frame.groupby("patient")["died"].first()
    labels = {"subject_id": died.index, "prediction_time": start + pd.Timedelta(hours=HOURS)}
    pd.DataFrame(labels | {"boolean_value": died.to_numpy(bool)}).to_parquet(folder / "labels.parquet")


def read(folder, frame=None, base=TASK, **keys):
    task = validated(AnyTask, {"path": "<data frame>"} | base | keys, "the space").root
    return Sources(Paths(folder / "space.yaml", None, frame), type(folder)(mkdtemp(dir=folder))).read("ward", task)


def removed(cohort):
    return {step.rule: step.removed for step in cohort.flow if step.removed}
