"""What a trial is given: the plan before it runs, and a context where it runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from raysweep.data.hourly.labelled import SeriesCohort
from raysweep.data.hourly.series import Series
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.pieces import Imported
from raysweep.data.text.vectors import VectorFile
from raysweep.space.schema import Space
from raysweep.store.entries import SeriesEntry, TaskEntry
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store


@dataclass(frozen=True)
class Plan:
    space: Space
    manifest: Manifest
    vectors: VectorFile | None
    cohorts: dict[str, Cohort] = field(default_factory=dict)
    examples: dict[str, SeriesCohort] = field(default_factory=dict)
    """Of the time-series tasks that have labels."""
    series: dict[str, Series] = field(default_factory=dict)
    tokens: dict[str, dict[str, float]] = field(default_factory=dict)
    """For each text task, about how many tokens each split has."""
    imported: dict[tuple[str, str], Imported] = field(default_factory=dict)
    """By task and model id."""


@dataclass(frozen=True)
class Context:
    store: Store
    tasks: Mapping[str, TaskEntry]
    series: Mapping[str, SeriesEntry]
    fetch: Callable[[str], Any]
    """Gives one of the trials' `inputs`. Its arrays are shared and read-only, and the rest is a fresh copy."""
    token_cap: int
    sizes_token_cap: bool = False
    """Whether a GPU's memory sets the cap there."""
    bfloat16: bool = True
    gpu_share: float = 0
    """Of the GPU that has set it."""
