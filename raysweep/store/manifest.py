"""A sweep's manifest: what was asked for, and the ids under which its results lie."""

import json
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, Field

from raysweep.errors import InputError, StorageError
from raysweep.store import migrate
from raysweep.store.entries import SeriesEntry, StoredFinding, TaskEntry
from raysweep.store.parts import FORMAT, Store, json_bytes

if TYPE_CHECKING:
    from raysweep.cards.card import Card
    from raysweep.jobs.base import Job

_PACKAGES = "raysweep torch ray optuna spacy numpy scipy scikit-learn pandas pyarrow duckdb transformers".split()  # noqa: SIM905


Kind = TypeVar("Kind")


def _new_sweep_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{secrets.token_hex(2)}"


def _versions() -> Iterator[tuple[str, str]]:
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):  # a sweep in one process, from stored tokens, needs only some
            yield name, version(name)


class Manifest(BaseModel):
    sweep_id: str = Field(default_factory=_new_sweep_id)
    format: int = FORMAT
    versions: dict[str, str] = Field(default_factory=lambda: dict(_versions()))
    space: dict[str, Any]
    departures: list[str] = []
    """Where this sweep's methods differ from the papers'."""
    warnings: list[StoredFinding] = []
    """Those that are about no one task."""
    tasks: dict[str, TaskEntry] = {}
    derived: dict[str, TaskEntry] = {}
    """Their folds and external tables."""
    skipped: dict[str, str] = {}
    """Tasks that the data could not support, with the reason."""
    series: dict[str, SeriesEntry] = {}
    generated: dict[str, TaskEntry] = {}
    """The tasks that have statements in place of labels."""
    verdicts: dict[str, str] = {}
    """Each judged configuration's verdict id."""
    leaderboards: dict[str, str] = {}
    """Each trial's leaderboard id."""
    subgroup_leaderboards: dict[str, str] = {}
    external_verdicts: dict[str, str] = {}
    external_leaderboards: dict[str, str] = {}
    places: dict[str, str | None] = {}
    """The space's file, `--data` and the working folder, from which models that are kept elsewhere were found."""
    if TYPE_CHECKING:
        jobs: dict[str, Job] = {}
    else:
        jobs: dict[str, Any] = Field(default={}, exclude=True)

    def add(self, jobs: Iterable["Job"]) -> None:
        for job in jobs:
            self.jobs.setdefault(job.id, job)

    def of(self, kind: Callable[..., Kind]) -> list[Kind]:
        """The jobs of a class, which may be abstract."""
        return [job for job in self.jobs.values() if isinstance(job, kind)]  # type: ignore

    @property
    def cards(self) -> list["Card"]:
        """Every classifier that is audited."""
        return [card for job in self.jobs.values() for card in job.cards]

    def task(self, name: str) -> TaskEntry:
        return self.tasks.get(name) or self.generated.get(name) or self.derived[name]

    @property
    def modelled(self) -> list[TaskEntry]:
        """The tasks and folds for which models are planned."""
        return [task for task in (*self.tasks.values(), *self.derived.values()) if task.has_models]

    @property
    def all_tasks(self) -> list[TaskEntry | SeriesEntry]:
        return [*self.tasks.values(), *self.generated.values(), *self.series.values()]

    def knows_patients(self, task: TaskEntry) -> bool:
        """Whether it is known which examples are one patient's, and so whether many patients have a word."""
        return self.space["tasks"][task.parent or task.name].get("group", "its source's") not in (None, "none")

    def is_synthetic(self, task: str) -> bool:
        return (self.series.get(task) or self.task(task)).synthetic

    def save(self, store: Store) -> None:
        jobs = [{"id": job.id, "title": job.title} | job.model_dump(mode="json") for job in self.jobs.values()]
        store.files.write(f"sweeps/{self.sweep_id}.json", json_bytes(self.model_dump(mode="json") | {"jobs": jobs}))


def sweep_ids(store: Store) -> list[str]:
    """The earliest first."""
    return [name.removesuffix(".json") for name in store.files.names("sweeps") if name.endswith(".json")]


def read_manifest(store: Store, location: str, sweep_id: str | None = None) -> dict[str, Any]:
    """The named sweep's manifest, or the latest, as plain data in today's format."""
    if not (sweeps := sweep_ids(store)):
        raise InputError(
            f"{location}: there is no sweep here. Run `python -m raysweep.tune --space demo` first, "
            "or name another folder with --out."
        )
    if sweep_id is not None and sweep_id not in sweeps:
        raise InputError(f"{location}: there is no sweep '{sweep_id}'. The latest are {', '.join(sweeps[-5:])}.")
    try:
        stored = json.loads(store.files.read(path := f"sweeps/{sweep_id or sweeps[-1]}.json"))
    except ValueError:
        raise StorageError(
            f"{location}: {path} is cut off or damaged. Copy it again, or run the same raysweep.tune command, which "
            "writes a new one."
        ) from None
    return migrate.manifest(stored)
