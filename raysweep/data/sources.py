"""The sources of tasks, by the name that a space gives under `source`."""

from collections.abc import Callable
from typing import Any

from raysweep.data.cohort import Cohort
from raysweep.data.notes_table import table_cohort
from raysweep.space.load import Paths
from raysweep.space.tasks import NotesTable

SOURCES: dict[type, Callable[[str, Any, Paths], Cohort]] = {
    NotesTable: lambda name, task, paths: table_cohort(name, task, paths.locate(task.path)),
}
