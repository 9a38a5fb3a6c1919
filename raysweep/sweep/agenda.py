"""The order in which trials start: the longest chain of work first, with no task waiting for another."""

import heapq
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any

from raysweep.jobs.base import Trial

_LONG_SECONDS, GAIN_OF_TWO_CORES = 1800, 1.5


def needs_two_cores(seconds: float, work_left: float, cores: float) -> bool:
    """Whether a trial would run on long after the rest. The second core is half wasted, so no other gets one."""
    return cores >= 2 and seconds > max(_LONG_SECONDS, GAIN_OF_TWO_CORES * work_left / cores)


class Agenda:
    """A trial that follows another waits for it to end, and those behind go ahead meanwhile."""

    def __init__(
        self,
        cpu_seconds: Callable[[Any], float],
        task_of: Callable[[Trial], str],
        on_end: Callable[[Any, str | None], None],
        on_task_end: Callable[[], None],
    ) -> None:
        """`on_task_end` is called when a task's trials have ended and more are foreseen. It may `add` them."""
        self.cpu_seconds, self._task_of, self._on_end, self._on_task_end = cpu_seconds, task_of, on_end, on_task_end
        self._ready: list[tuple[float, int, Trial]] = []
        self._followers: dict[str | None, list[Trial]] = {}
        self._chains: dict[str, float] = {}
        self._foreseen: Mapping[str, float] = {}
        self._unended: Counter[str] = Counter()
        self._unstarted, self._numbers = 0, count()

    @property
    def left(self) -> int:
        """Those that are yet to start, and one for each task that may bring more."""
        return self._unstarted + sum(self._unended[task] > 0 for task in self._foreseen)

    def add(self, trials: Sequence[Trial], foreseen: Mapping[str, float]) -> None:
        """`foreseen` is, by task, the longest trial that can be planned only once these have ended."""
        ids, self._foreseen = {trial.trial_id for trial in trials}, foreseen
        for trial in (trial for trial in trials if trial.follows in ids):
            self._followers.setdefault(trial.follows, []).append(trial)
        for trial in (trial for trial in trials if trial.follows not in ids):
            self._make_ready(trial)
        self._unended.update(map(self._task_of, trials))
        self._unstarted += len(trials)

    def start_next(self) -> Trial | None:
        self._unstarted -= bool(self._ready)
        return heapq.heappop(self._ready)[-1] if self._ready else None

    def goes_on(self, job: Any, result: dict[str, Any]) -> bool:
        return True

    def ended(self, job: Any, error: str | None) -> None:
        self._on_end(job, error)
        for follower in self._followers.pop(job.trial_id, ()):
            self._make_ready(follower)
        self._unended[task := self._task_of(job)] -= 1
        if not self._unended[task] and task in self._foreseen:
            self._on_task_end()

    def _make_ready(self, trial: Trial) -> None:
        chain = self._chain(trial) + self._foreseen.get(self._task_of(trial), 0)
        heapq.heappush(self._ready, (-chain, next(self._numbers), trial))

    def _chain(self, trial: Trial) -> float:
        if trial.trial_id not in self._chains:
            after = max(map(self._chain, self._followers.get(trial.trial_id, ())), default=0)
            self._chains[trial.trial_id] = self.cpu_seconds(trial) + after
        return self._chains[trial.trial_id]
