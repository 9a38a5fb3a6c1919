"""A sweep's manifest: what was asked for, and the ids under which its results lie."""

import secrets
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel, Field

from raysweep.errors import InputError
from raysweep.store.entries import (
    AutoencoderEntry,
    ChallengeEntry,
    ClassifierEntry,
    Entry,
    SearchEntry,
    SeriesEntry,
    TaskEntry,
)
from raysweep.store.parts import FORMAT, Store

_PACKAGES = "raysweep torch ray optuna spacy numpy scipy scikit-learn pandas pyarrow duckdb".split()  # noqa: SIM905


def _new_sweep_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{secrets.token_hex(2)}"


class Manifest(BaseModel):
    sweep_id: str = Field(default_factory=_new_sweep_id)
    format: int = FORMAT
    versions: dict[str, str] = Field(default_factory=lambda: {name: version(name) for name in _PACKAGES})
    space: dict[str, Any]
    departures: list[str] = []
    """Where this sweep's methods differ from the papers'."""
    tasks: dict[str, TaskEntry] = {}
    skipped: dict[str, str] = {}
    """Tasks that the data could not support, with the reason."""
    classifiers: list[ClassifierEntry] = []
    series: dict[str, SeriesEntry] = {}
    autoencoders: list[AutoencoderEntry] = []
    searches: list[SearchEntry] = []
    challenges: list[ChallengeEntry] = []
    verdicts: dict[str, str] = {}
    """Each judged configuration's verdict id."""

    @property
    def trials(self) -> list[Entry]:
        return [*self.classifiers, *self.challenges, *self.autoencoders]

    @property
    def all_tasks(self) -> list[TaskEntry | SeriesEntry]:
        return [*self.tasks.values(), *self.series.values()]

    def is_synthetic(self, task: str) -> bool:
        return (self.tasks.get(task) or self.series[task]).synthetic

    def save(self, store: Store) -> None:
        store.files.write(f"sweeps/{self.sweep_id}.json", self.model_dump_json(indent=1).encode())


def load_manifest(store: Store, location: str, sweep_id: str | None = None) -> Manifest:
    """The named sweep's manifest, or the latest."""
    sweeps = [name.removesuffix(".json") for name in store.files.names("sweeps") if name.endswith(".json")]
    if not sweeps:
        raise InputError(
            f"{location}: there is no sweep here. Run `python -m raysweep.tune --space demo` first, "
            "or name another folder with --out."
        )
    if sweep_id is not None and sweep_id not in sweeps:
        raise InputError(f"{location}: there is no sweep '{sweep_id}'. The latest are {', '.join(sweeps[-5:])}.")
    return Manifest.model_validate_json(store.files.read(f"sweeps/{sweep_id or sweeps[-1]}.json"))
