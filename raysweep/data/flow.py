"""Counting what each of a cohort's rules removes."""

from raysweep.store.entries import FlowStep


class Flow:
    def __init__(self, start: str, count: int, unit: str = "examples") -> None:
        self.steps: list[FlowStep] = []
        self.restart(start, count, unit)

    def restart(self, start: str, count: int, unit: str = "examples") -> None:
        self.steps.append(FlowStep(rule=start, removed=0, remaining=count, unit=unit))

    def remove(self, rule: str, count: int) -> None:
        last = self.steps[-1]
        self.steps.append(FlowStep(rule=rule, removed=int(count), remaining=last.remaining - count, unit=last.unit))
