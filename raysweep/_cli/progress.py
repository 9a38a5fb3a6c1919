"""Bars on a terminal."""

from typing import Any

import rich.progress as bars

from raysweep._cli.terminal import console
from raysweep.sweep.events import Progress


class DrawnProgress(Progress):
    def __init__(self) -> None:
        super().__init__()
        self.is_drawn = console.is_terminal
        title, note = (bars.TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[note]}"))
        columns = title, bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn(), note
        self.bars = bars.Progress(
            *columns, console=console, transient=True, refresh_per_second=2, disable=not self.is_drawn
        )
        self._rows = [self.bars.add_task(name, total=0, note="") for name in ("Trials", "Audit shards")]

    def changed(self, note: str | None = None) -> None:
        noted: dict[str, Any] = {} if note is None else {"note": note}
        self.bars.update(self._rows[0], total=self.trials, completed=self.ended, **noted)
        self.bars.update(self._rows[1], total=self.shards, completed=self.shards_ended, note=self.time_left)
