"""What a trial or an audit actor is handed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from raysweep.store.manifest import SeriesEntry, TaskEntry
from raysweep.store.parts import Store


@dataclass(frozen=True)
class Workplace:
    store: Store
    tasks: Mapping[str, TaskEntry]
    series: Mapping[str, SeriesEntry]
    fetch: Callable[[str], Any]
    """Gives a task's data, by its part's id, from the object store."""
    token_cap: int
