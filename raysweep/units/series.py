"""Series, by hours, by variables and by cells."""

from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep.arrays.corpus import SPLITS, Corpus
from raysweep.arrays.grid import By, Grid
from raysweep.data.examples import store_annotations, store_examples
from raysweep.data.series import SeriesCohort, telling_ends
from raysweep.errors import counted
from raysweep.findings import Finding
from raysweep.store.entries import ImportedEntry, TaskEntry
from raysweep.store.parts import Store
from raysweep.units.base import Divided, Form, Imported, Request, Spread, Statements, Units


class SeriesForm(Form):
    case, section, own_units = "patient", "series", "hours"
    removal = "To remove an hour, a variable or a cell was to make it unmeasured."

    def checked(self, cohort: SeriesCohort, request: Request) -> list[Finding]:
        return telling_ends(cohort)

    def entry_fields(self, cohort: SeriesCohort, request: Request, models: Mapping[str, Imported]) -> dict[str, Any]:
        return {
            "inputs_id": cohort.id,
            "annotations_id": cohort.id,
            "hours": request.keys.max_hours,
            "variables": cohort.variables,
            "descriptors": cohort.descriptors,
            "codebook": cohort.codebook,
        }

    def lengths(self, cohort: SeriesCohort, request: Request) -> np.ndarray:
        return np.full(len(cohort.values), cohort.values.shape[1])

    def store(self, store: Store, task: TaskEntry, cohort: SeriesCohort) -> None:
        grid, test = cohort.grid, cohort.rows("test")
        if not store.has("cohort", task.cohort_id):
            store_examples(store, task.cohort_id, cohort)
        store_annotations(store, task, cohort)
        if not store.has("grid", task.inputs_id):
            arrays = {name: getattr(grid, name) for name in ("values", "descriptors", "labels", "splits")}
            store.put("grid", task.inputs_id, {}, grid=arrays, test={"values": cohort.values[test]})
        for units in OF_SERIES.values():
            if not store.has(units.by, task.inputs_id):
                lengths = cohort.taken(test).grid.divided(units.by).lengths
                store.put(units.by, task.inputs_id, {}, lengths=pa.table({"tokens": lengths}))

    def reader(self, store: Store, task: TaskEntry, tokens: str) -> Callable[[SeriesCohort], Divided]:
        return lambda cohort: Divided(cohort.grid, pa.table({}))

    def test_set(self, store: Store, task: TaskEntry) -> SeriesCohort:
        test, grid = store.table("cohort", task.cohort_id, "test"), store.arrays("grid", task.inputs_id, "grid")
        is_test = grid["splits"] == SPLITS.index("test")
        assert task.codebook
        return SeriesCohort(
            task=task.name,
            origin="the stored test patients",
            synthetic=task.synthetic,
            examples=test.select(["doc_id", "group_id"]).to_pandas().assign(split="test"),
            labels=pd.DataFrame(grid["labels"][is_test], columns=task.labels),
            flow=[],
            variables=task.variables,
            descriptors=task.descriptors,
            codebook=task.codebook,
            values=grid["values"][is_test],
            static=grid["descriptors"][is_test],
        )

    def inputs_in_words(self, task: TaskEntry) -> str:
        return f"{len(task.variables)} variables by hour. Descriptors: {', '.join(task.descriptors) or 'none'}."

    def unknown_share(self, store: Store, task: TaskEntry) -> float:
        return float(np.isnan(self.grids(store, task)).all(axis=(0, 1)).mean())

    def values(self, cohort: SeriesCohort) -> np.ndarray:
        return cohort.values

    def grids(self, store: Store, task: TaskEntry) -> np.ndarray:
        return store.arrays("grid", task.inputs_id, "test")["values"]

    def statements(self, store: Store, task: TaskEntry) -> Statements:
        inputs = f"{len(task.variables)} variables and {counted(len(task.descriptors), 'descriptor')}"
        span = f"the {task.hours} hours up to the time of prediction"
        yield "inputs", f"The inputs of {task.name} were {span}, for {inputs}, with whether each was measured."
        if task.trains:
            yield "missing", "Values were carried forward, and scaled on training patients."


SERIES = SeriesForm()


class GridUnits(Units):
    def __init__(self, by: By) -> None:
        self.by, self.noun = by, by.removesuffix("s")
        self.view = "" if by == SERIES.own_units else f"by {self.noun}"
        self.evidence_by = "variables" if by == "hours" else None

    def part(self, task: TaskEntry, model: ImportedEntry | None) -> tuple[str, str]:
        return self.by, task.inputs_id

    def load(self, store: Store, part_id: str) -> Grid:
        return Grid.of(**store.arrays("grid", part_id, "grid"))

    def divided(self, loaded: Corpus) -> Grid:
        return cast(Grid, loaded).divided(self.by)

    def of_new(self, own: Divided, inputs: SeriesCohort, divide: None) -> Divided:
        """A unit starts at its hour or, if it has none, at its place among the variables."""
        grid, index = self.divided(own.corpus), self._index(inputs.values.shape[1], inputs.variables)
        places, bounds = grid.place_of(grid.ids), grid.bounds.astype(np.int32)
        starts = index.get_level_values("hour").to_numpy()[places] if "hour" in index.names else places
        columns = {"starts": starts, "ends": starts + 1}
        if "variable" in index.names:
            columns["variables"] = index.get_level_values("variable").to_numpy()[places]
        return Divided(grid, pa.table({name: pa.ListArray.from_arrays(bounds, flat) for name, flat in columns.items()}))

    def spread(self, store: Store, task: TaskEntry, model: ImportedEntry | None) -> Spread:
        if self.by != "cells":
            return super().spread(store, task, model)
        grids = SERIES.grids(store, task)

        def on_all_cells(position: int, values: np.ndarray) -> np.ndarray:
            measured = np.flatnonzero(~np.isnan(grids[position]))
            return np.bincount(measured, values[: len(measured)], grids[position].size)

        return on_all_cells

    def index(self, task: TaskEntry) -> pd.Index:
        return self._index(task.hours, task.variables)

    def _index(self, hours: int, variables: list[str]) -> pd.Index:
        axes = {"hours": pd.RangeIndex(hours, name="hour"), "variables": pd.Index(variables, name="variable")}
        return axes[self.by] if self.by in axes else pd.MultiIndex.from_product(list(axes.values()))


OF_SERIES = {"hours": GridUnits("hours"), "variables": GridUnits("variables"), "cells": GridUnits("cells")}
