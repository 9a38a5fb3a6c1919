"""A time-series task's hourly grid, whatever its source, and its prior: named groups of variables."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field, RootModel

from raysweep._util.ids import chained_id, digest
from raysweep._util.wording import plain_name, suggestion
from raysweep.arrays.stays import Stays
from raysweep.data.splits import shuffled_patients
from raysweep.data.tables.reader import read_table
from raysweep.errors import InputError
from raysweep.findings import Finding
from raysweep.space.base import Some
from raysweep.space.load import read_yaml, validated
from raysweep.store.entries import Codebook, FlowStep
from raysweep.store.parts import Store
from raysweep.store.schemas import EMBEDDING_KEYS

_REVISION = 1


@dataclass(frozen=True, kw_only=True)
class Series:
    task: str
    origin: str
    synthetic: bool
    patients: list[str]
    starts: pd.DataFrame
    """For each of `patients`, where the grid begins in the source's terms: its `first_hour` and its `first_time`."""
    variables: list[str]
    codebook: Codebook
    stays: Stays
    outcome: str | None
    """What `stays.outcome` is, in words."""
    flow: list[FlowStep]
    warnings: list[Finding]
    conventions: dict[str, str] = field(default_factory=dict)

    def patient_table(self) -> pa.Table:
        hours, times = self.starts["first_hour"].to_numpy(np.int64), self.starts["first_time"].to_numpy("M8[us]")
        return pa.table({"patient_id": self.patients, "first_hour": hours, "first_time": times})

    @cached_property
    def id(self) -> str:
        # NaN has many bit patterns and zero has two, so each is made one before hashing.
        numbers = np.nan_to_num(np.column_stack([self.stays.values, self.stays.outcome]), nan=np.inf) + 0.0
        content = (
            digest(*self.patient_table().columns, self.stays.bounds),
            hashlib.sha256(numbers.astype("<f8").tobytes()).hexdigest(),
        )
        settings = {"task": self.task, "variables": self.variables, "synthetic": self.synthetic, "content": content}
        return chained_id("series", _REVISION, None, settings)


def hourly_grid(values: pd.DataFrame, outcome: pd.Series, lengths: pd.Series, seed: int) -> tuple[list[str], Stays]:
    """Lay out rows indexed by (patient, hour) as hours 0 to `lengths[patient]` − 1, with NaN for the gaps."""
    patients = shuffled_patients(lengths.index, seed)
    counts = lengths.loc[patients].to_numpy(np.int64)
    bounds = np.cumsum([0, *counts])
    grid = pd.MultiIndex.from_arrays(
        [np.repeat(patients, counts), np.arange(bounds[-1]) - np.repeat(bounds[:-1], counts)]
    )
    return patients, Stays(values.reindex(grid).to_numpy(float), bounds, outcome.reindex(grid).to_numpy(float))


def idle_variables(series: Series) -> list[Finding]:
    """Warnings that name the variables which hold nothing to learn."""
    frame = pd.DataFrame(series.stays.values, columns=series.variables)
    kinds = {"Empty": frame.columns[frame.isna().all()], "Constant": frame.columns[frame.min() == frame.max()]}
    return [
        Finding(
            "idle_variables", "{kind}, and left out of the model and of R²: {names}.", kind=kind, names=", ".join(names)
        )
        for kind, names in kinds.items()
        if len(names)
    ]


def store_series(store: Store, series: Series) -> None:
    store.put(
        "series",
        series.id,
        {"variables": series.variables, "patients": len(series.patients), "hours": len(series.stays.values)},
        stays={field.name: getattr(series.stays, field.name) for field in fields(Stays)},
        patients=series.patient_table(),
    )


def load_stays(store: Store, series_id: str) -> Stays:
    return Stays(**store.arrays("series", series_id, "stays"))


class _PriorFile(RootModel):
    root: Annotated[dict[str, Some[str]], Field(min_length=1)]


def read_prior(path: Path, variables: Sequence[str], encoding: str = "utf-8") -> dict[str, list[str]]:
    """Each group's variables, spelt as the data spells them."""
    known = {plain_name(name): name for name in variables}
    given = read_yaml(path) if path.suffix.lower() in (".yaml", ".yml", ".json", "") else _from_table(path, encoding)
    groups = {
        group: [part for name in names for part in ([name] if plain_name(name) in known else re.split(r"[,;] *", name))]
        for group, names in validated(_PriorFile, given, str(path)).root.items()
    }
    for group, members in groups.items():
        if group in EMBEDDING_KEYS:
            raise InputError(
                f"{path}, at {group}: the embeddings have a column of this name already. Rename the group."
            )
        for name in members:
            if plain_name(name) not in known:
                hint = suggestion(name, variables) or f" The variables are {', '.join(variables)}."
                raise InputError(f"{path}, at {group}: the data has no variable '{name}'.{hint}")
    return {group: [known[plain_name(name)] for name in members] for group, members in groups.items()}


def _from_table(path: Path, encoding: str) -> dict[str, list[str]]:
    """A group's name need stand only on its first row, as when cells are merged."""
    table = read_table(path, ["group", "variable"], encoding=encoding)
    groups, variables = (table.text(name).str.strip() for name in ("group", "variable"))
    groups = groups.mask(groups == "").ffill()
    table.refuse(groups.isna(), "group", "this cell is empty")
    table.refuse(variables == "", "variable", "this cell is empty")
    return variables.groupby(groups, sort=False).agg(list).to_dict()
