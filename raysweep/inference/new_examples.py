"""New patients' notes or series, read as a stored classifier's own were, a part at a time and with no labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from raysweep._util.scratch import scratch_folder
from raysweep.data.examples import Examples
from raysweep.data.sources.notes_table import table_cohort
from raysweep.data.sources.reader import Sources
from raysweep.data.tables import cells
from raysweep.data.tables.reader import read_in_parts
from raysweep.data.tables.table import conventions
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.markup import without_markup
from raysweep.errors import InputError, counted
from raysweep.inference.stored import StoredClassifier
from raysweep.space.load import FRAME, Paths, elsewhere, overridden
from raysweep.space.tasks import NONE, ColumnsTable, MimicNotes, NotesTable
from raysweep.store.entries import TaskEntry, dropped

_AT_ONCE = 512
_ORIGIN = "--set"
_OF_OUTCOMES: dict[str, Any] = {"labels": [], "classes": None, "class_names": [], "outcome": None, "outcome_time": None}


@dataclass
class NewExamples:
    entry: TaskEntry
    task: Any
    paths: Paths
    warnings: list[str] = field(default_factory=list)
    """Complete once all are read."""
    _stripped: set[str] = field(default_factory=set)
    """The latest part's texts that had markup."""

    @classmethod
    def like(
        cls, stored: StoredClassifier, data: Path | pd.DataFrame, overrides: Sequence[str], subgroups: list[str]
    ) -> "NewExamples":
        """`subgroups` are columns that must be read too, unless the `overrides` say otherwise."""
        task = stored.keys
        if isinstance(task, MimicNotes):  # as `raysweep cohort` exports it
            task = NotesTable(path=FRAME, text="text", labels=stored.task.labels, strip_markup=False)
        frame = data if isinstance(data, pd.DataFrame) else None
        if isinstance(data, Path) and not data.exists():
            raise InputError(f"{data}: there is no such file.")
        if frame is not None and task.source not in ("table", "hourly", "events"):
            raise InputError(f"A task whose source is {task.source} reads files, and no data frame.")
        changes = overridden({"path": str(data) if frame is None else FRAME}, overrides)
        subgroups = changes.pop("subgroups", subgroups) or []
        listed = changes.get("outcomes")
        if getattr(task, "outcomes", None) and not listed:
            if task.source == "meds" or getattr(task, "cutoff", None):
                raise InputError("The times of prediction are in a file of their own: add --set outcomes=FILE.")
            changes["outcomes"] = "none"
        task = elsewhere(task, changes, _ORIGIN)
        # MIMIC's labels define its cohort.
        unlabelled = {} if task.source == "mimic" else _OF_OUTCOMES | {"outcomes": listed}
        unlabelled |= {"group": NONE} if isinstance(task, ColumnsTable) else {}
        unlabelled |= {"subgroups": subgroups}
        task = task.model_copy(update={key: unlabelled[key] for key in unlabelled.keys() & type(task).model_fields})
        return cls(stored.task, task, Paths(Path("the command"), None, frame))

    def counted_in(self, notes: Cohort) -> list[str | None] | None:
        """The texts that offsets count in, if they may differ from the table's cells. None for one that does not."""
        texts = notes.texts(notes.rows("test"))
        if self.task.example or self.task.strip_markup or (self.task.time and self.task.strips_markup):
            return [*texts]
        return [text if text in self._stripped else None for text in texts] if self.task.strips_markup else None

    def __iter__(self) -> Iterator[Examples]:
        if isinstance(self.task, NotesTable) and not (self.task.example or self.task.time):
            yield from self._rows_as_notes()
            return
        if isinstance(self.task, NotesTable):  # an example's notes may lie anywhere in the table
            task = self.task.model_copy(update={"group": self.task.example or self.task.id})
            task = task.knowing(whole_times=self.entry.whole_times)
            with conventions(self.entry.conventions):
                whole: Any = table_cohort(self.entry.name, task, self.paths.table(task.path))
        else:
            with scratch_folder() as scratch:
                whole = Sources(self.paths, scratch).read_like(self.entry.name, self.task, self.entry, least=1)
        self.warnings += [*whole.warnings, *filter(None, [dropped(whole.flow).strip()])]
        labels = pd.DataFrame(0, whole.examples.index, self.entry.labels, np.int8)
        whole = replace(whole.with_splits("test"), labels=labels, exclusive=self.entry.exclusive)
        for first in range(0, len(labels), _AT_ONCE):
            yield whole.taken(np.arange(first, min(first + _AT_ONCE, len(labels))))

    def _rows_as_notes(self) -> Iterator[Cohort]:
        task, rows, empty, origin = self.task, 0, 0, self.task.path
        hashes = []  # of the ids, which take far more room
        optional = [cells.SYNTHETIC_COLUMN, *filter(None, [task.id])]
        for table in read_in_parts(
            self.paths.table(task.path), [task.text, *task.subgroups], optional, rows=_AT_ONCE, **task.reading
        ):
            if task.strips_markup:
                plain = without_markup(table, task.text)
                self._stripped = set(plain[plain != table.text(task.text)])
                table = replace(table, cells=table.cells.assign(**{task.text: plain}))
            if task.id and task.id not in table.cells and not rows:
                self.warnings.append(f"There is no column '{task.id}', so doc_id counts the rows from 1.")
            numbers, kept = np.arange(rows + 1, rows + 1 + len(table.cells)), ~cells.has_no_text(table, task.text)
            rows, empty, origin, table = rows + len(kept), empty + (~kept).sum(), table.origin, table.only(kept)
            if kept.any():
                ids = cells.identifiers(table, task.id) if task.id in table.cells else numbers[kept].astype(str)
                hashes.append(pd.util.hash_array(np.asarray(ids, object)))
                notes = Cohort.of_texts(self.entry, list(ids), table.text(task.text).tolist())
                groups = pd.DataFrame({name: table.text(name).str.strip().tolist() for name in task.subgroups})
                yield replace(notes, subgroups=groups, origin=origin, synthetic=cells.SYNTHETIC_COLUMN in table.cells)
        if rows == empty:
            raise InputError(f"{origin}: no row has any text in '{task.text}'.")
        if repeated := rows - empty - len(np.unique(np.concatenate(hashes))):
            self.warnings.append(
                f"Some rows share an id: {repeated:,} repeat an earlier one. Each was scored on its own, in the "
                "order of the file."
            )
        if empty:
            self.warnings.append(f"Left out {counted(empty, 'row')} with no text.")
