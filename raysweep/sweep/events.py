"""What happens as a sweep goes on: counted, and logged. The commands draw it too."""

import time
from collections.abc import Mapping
from typing import Any

from raysweep._util.log import log
from raysweep._util.wording import in_words

_QUIET_SECONDS = 30


class Progress:
    is_drawn = False

    def __init__(self) -> None:
        self.trials = self.ended = self.trained = self.shards = self.shards_ended = self.audited = 0
        self.later = 0
        """How many trials wait on a result before they can be planned."""
        self.may_look_further = False
        self._last_line = self._began = time.monotonic()
        self._audits_began: tuple[float, int] | None = None
        self._warned: set[str] = set()
        self._training: dict[str, tuple[str, str]] = {}
        self._auditing: dict[str, str] = {}
        self._cost_done = self._cost_left = 0.0

    @property
    def seconds_left(self) -> float | None:
        """By the pace of the audits, once only they are left. Until then, the plan's estimates at the pace so far."""
        began, ended = self._audits_began or (0, self.shards_ended)
        if ended < self.shards_ended < self.shards and not self.later:
            return (time.monotonic() - began) / (self.shards_ended - ended) * (self.shards - self.shards_ended)
        pace = (time.monotonic() - self._began) / self._cost_done if self._cost_done > 0.02 * self._cost_left else 1
        return self._cost_left * pace if self._cost_left > 0 else None

    @property
    def time_left(self) -> str:
        further = ", or more if a case is close" if self.may_look_further else ""
        return f"{in_words(seconds).capitalize()} left{further}." if (seconds := self.seconds_left) else ""

    def changed(self, note: str | None = None) -> None:
        """Called after each event, with what is in training if that has changed."""

    def expect(self, trials: int = 0, shards: int = 0) -> None:
        self.trials, self.shards = self.trials + trials, self.shards + shards
        self._audits_began = (time.monotonic(), self.shards_ended) if self.ended >= self.trials else None
        self.changed()

    def foresee(self, cost: float, later: int) -> None:
        """`cost` is the estimate, in seconds of one core, of all that is left."""
        self._cost_left, self.later = cost, later
        self._began = self._began if self._cost_done else time.monotonic()

    def spend(self, cost: float) -> None:
        self._cost_done, self._cost_left = self._cost_done + cost, self._cost_left - cost

    def is_training(self, trial_id: str, owner: str | None, title: str = "") -> None:
        """`owner` is its entry in the manifest, and None once it has ended."""
        self._training = {key: one for key, one in self._training.items() if key != trial_id} | (
            {trial_id: (owner, title)} if owner else {}
        )

    def is_audited(self, trial_id: str, title: str | None) -> None:
        """`title` is None once its audits have ended."""
        self._auditing = {key: one for key, one in self._auditing.items() if key != trial_id} | (
            {trial_id: title} if title else {}
        )

    def beat(self) -> dict[str, Any]:
        """What a heartbeat holds. Another thread calls this, so the mappings above are replaced and never changed."""
        training, auditing = dict(self._training.values()), self._auditing
        if auditing and not training:
            self._keep_log_alive(f"Auditing {next(iter(auditing.values()))}. {self._of_shards}")
        running = training | {key: f"the audit of {title}" for key, title in auditing.items()}
        return {"running": running, "later": self.later, "seconds_left": (left := self.seconds_left) and round(left)}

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
        self._keep_log_alive(self._of_shards)

    def warn_once(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            log.warning(warning)

    @property
    def _of_shards(self) -> str:
        return f"Audited {self.audited} of {self.shards} shards. {self.time_left}".strip()

    def _keep_log_alive(self, line: str) -> None:
        if not self.is_drawn and time.monotonic() - self._last_line > _QUIET_SECONDS:
            self._last_line = time.monotonic()
            log.info(line)
