"""How long a sweep has left: the plan's estimates, at the pace that this run has kept."""

import time
from collections.abc import Callable, Mapping

_ENOUGH_SHARE, _ENOUGH_SECONDS = 0.02, 60


class Work:
    """Training, or audits. The plan's estimates of the two err by different factors, so each has a pace of its own."""

    def __init__(self) -> None:
        self.left: dict[str, float] = {}
        """The estimate for each trial, in seconds of one core."""
        self.done = self.seconds = 0.0

    @property
    def cost_left(self) -> float:
        return sum(list(self.left.values()))  # a heartbeat asks from another thread

    @property
    def seconds_left(self) -> float | None:
        """None until enough is done to tell."""
        if not (left := self.cost_left):
            return 0
        is_measured = self.done > _ENOUGH_SHARE * left or (self.done and self.seconds > _ENOUGH_SECONDS)
        return left * self.seconds / self.done if is_measured else None


class Pace:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.training, self.audits, self._clock = Work(), Work(), clock
        self._began = self._latest = clock()

    def foresee(self, work: Work, costs: Mapping[str, float]) -> None:
        work.left |= costs
        if not (self.training.done or self.audits.done):  # reading and starting are no part of the pace
            self._latest = self._clock()

    def spend(self, work: Work, owner: str, cost: float) -> None:
        """The time since the last piece of work is put down to this one."""
        now = self._clock()
        work.left[owner] = max(0, work.left.get(owner, 0) - cost)
        work.done, work.seconds, self._latest = work.done + cost, work.seconds + now - self._latest, now

    @property
    def seconds_left(self) -> float | None:
        """Of the work whose pace is known. It counts down, and is None once it is overdue."""
        training, audits = self.training.seconds_left, self.audits.seconds_left
        if training is None and audits and self.training.cost_left < self.audits.done + self.audits.cost_left:
            training = self.training.cost_left * audits / self.audits.cost_left  # as when only evidence is left
        left = (training or 0) + (audits or 0) - (self._clock() - self._latest)
        return left if left > 0 and training is not None else None

    @property
    def share_done(self) -> float | None:
        if (left := self.seconds_left) is None or self.audits.seconds_left is None:
            return None
        return 1 - left / (left + self._clock() - self._began)
