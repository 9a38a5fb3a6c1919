"""What each kind of job provides, with the plan that it is in and the context where it runs."""

import platform
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa
from pydantic import BaseModel

from raysweep.cards.card import Card
from raysweep.data.examples import Examples
from raysweep.data.series import Series
from raysweep.data.text.vectors import VectorFile
from raysweep.families import FAMILIES
from raysweep.families.base import Env, Scores, Shared, entry_of
from raysweep.families.costs import Cost, Workload
from raysweep.findings import Finding
from raysweep.space.load import Paths
from raysweep.space.schema import Space
from raysweep.store.entries import SeriesEntry, TaskEntry
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.units import FORMS, UNITS
from raysweep.units.base import Imported

if TYPE_CHECKING:
    from raysweep.data.sources.visits_table import Visits

Inputs = dict[str, Callable[[], Any]]
LATER = "later"


@dataclass(frozen=True)
class Plan:
    space: Space
    paths: Paths
    manifest: Manifest
    vectors: VectorFile | None
    cohorts: dict[str, Examples] = field(default_factory=dict)
    series: dict[str, Series] = field(default_factory=dict)
    """Of the tasks that have no labels."""
    visits: dict[str, "Visits"] = field(default_factory=dict)
    sizes: dict[str, tuple[dict[str, int], dict[str, float]]] = field(default_factory=dict)
    """For each task, as a `Workload` has them: its examples and its units."""
    imported: dict[tuple[str, str], Imported] = field(default_factory=dict)
    """By task and model id."""

    def workload(self, card: Card) -> Workload:
        task = self.manifest.task(card.task)
        return Workload(task, self.space, card.audit(task, self.space), *self.sizes[card.task])

    def cost(self, card: Card) -> Cost:
        return replace(FAMILIES[card.family].cost(card, self.workload(card)), epochs=card.settings.get("epochs", 1))

    def inputs(self, card: Card, store: Store) -> Inputs:
        """What `Context.env` and `Context.spans` will fetch."""
        task = self.manifest.task(card.task)
        part_id = card.units_part(task)[1]
        inputs: Inputs = {
            task.inputs_id: partial(UNITS[FORMS[task.form].own_units].load, store, task.inputs_id),
            part_id: partial(card.units.load, store, part_id),
            _spans_key(card, task): partial(card.units.spans, store, task, card.imported),
        }
        if model := card.imported:
            inputs[model.model_id] = lambda: self.imported[card.task, model.model_id].for_workers
            inputs[f"{model.model_id}-{part_id}"] = lambda: Shared(self.imported[card.task, model.model_id].divide)
        return inputs


@dataclass(frozen=True)
class Context:
    store: Store
    tasks: Mapping[str, TaskEntry]
    series: Mapping[str, SeriesEntry]
    fetch: Callable[[str], Any]
    """Gives one of the jobs' `inputs`. Its arrays are shared and read-only, and the rest is a fresh copy."""
    token_cap: int
    sizes_token_cap: bool = False
    """Whether a GPU's memory sets the cap there."""
    bfloat16: bool = True
    device: str = "cpu"
    gpu_share: float = 0
    """Of the GPU that has set the cap."""

    def env(self, card: Card) -> Env:
        task = self.tasks[card.task]
        return Env(
            store=self.store,
            task=task,
            examples=self.fetch(task.inputs_id),
            corpus=card.units.divided(self.fetch(card.units_part(task)[1])),
            given=lambda: Shared.opened(self.fetch(entry_of(card).model_id)),
            cache=self.store.files,
            device=self.device,
            token_cap=self.token_cap,
            gpu_share=self.gpu_share,
            bfloat16=self.bfloat16,
        )

    def divide(self, card: Card) -> Any:
        """Its model's way of dividing notes, if it has one."""
        part_id = card.units_part(self.tasks[card.task])[1]
        return card.imported and Shared.opened(self.fetch(f"{card.imported.model_id}-{part_id}"))

    def spans(self, card: Card) -> dict[str, Any]:
        return dict(self.fetch(_spans_key(card, self.tasks[card.task])))

    @property
    def placement(self) -> dict[str, str]:
        return {"device": self.device, "node": platform.node()}


def _spans_key(card: Card, task: TaskEntry) -> str:
    return f"{task.annotations_id}-{card.units_part(task)[1]}"


@dataclass(frozen=True)
class Estimate:
    trial_id: str
    """LATER where it waits on a result."""
    title: str
    cost: Cost
    state: str = "to train"
    task: str = ""
    """For one that is foreseen."""

    @property
    def training_seconds(self) -> float:
        return self.cost.training_seconds if self.state in ("to train", "to score") else 0

    @property
    def audit_seconds(self) -> float:
        return 0 if self.state == "done" else self.cost.audit_seconds

    @property
    def seconds(self) -> float:
        return self.training_seconds + self.audit_seconds


class Job(BaseModel, ABC):
    """One entry of a manifest. Unless it is a `Trial` or a search, its rows follow from other jobs' parts."""

    kind: str
    """Its name in `KINDS`."""
    tables: ClassVar[Mapping[str, pa.Schema]]
    """Those that it has rows in."""

    if TYPE_CHECKING:  # a field of some kinds

        @property
        def task(self) -> str: ...

    @property
    @abstractmethod
    def id(self) -> str: ...

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    def owner(self) -> str:
        """The name of its file in each table. A later sweep's rows replace those of the same name."""
        return self.id

    @property
    def cards(self) -> list[Card]:
        """The classifiers that it has audited."""
        return []

    @classmethod
    @abstractmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterable["Job"]:
        """All that the space and the stored results settle. No trial in `attempted` is waited for."""

    @classmethod
    def foreseen(cls, plan: Plan) -> Iterable[Estimate]:
        """Stand-ins for those that wait on a result."""
        return ()

    @classmethod
    def warnings(cls, plan: Plan) -> Iterable[Finding]:
        """Of what the space asks of this kind, and will not get."""
        return ()

    def estimates(self, plan: Plan, store: Store | None) -> Iterable[Estimate]:
        return ()

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        """How to load whatever its work fetches from its context. Jobs share those of one name."""
        return {}

    @abstractmethod
    def rows(self, table: str, store: Store, manifest: Manifest) -> pa.Table | None: ...

    def table_names(self) -> Collection[str]:
        """Those of its kind's `tables` that it has rows in."""
        return self.tables

    def publish(self, store: Store, manifest: Manifest) -> None:
        """Bring its rows in the tables up to date with its parts."""
        for table in self.table_names():
            store.publish(table, self.owner, self.rows(table, store, manifest))


class Trial(Job):
    """A job that a worker runs, and that stores a part of the kind `trial`."""

    if TYPE_CHECKING:  # a field of most kinds

        @property
        def trial_id(self) -> str: ...

    @property
    def id(self) -> str:
        return self.trial_id

    @property
    def trains(self) -> bool:
        return True

    @property
    def is_preliminary(self) -> bool:
        """It runs first, on a CPU, since others need its result."""
        return False

    @property
    def follows(self) -> str | None:
        """The trial that must end before it starts."""
        return None

    @abstractmethod
    def cost(self, plan: Plan) -> Cost: ...

    @abstractmethod
    def run(self, context: Context) -> Iterable[Scores]:
        """Gives each epoch's scores, and has stored the trial by the time that they run out."""

    def is_done(self, store: Store | None) -> bool:
        return store is not None and store.has("trial", self.trial_id)

    def is_audited(self, store: Store) -> bool:
        return not any(card.missing_shards(store) for card in self.cards)

    def is_complete(self, store: Store) -> bool:
        return self.is_done(store) and self.is_audited(store)

    def record(self, store: Store) -> dict[str, Any]:
        return store.record("trial", self.trial_id)

    def outcome(self, store: Store) -> dict[str, Any]:
        """Its `status` and `error`, with its record if it is done."""
        error = store.failure(self.trial_id)
        if self.is_done(store):  # it is trained, and any error is an audit's
            return self.record(store) | {
                "status": "done",
                "error": None if not error or self.is_audited(store) else error,
            }
        return {"status": "failed" if error else "unfinished", "error": error}

    def estimates(self, plan: Plan, store: Store | None) -> Iterator[Estimate]:
        state = "to train" if self.trains else "to score"
        if store and self.is_done(store):
            state = "done" if self.is_audited(store) else "to audit"
        yield Estimate(self.trial_id, self.title, self.cost(plan), state)
