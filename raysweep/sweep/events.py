"""What happens as a sweep goes on: counted, and logged. The commands draw it too."""

import time
from collections.abc import Mapping
from typing import Any

from raysweep._util.log import log
from raysweep._util.wording import in_words
from raysweep.errors import counted
from raysweep.sweep.pace import Pace

_QUIET_SECONDS = 30


class Progress:
    is_drawn = False

    def __init__(self) -> None:
        self.trials = self.ended = self.trained = self.audited = 0
        self.later = 0
        """How many trials wait on a result before they can be planned."""
        self.may_look_further = False
        self.pace, self._last_line = Pace(), time.monotonic()
        self._warned: set[str] = set()
        self._training: dict[str, tuple[str, str]] = {}
        self._auditing: dict[str, str] = {}

    @property
    def summary(self) -> str:
        """Of the whole sweep."""
        said = f"{self.ended} of {counted(self.trials + self.later, 'trial')} ended"
        said += f", and {counted(self.audited, 'shard')} audited." if self.audited else "."
        if not (seconds := self.pace.seconds_left):
            return said
        more = ", or more if a case is close" if self.may_look_further else ""
        more = ", and then the audits" if self.pace.audits.seconds_left is None else more
        return f"{said} {in_words(seconds).capitalize()} left{more}."

    def changed(self, note: str | None = None) -> None:
        """Called after each event and each second, with what is in training if that has changed."""

    def expect(self, trials: int) -> None:
        self.trials += trials
        self.changed()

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
        if training or auditing:
            title = next(iter((training or auditing).values()))
            self._keep_log_alive(f"{'Working on' if training else 'Auditing'} {title}. {self.summary}")
        running = training | {key: f"the audit of {title}" for key, title in auditing.items()}
        left = self.pace.seconds_left
        self.changed()
        return {"running": running, "later": self.later, "seconds_left": left and round(left)}

    def epoch_ended(self, title: str, result: Mapping[str, Any]) -> None:
        if "epoch" in result:
            self.changed(note := f"{title}, epoch {result['epoch']}")
            self._keep_log_alive(f"Training {note}. {self.summary}")

    def trial_ended(self, title: str, result: str, error: str | None, *, trained: bool = True) -> None:
        self.ended, self.trained = self.ended + 1, self.trained + (trained and not error)
        self.changed("")
        log.info(f"[{self.ended}/{self.trials}] {title}: {f'failed ({error})' if error else result}")
        self._last_line = time.monotonic()

    def shard_ended(self, title: str, error: str | None) -> None:
        self.audited += not error
        self.changed()
        if error:
            log.warning(f"An audit of {title} failed ({error}).")
        self._keep_log_alive(self.summary)

    def warn_once(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            log.warning(warning)

    def _keep_log_alive(self, line: str) -> None:
        if not self.is_drawn and time.monotonic() - self._last_line > _QUIET_SECONDS:
            self._last_line = time.monotonic()
            log.info(line)
