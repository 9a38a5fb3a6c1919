"""Waiting for a model that may fail or hang. Black boxes and servers get the same patience."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from raysweep._util.log import log

RETRIES, TIMEOUTS = 8, 2
"""After so many failures in a row, or so many of them that are time-outs, one more ends the work."""
FIRST_PAUSE, TIME_LIMIT = 0.125, 300.0
_QUIET_SECONDS = 30


class TooSlow(BaseException):
    """It is raised inside a user's code, whose own handlers must let it through."""


def pause(failures: int) -> float:
    """In seconds, after so many in a row."""
    return FIRST_PAUSE * 2 ** (failures - 1) if failures > 1 else 0


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """By a signal, since a user's code may not bear another thread. So only the main thread has a limit."""
    if threading.current_thread() is not threading.main_thread() or signal.getitimer(signal.ITIMER_REAL)[0]:
        yield
        return
    started = time.monotonic()

    def on_alarm(*_: object) -> None:
        if (waited := time.monotonic() - started) >= seconds:
            signal.setitimer(signal.ITIMER_REAL, min(1, seconds))  # its own tidying may hang too
            raise TooSlow
        log.info(f"The model has not answered for {waited:.0f} s. Its `timeout` is {seconds:g} s.")
        signal.setitimer(signal.ITIMER_REAL, min(_QUIET_SECONDS, seconds - waited))

    earlier = signal.signal(signal.SIGALRM, on_alarm)
    signal.setitimer(signal.ITIMER_REAL, min(_QUIET_SECONDS, seconds))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier or signal.SIG_DFL)


class Tally:
    """Says now and then how many answers there have been."""

    def __init__(self) -> None:
        self._answers, self._said = 0, time.monotonic()

    def add(self, answers: int) -> None:
        self._answers += answers
        if time.monotonic() - self._said > _QUIET_SECONDS and self._answers > answers:
            self._said = time.monotonic()
            log.info(f"The model has given {self._answers:,} answers.")
