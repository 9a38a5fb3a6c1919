"""What happens as a sweep goes on: counted, and logged. The commands draw it too."""

import time
from collections.abc import Mapping
from typing import Any

from raysweep._util.log import log

_QUIET_SECONDS = 60


class Progress:
    is_drawn = False

    def __init__(self) -> None:
        self.trials = self.ended = self.trained = self.shards = self.shards_ended = self.audited = 0
        self._last_line = time.monotonic()

    def changed(self, note: str | None = None) -> None:
        """Called after each event, with what is in training if that has changed."""

    def expect(self, trials: int = 0, shards: int = 0) -> None:
        self.trials, self.shards = self.trials + trials, self.shards + shards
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
        self._keep_log_alive(f"Audited {self.audited} of {self.shards} shards.")

    def _keep_log_alive(self, line: str) -> None:
        if not self.is_drawn and time.monotonic() - self._last_line > _QUIET_SECONDS:
            log.info(line)
            self._last_line = time.monotonic()
