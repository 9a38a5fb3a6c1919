"""Live progress: bars on a terminal, and a line for each finished trial there and in a log."""

import time
from collections.abc import Mapping
from typing import Any

import rich.progress

from raysweep._cli.terminal import console, say, warn
from raysweep.errors import counted
from raysweep.store.entries import CUSTOM_ATTENTION, CandidateEntry, Entry
from raysweep.store.searches import Candidate

_QUIET_SECONDS = 60


class Progress:
    def __init__(self) -> None:
        self._bars = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeElapsedColumn(),
            rich.progress.TextColumn("{task.fields[note]}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=2,
            disable=not console.is_terminal,
        )
        self._trial_bar = self._bars.add_task("Trials", total=0, note="")
        self._shard_bar = self._bars.add_task("Audit shards", total=0, note="")
        self._trials, self._ended, self.trained = 0, 0, 0
        self._shards, self.audited = 0, 0
        self._last_line = self._last_work = time.monotonic()

    def __enter__(self) -> "Progress":
        self._bars.start()
        self._last_work = time.monotonic()
        return self

    def __exit__(self, *_: object) -> None:
        self._bars.stop()

    def expect(self, trials: int) -> None:
        self._trials += trials
        self._bars.update(self._trial_bar, total=self._trials)

    def epoch_ended(self, trial: Entry | CandidateEntry, epoch: int) -> None:
        note = f"{trial.title}, epoch {epoch}"
        self._bars.update(self._trial_bar, note=note)
        self._keep_log_alive(f"Training {note}.")

    def trial_ended(self, trial: Entry, outcome: Mapping[str, Any]) -> None:
        self.trained += outcome["status"] == "done" and outcome.get("attention") != CUSTOM_ATTENTION
        seconds = outcome.get("seconds", 0)
        self._end(trial.title, f"failed ({outcome['error']})" if outcome["error"] else f"done in {seconds:.0f} s")

    def candidate_ended(self, entry: CandidateEntry, candidate: Candidate, error: str | None) -> None:
        self.trained += error is None
        epochs = counted(len(candidate.history), "epoch")
        self._end(entry.title, f"failed ({error})" if error else f"{candidate.status} after {epochs}")

    def tick(self, working: bool) -> None:
        """Say so when work has found no node for a while, as when spot machines are sold out."""
        if working:
            self._last_work = time.monotonic()
        elif time.monotonic() - self._last_work > _QUIET_SECONDS:
            say("Waiting for a node with room. `ray status` shows what is asked for, and what is starting.")
            self._last_work = time.monotonic()

    def _end(self, title: str, result: str) -> None:
        self._ended += 1
        self._bars.update(self._trial_bar, completed=self._ended, note="")
        say(f"[{self._ended}/{self._trials}] {title}: {result}")
        self._last_line = time.monotonic()

    def shard_queued(self) -> None:
        self._shards += 1
        self._bars.update(self._shard_bar, total=self._shards)

    def shard_ended(self, trial: Entry, error: str | None) -> None:
        self.audited += error is None
        self._bars.advance(self._shard_bar)
        if error:
            warn(f"An audit of {trial.title} failed ({error}).")
        self._keep_log_alive(f"Audited {self.audited} of {self._shards} shards.")

    def _keep_log_alive(self, line: str) -> None:
        if not console.is_terminal and time.monotonic() - self._last_line > _QUIET_SECONDS:
            say(line)
            self._last_line = time.monotonic()
