"""What each kind of trial provides."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa

from raysweep.space.schema import Space
from raysweep.store.manifest import Entry, Manifest
from raysweep.store.parts import Store
from raysweep.trials.context import Context, Plan

Scores = dict[str, float]
Inputs = dict[str, Callable[[], Any]]
LATER = "later"
PROCESS_BYTES = 600e6


@dataclass(frozen=True)
class Cost:
    """Rough, for `--dry-run` and for starting the longest first."""

    training_seconds: float
    audit_seconds: float
    memory: float
    """A worker's peak, in bytes."""
    disk: float
    calls: int = 0
    """Of a model that is given text."""


@dataclass(frozen=True)
class Shared:
    """An input that no trial changes, so that one process needs no copy of it."""

    value: Any


@dataclass(frozen=True)
class Estimate:
    trial_id: str
    """LATER where it waits on a result."""
    title: str
    cost: Cost
    state: str = "to train"

    @property
    def seconds(self) -> float:
        training = self.cost.training_seconds if self.state in ("to train", "to score") else 0
        return 0 if self.state == "done" else training + self.cost.audit_seconds


class Planned(Entry):
    """A trial, or a search that stands for many."""

    tables: ClassVar[Mapping[str, pa.Schema]]
    """Those that it has rows in."""

    if TYPE_CHECKING:  # a field of some kinds

        @property
        def task(self) -> str: ...

    @classmethod
    @abstractmethod
    def recognises(cls, stored: Mapping[str, Any]) -> bool:
        """Whether a manifest's entry is of this kind."""

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterable["Planned"]:
        """All that the space and the stored results settle. No trial in `attempted` is waited for."""
        return ()

    @classmethod
    def foreseen(cls, plan: Plan) -> Iterable[Estimate]:
        """Stand-ins for those that wait on a result."""
        return ()

    @classmethod
    def later_inputs(cls, plan: Plan, store: Store) -> Inputs:
        """Of those that wait on a result, where no earlier trial has the same."""
        return {}

    @classmethod
    def warnings(cls, plan: Plan) -> Iterable[str]:
        """Of what the space asks of this kind, and will not get."""
        return ()

    @classmethod
    def prepare(cls, plan: Plan, context: Context, spread: Callable[..., None]) -> None:
        """Work that this kind's trials share. `spread(function, items)` divides the items among workers."""

    def order(self, space: Space) -> int:
        """Its place among its task's entries."""
        return 0

    @abstractmethod
    def estimates(self, plan: Plan, store: Store | None) -> Iterator[Estimate]: ...

    @abstractmethod
    def inputs(self, plan: Plan, store: Store) -> Inputs:
        """How to load whatever its work fetches from its context. Trials share those of one name."""

    @abstractmethod
    def rows(self, table: str, store: Store, manifest: Manifest) -> pa.Table | None: ...

    def table_names(self, manifest: Manifest) -> Collection[str]:
        """Those of its kind's `tables` that it has rows in."""
        return self.tables

    def publish(self, store: Store, manifest: Manifest) -> None:
        """Bring its rows in the tables up to date with its parts."""
        for table in self.table_names(manifest):
            store.publish(table, self.id, self.rows(table, store, manifest))


class Conclusion(Planned):
    """Rows that follow from several trials' parts, and cost no work of their own."""

    def estimates(self, plan: Plan, store: Store | None) -> Iterator[Estimate]:
        return iter(())

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        return {}


class Trial(Planned):
    trial_id: str
    preliminary: ClassVar[bool] = False
    """It runs first, on a CPU, since others need its result."""
    trains: ClassVar[bool] = True

    @property
    def id(self) -> str:
        return self.trial_id

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    def is_trained_here(self) -> bool:
        return self.trains

    @property
    def follows(self) -> str | None:
        """The trial that must end before it starts."""
        return None

    @abstractmethod
    def cost(self, plan: Plan) -> Cost: ...

    @abstractmethod
    def run(self, context: Context, device: str) -> Iterable[Scores]:
        """Gives each epoch's scores, and has stored the trial by the time that they run out."""

    def missing_shards(self, store: Store) -> dict[range, dict[str, str]]:
        """For each run of test documents, the part id of each analysis that has not yet covered it."""
        return {}

    def is_done(self, store: Store | None) -> bool:
        return store is not None and store.has("trial", self.trial_id)

    def is_complete(self, store: Store) -> bool:
        return self.is_done(store) and not self.missing_shards(store)

    def record(self, store: Store) -> dict[str, Any]:
        return store.record("trial", self.trial_id)

    def outcome(self, store: Store) -> dict[str, Any]:
        """Its `status` and `error`, with its record if it is done."""
        error = store.failure(self.trial_id)
        if self.is_done(store):  # it is trained, and any error is an audit's
            return self.record(store) | {
                "status": "done",
                "error": error if error and self.missing_shards(store) else None,
            }
        return {"status": "failed" if error else "unfinished", "error": error}

    def estimates(self, plan: Plan, store: Store | None) -> Iterator[Estimate]:
        state = "to train" if self.trains else "to score"
        if store and self.is_done(store):
            state = "to audit" if self.missing_shards(store) else "done"
        yield Estimate(self.trial_id, self.title, self.cost(plan), state)
