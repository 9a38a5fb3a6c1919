"""What happens as a sweep goes on: counted, and logged. The commands draw it too."""

import time
from collections.abc import Mapping
from typing import Any

from raysweep._util.log import log
from raysweep.errors import counted

_QUIET_SECONDS = 30


class Progress:
    is_drawn = False

    def __init__(self) -> None:
        self.trials = self.ended = self.trained = self.shards = self.shards_ended = self.audited = 0
        self._last_line = time.monotonic()
        self._audits_began: tuple[float, int] | None = None
        self._warned: set[str] = set()

    @property
    def time_left(self) -> str:
        """In words, once only audits are left and one has ended."""
        began, ended = self._audits_began or (0, self.shards_ended)
        if not ended < self.shards_ended < self.shards:
            return ""
        minutes = (time.monotonic() - began) / (self.shards_ended - ended) * (self.shards - self.shards_ended) / 60
        if minutes >= 120:
            return f"About {minutes / 60:.1f} hours left."
        return f"About {counted(round(minutes), 'minute')} left." if minutes >= 1 else "Under a minute left."

    def changed(self, note: str | None = None) -> None:
        """Called after each event, with what is in training if that has changed."""

    def expect(self, trials: int = 0, shards: int = 0) -> None:
        self.trials, self.shards = self.trials + trials, self.shards + shards
        self._audits_began = (time.monotonic(), self.shards_ended) if self.ended >= self.trials else None
        self.changed()

    def epoch_ended(self, title: str, result: Mapping[str, Any]) -> None:
        if "epoch" in result:
            self.changed(note := f"{title}, epoch {result['epoch']}")
            self._keep_log_alive(f"Training {note}.")

    def trial_ended(self, title: str, result: str, error: str | None, *, trained: bool = True) -> None:
        self.ended, self.trained = self.ended + 1, self.trained + (trained and not error)
        self.changed("")
        log.info(f"[{self.ended}/{self.trials}] {title}: {f'failed ({error})' if error else result}")
        self._last_line = time.monotonic()

    def shard_ended(self, title: str, error: str | None) -> None:
        self.shards_ended, self.audited = self.shards_ended + 1, self.audited + (not error)
        self.changed()
        if error:
            log.warning(f"An audit of {title} failed ({error}).")
        self._keep_log_alive(f"Audited {self.audited} of {self.shards} shards. {self.time_left}".strip())

    def warn_once(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            log.warning(warning)

    def _keep_log_alive(self, line: str) -> None:
        if not self.is_drawn and time.monotonic() - self._last_line > _QUIET_SECONDS:
            log.info(line)
            self._last_line = time.monotonic()
