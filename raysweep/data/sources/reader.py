"""The sources of tasks, by the settings that a space gives them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from raysweep._util.log import log
from raysweep._util.wording import first_few
from raysweep.data.examples import Examples
from raysweep.data.hospital.tables import write_hospital
from raysweep.data.series import Series, SeriesCohort
from raysweep.data.sources.events.long_table import events_series
from raysweep.data.sources.events.meds_folder import meds_series
from raysweep.data.sources.features_table import features_cohort
from raysweep.data.sources.hourly_table import table_series
from raysweep.data.sources.mimic.database import Mimic
from raysweep.data.sources.mimic.sepsis import sepsis_series
from raysweep.data.sources.mimic.text_tasks import mimic_cohort
from raysweep.data.sources.notes_table import table_cohort
from raysweep.data.sources.physionet import physionet2012_series, physionet_series
from raysweep.data.sources.visits_table import visits_in
from raysweep.data.tables.table import conventions
from raysweep.data.text.cohort import Cohort
from raysweep.errors import InputError
from raysweep.findings import Finding
from raysweep.limits import LEAST_COUNT
from raysweep.space.load import Paths
from raysweep.space.schema import Hospital
from raysweep.space.tasks import (
    ColumnsTable,
    EventKeys,
    EventsTable,
    HourlyKeys,
    HourlyTable,
    Meds,
    MimicNotes,
    MimicSepsis,
    NotesTable,
    PhysioNet,
    PhysioNet2012,
    Task,
    VisitsTable,
)
from raysweep.store.entries import SeriesEntry, names_of

_MOST_NAMED = 10


class Sources:
    """Reads tasks. Those that share a MIMIC folder share one reading of its tables."""

    def __init__(self, paths: Paths, scratch: Path, hospital: Hospital | None = None) -> None:
        self.paths, self._scratch, self._hospital = paths, scratch, hospital
        self._databases: dict[str | None, Mimic] = {}

    def read(self, name: str, task: Task, of_training: Mapping[str, str] = {}) -> Examples | Series:
        with conventions(of_training) as shown:
            return replace(_READERS[type(task)](self, name, task), conventions=shown)

    def read_like(self, name: str, task: Any, like: Any, least: int = LEAST_COUNT) -> Any:
        """With all that was learnt from a model's own table. `like` is that table's cohort, or its entry.

        Of fewer patients than `least`, no warning says what they lack, since it would reach a report.
        """
        if isinstance(task, HourlyKeys):
            return self._series_like(name, task, like, least)
        if like.exclusive and not task.class_names:
            task = task.model_copy(update={"class_names": list(like.labels)})
        if isinstance(task, NotesTable):
            task = task.knowing(whole_times=like.whole_times)
        elif isinstance(task, ColumnsTable):
            task = task.knowing(like.codebook)
        return self.read(name, task, like.conventions)

    def _series_like(self, name: str, task: Any, like: Any, least: int) -> Series | SeriesCohort:
        learnt: dict[str, Any] = {"descriptors": names_of(like.codebook.descriptors)}
        if isinstance(task, EventKeys):
            learnt["letter_case"] = task.letter_case or like.codebook.letter_case
        scored = not isinstance(like, SeriesEntry)
        series: Any = self.read(
            name, task.model_copy(update=learnt).knowing(like.codebook, scored=scored), like.conventions
        )
        if series.variables != like.variables:
            raise InputError(f"{series.origin}: the model needs exactly the variables {', '.join(like.variables)}.")
        values = series.values.reshape(-1, len(like.variables)) if scored else series.stays.values
        absent = list(compress(like.variables, np.isnan(values).all(axis=0)))
        if absent and len(series.values if scored else series.patients) >= least:
            lacking = "No patient has {names}. Check the names."
            series.warnings.append(Finding("absent_variable", lacking, names=first_few(absent, _MOST_NAMED)))
        return series

    def _mimic_cohort(self, name: str, task: MimicNotes) -> Cohort:
        return mimic_cohort(name, task, self._mimic(task.path), self._config(task.codes))

    def _mimic_series(self, name: str, task: MimicSepsis) -> Series | SeriesCohort:
        files = {key: self._config(getattr(task, key)) for key in ("codes", "stays", "variables")}
        return sepsis_series(name, task, self._mimic(task.path), **files)

    def _events(self, read: Callable[..., Series | SeriesCohort], name: str, task: EventKeys) -> Series | SeriesCohort:
        """The outcomes may lie beside the space, since the data's folder is often read-only."""
        beside = (place for place in self.paths.config_places(task.outcomes or "") if place.exists())
        outcomes = (next(beside, None) or self.paths.locate(task.outcomes)) if task.outcomes else None
        return read(name, task, self.paths.table(task.path), outcomes, self._scratch)

    def _config(self, path: str | None) -> Path | None:
        return self.paths.locate_config(path) if path else None

    def _mimic(self, path: str | None) -> Mimic:
        if path not in self._databases:
            scratch = self._scratch / f"mimic{len(self._databases)}"
            scratch.mkdir()
            folder = self.paths.locate(path or "") if path or self.paths.data else self._synthetic_hospital()
            self._databases[path] = Mimic(folder, scratch)
            if (layout := self._databases[path].layout).version == 4 and layout.home == folder.absolute():
                self.paths.read[str(layout.home.parent)] = None  # its other modules lie beside it
        return self._databases[path]

    def _synthetic_hospital(self) -> Path:
        if self._hospital is None:
            raise InputError(f"{self.paths.space}: a `mimic` task needs --data DIR, RAYSWEEP_DATA or its own `path`.")
        log.warning(
            "No data was given, so this runs on a SYNTHETIC hospital, whose results say nothing about real patients. "
            "For real data, add --data DIR or set RAYSWEEP_DATA to a MIMIC-III or MIMIC-IV folder."
        )
        folder = self._scratch / "synthetic-hospital"
        write_hospital(folder, self._hospital)
        return folder


_READERS: dict[type, Callable[[Sources, str, Any], Examples | Series]] = {
    ColumnsTable: lambda sources, name, task: features_cohort(name, task, sources.paths.table(task.path)),
    NotesTable: lambda sources, name, task: table_cohort(name, task, sources.paths.table(task.path)),
    VisitsTable: lambda sources, name, task: visits_in(name, task, sources.paths.table(task.path)),
    HourlyTable: lambda sources, name, task: table_series(name, task, sources.paths.table(task.path)),
    PhysioNet: lambda sources, name, task: physionet_series(name, task, sources.paths.locate(task.path)),
    EventsTable: lambda sources, name, task: sources._events(events_series, name, task),
    PhysioNet2012: lambda sources, name, task: sources._events(physionet2012_series, name, task),
    Meds: lambda sources, name, task: sources._events(meds_series, name, task),
    MimicNotes: Sources._mimic_cohort,
    MimicSepsis: Sources._mimic_series,
}
