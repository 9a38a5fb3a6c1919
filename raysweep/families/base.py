"""What a family of models provides, what it is given, and training epoch by epoch.

Planning and the report read the families' files too, so each imports its model, and with it torch, only when it works.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, TypeVar

from raysweep._util.ids import chained_id
from raysweep.arrays.corpus import Corpus
from raysweep.cards.card import Card, Traits
from raysweep.families.costs import Cost, Workload, cost_of_scoring
from raysweep.findings import Finding
from raysweep.models.capabilities import Capability, Model
from raysweep.models.link import Link, link_for
from raysweep.space.base import Section
from raysweep.space.load import Paths
from raysweep.space.schema import Space
from raysweep.space.sections import Search
from raysweep.store.entries import ImportedEntry, TaskEntry
from raysweep.store.files import Files
from raysweep.store.memory import StoredMemory
from raysweep.store.parts import Arrays, Store
from raysweep.units.base import Imported

if TYPE_CHECKING:
    from raysweep.models.fitting import Fit

Scores = dict[str, float]
Kept = TypeVar("Kept")


@dataclass(frozen=True)
class Opened:
    """A model from elsewhere, as far as it can be checked without the table."""

    for_cohort: Callable[[Any, Sequence[str]], Imported]
    """It is also given the names by which the table's classes were read, if any."""
    class_names: Sequence[str] = ()
    """In the order of its outputs, if those are exclusive classes that it names."""
    has_many_classes: bool = False
    """Whether a single column of the table must hold over two classes, though the model names none."""
    may_be_labels: bool = False
    """Whether its outputs are labels, and no classes, if the task has several."""
    has_unnamed_classes: bool = False
    """Whether its outputs may be classes in the order of their sorted names, as scikit-learn's are."""
    scores_every_note: bool = False
    """Whether `for_cohort` does."""


@dataclass(frozen=True)
class Shared:
    """An input that nothing changes, so that one process needs no copy of it."""

    value: Any

    @staticmethod
    def opened(given: Any) -> Any:
        return given.value if isinstance(given, Shared) else given


@dataclass(frozen=True)
class Recipe:
    """A configuration that a space asks for."""

    encoder: str
    attention: str
    settings: dict[str, Any] = field(default_factory=dict)
    seeds: Sequence[int] = (0,)
    order: int = 0
    """Its place among its task's models."""
    search: Search | None = None
    """The one that is to choose some of its settings."""


@dataclass(frozen=True, kw_only=True)
class Env:
    """All that it takes to fit or load one model, in a sweep or for new patients."""

    store: Store
    task: TaskEntry
    examples: Corpus
    """In the task's own units."""
    corpus: Any
    """The same, in the card's."""
    given: Callable[[], Any]
    """The `for_workers` of a model from elsewhere: a fresh copy each time, unless that was `Shared`."""
    cache: Files
    """For what saves work, and decides no result."""
    device: str
    token_cap: int
    gpu_share: float = 0
    """Of the GPU that has set the token cap."""
    bfloat16: bool = True
    kept: list[Any] = field(default_factory=list)
    memories: dict[str, Any] = field(default_factory=dict)

    def memory(self, card: Card, wrapped: Callable[[Any], Any] = lambda memory: memory) -> Any:
        """Of its model's answers."""
        if (model_id := entry_of(card).model_id) not in self.memories:
            self.memories[model_id] = wrapped(StoredMemory(self.cache, model_id))
        return self.memories[model_id]

    def once(self, make: Callable[[], Kept]) -> Kept:
        """For the one costly step of `load`, which a model that stays loaded need not repeat for other examples."""
        if not self.kept:
            self.kept.append(make())
        return self.kept[0]

    @property
    def link(self) -> Link:
        return link_for(exclusive=self.task.exclusive)


EnvOf = Callable[[Card], Env]
Spread = Callable[[Callable[[list[Any], EnvOf], None], list[Any]], None]
"""Divides some items among calls of a function, on the workers."""


@dataclass(frozen=True)
class Fitted:
    model: Model
    record: dict[str, Any]
    arrays: Mapping[str, Arrays]
    """What `load` will read from the trial's part."""


class Family:
    """A model that a user brings needs `keys`, `open` and `load`. One that is trained here needs `recipes` instead
    of the first two, and the methods of `Trains`. One that writes has no card, and so needs only the first two.
    """

    form: ClassVar[str] = "notes"
    keys: ClassVar[type[Section] | None] = None
    """Of its entries in a space."""
    known_by: ClassVar[Literal["id", "files", "answers"]] = "id"
    """How `predict` tells that a model is the one that was audited. With "files" it may have another id, if it gives
    the stored answers; with "answers" only those can tell."""

    def open(self, keys: Any, paths: Paths) -> Opened:
        raise NotImplementedError

    def recipes(self, task: TaskEntry, space: Space) -> Iterable[Recipe]:
        return ()

    def ids(self, task: TaskEntry, recipe: Recipe, seed: int) -> tuple[str, str]:
        """The configuration's and the trial's."""
        identity = recipe.settings | {"encoder": recipe.encoder, "attention": recipe.attention}
        if model := task.imported.get(recipe.encoder):
            identity |= {"encoder": model.model_id} | ({"pieces": model.pieces_id} if model.pieces_id else {})
        config_id = chained_id("classifier", 1, task.inputs_id, identity | self.identity(task, recipe))
        return config_id, chained_id("trial", 1, config_id, {"seed": seed})

    def identity(self, task: TaskEntry, recipe: Recipe) -> dict[str, Any]:
        """What else decides its result."""
        return {}

    def describe(self, card: Card) -> Traits:
        return Traits(capabilities=capabilities_of(entry_of(card)), audit_defaults={"slow_leave_one_out": True})

    def cost(self, card: Card, work: Workload) -> Cost:
        return cost_of_scoring(card, work)

    def load(self, card: Card, env: Env) -> Model:
        raise NotImplementedError

    def corpus(self, card: Card, env: Env) -> Corpus:
        """As its model takes it."""
        return env.corpus

    def token_cap(self, card: Card, env: Env) -> int:
        return env.token_cap

    def share_work(self, waiting: Sequence[Card], space: Space, env_of: EnvOf, spread: Spread) -> None:
        """Whatever its unfinished models all need, before any of them is trained."""

    def measured(self, card: Card, env: Env, model: Any) -> dict[str, Any]:
        """What its record holds besides its scores."""
        return {}

    def remarks(self, card: Card, record: Mapping[str, Any]) -> Iterable[Finding]:
        """Warnings from that record."""
        return ()


class Trains(Protocol):
    """Each gives every epoch's scores as it goes."""

    def fit(self, card: Card, env: Env) -> Generator[Scores, None, Fitted]: ...

    def refit(self, card: Card, env: Env, corpus: Any, trial_id: str) -> Generator[Scores, None, Model]:
        """By its own recipe and seed, on a planted or masked `env.corpus`. Only checkpoints are stored."""


def entry_of(card: Card) -> ImportedEntry:
    assert card.imported, "its model is not from elsewhere"
    return card.imported


def capabilities_of(entry: ImportedEntry) -> Capability:
    return reduce(or_, (Capability[name] for name in entry.capabilities))


def names_of(capabilities: Capability) -> list[str]:
    return [str(capability.name) for capability in capabilities]


def checkpointed_epochs(fit: "Fit", epochs: int, trial_id: str, store: Store) -> Iterator[Scores]:
    """Carry on from the stored checkpoint, if any, and leave the model at its best epoch."""
    if checkpoint := store.checkpoint(trial_id):
        fit.resume(checkpoint)
    while len(fit.history) < epochs:
        scores = fit.run_epoch()
        if len(fit.history) < epochs:
            store.save_checkpoint(trial_id, fit.checkpoint())
        yield scores
    fit.keep_best()


def fit_record(fit: "Fit") -> dict[str, Any]:
    return {name: value for name, value in fit.best_epoch.items() if name.startswith("validation_")} | {
        "best_epoch": fit.best_epoch["epoch"],
        "history": fit.history,
        "seconds": sum(scores["seconds"] for scores in fit.history),
    }


def best_record(history: Sequence[Scores]) -> dict[str, Any]:
    """For a model that is fitted once for each of several settings."""
    return max(history, key=lambda scores: scores["validation_roc_auc"]) | {"history": history}


def fields_of(kind: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    return {field.name: settings[field.name] for field in fields(kind) if field.name in settings}
