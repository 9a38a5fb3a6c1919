"""The sources of tasks, by the settings that a space gives them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from raysweep.data.cohort import Cohort
from raysweep.data.hospital.tables import write_hospital
from raysweep.data.mimic.database import Mimic
from raysweep.data.mimic.text_tasks import mimic_cohort
from raysweep.data.notes_table import table_cohort
from raysweep.errors import InputError
from raysweep.space.load import Paths
from raysweep.space.schema import Hospital
from raysweep.space.tasks import MimicNotes, NotesTable
from raysweep.terminal import warn


class Sources:
    """Reads tasks. Those that share a MIMIC folder share one reading of its tables."""

    def __init__(self, paths: Paths, scratch: Path, hospital: Hospital | None = None) -> None:
        self.paths, self._scratch, self._hospital = paths, scratch, hospital
        self._databases: dict[str | None, Mimic] = {}

    def read(self, name: str, task: Any) -> Cohort:
        return _READERS[type(task)](name, task, self)

    def mimic(self, path: str | None) -> Mimic:
        if path not in self._databases:
            scratch = self._scratch / f"mimic{len(self._databases)}"
            scratch.mkdir()
            folder = self.paths.locate(path) if path else self.paths.data or self._synthetic_hospital()
            self._databases[path] = Mimic(folder, scratch)
        return self._databases[path]

    def _synthetic_hospital(self) -> Path:
        if self._hospital is None:
            raise InputError(f"{self.paths.space}: a `mimic` task needs --data DIR, RAYSWEEP_DATA or its own `path`.")
        warn(
            "No data was given, so this runs on a SYNTHETIC hospital, whose results say nothing about real patients. "
            "For real data, add --data DIR or set RAYSWEEP_DATA to a MIMIC-III or MIMIC-IV folder."
        )
        folder = self._scratch / "synthetic-hospital"
        write_hospital(folder, self._hospital)
        return folder


_READERS: dict[type, Callable[[str, Any, Sources], Cohort]] = {
    NotesTable: lambda name, task, sources: table_cohort(name, task, sources.paths.locate(task.path)),
    MimicNotes: lambda name, task, sources: mimic_cohort(
        name, task, sources.mimic(task.path), task.codes and sources.paths.locate_config(task.codes)
    ),
}
