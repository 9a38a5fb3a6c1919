"""Generated measurements. Each of the prior's groups follows a hidden course of its own, so the groups are known."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cache
from random import Random
from typing import NamedTuple

from raysweep.data.hospital.records import Stay
from raysweep.data.sources.mimic.variables import Variable, read_variables
from raysweep.space.yaml_file import built_in, read_yaml

_PERSISTENCE, _NOISE = 0.95, 0.3
_LAB_EVERY = 6
_WORSE_BEFORE_DEATH = ("perfusion", "kidney")
_FIRST_METAVISION_ITEM = 220_000


class Event(NamedTuple):
    table: str
    itemid: int
    time: datetime
    value: float
    is_error: bool = False


@cache
def _groups() -> dict[str, list[Variable]]:
    variables = read_variables()
    return {
        group: [variables[name] for name in names] for group, names in read_yaml(built_in("priors")["mimic"]).items()
    }


def measurements(stay: Stay, rng: Random, *, dies: bool, metavision: bool) -> Iterator[Event]:
    for group, variables in _groups().items():
        course = rng.gauss(0, 1)
        for hour in range((stay.outtime - stay.intime) // timedelta(hours=1)):
            course = _PERSISTENCE * course + math.sqrt(1 - _PERSISTENCE**2) * rng.gauss(0, 1)
            level = course + 1.5 * (dies and group in _WORSE_BEFORE_DEATH)
            time = stay.intime + timedelta(hours=hour, minutes=rng.randrange(60))
            for variable in variables:
                if rng.random() < 0.9 and (variable.chart or variable.output or hour % _LAB_EVERY == 0):
                    event = _event(variable, level + rng.gauss(0, _NOISE), time, rng, metavision)
                    yield event
                    if rng.random() < 0.01:
                        yield rng.choice(_traps(event))


def _event(variable: Variable, level: float, time: datetime, rng: Random, metavision: bool) -> Event:
    low, high = variable.min or 0, variable.max or variable.below or math.inf
    centre = min(max(variable.typical or 0, low + (high - low) / 10 * (low > 0)), high - (high - low) / 10)
    value = min(max(centre + level * min(centre - low, high - centre) / 5, low), high)
    if variable.convert and rng.random() < 0.5:
        value = value * 1.8 + 32 if variable.convert == "celsius" else value * 100
    if not (variable.chart or variable.output):
        return Event("labevents", variable.lab[0], time, round(value, 2))
    items = [item for item in variable.chart or variable.output if (item >= _FIRST_METAVISION_ITEM) == metavision]
    return Event("chartevents" if variable.chart else "outputevents", rng.choice(items), time, round(value, 2))


def _traps(event: Event) -> list[Event]:
    """Rows that a reader must drop."""
    traps = [event._replace(value=999_999), event._replace(time=event.time + timedelta(days=400))]
    return traps if event.table == "labevents" else [*traps, event._replace(value=event.value / 2, is_error=True)]
