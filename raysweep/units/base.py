"""What a task's examples are, and what is highlighted in them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep.arrays.corpus import Corpus
from raysweep.data.text.tokeniser import Mapper
from raysweep.data.text.vectors import VectorFile
from raysweep.findings import Finding
from raysweep.space.load import Paths
from raysweep.space.schema import Space
from raysweep.store.entries import ImportedEntry, TaskEntry
from raysweep.store.parts import Store

Spread = Callable[[int, np.ndarray], np.ndarray]
"""For a test example, from a value for each of its units to one for each place that is drawn."""
Statements = Iterator[tuple[str, str]]
"""Sentences for a paper's methods, each after its topic."""


@dataclass(frozen=True)
class Imported:
    """A model from elsewhere, loaded and checked."""

    entry: ImportedEntry
    for_workers: Any
    """What `Env.given` returns. It travels through memory, and is never stored."""
    divide: Any = None
    """How it divides notes, where its units leave that to it."""
    divider_id: str = ""
    warnings: Sequence[Finding] = ()
    about: str = ""
    """For the log, after its name."""
    was_tried_by_length: bool = False
    """Whether it must be checked again on longer notes."""


@dataclass(frozen=True)
class Divided:
    """Some examples in units."""

    corpus: Corpus
    places: pa.Table
    """For each test example, the `starts` and `ends` of its units, and whatever else says where they are."""
    record: Mapping[str, Any] = field(default_factory=dict)
    arrays: Mapping[str, Mapping[str, np.ndarray]] = field(default_factory=dict)
    """What its part holds besides."""


@dataclass(frozen=True)
class Request:
    """What a space asks of one task."""

    keys: Any
    space: Space
    paths: Paths
    vectors: VectorFile | None


class Units(ABC):
    """A kind of unit. `model` is the one from elsewhere whose units they are, if any."""

    noun: str
    view: str = ""
    """Where a model is audited again in these units: what is added to its name, as in "by variable"."""
    scores_each_word: bool = False
    scores_punctuation: bool = False
    may_be_unknown: bool = False
    """Whether they come from a vocabulary that was learnt from the task."""
    evidence_by: str | None = None
    """The view that gives its model's evidence, where these would tell a reader too little."""

    @abstractmethod
    def part(self, task: TaskEntry, model: ImportedEntry | None) -> tuple[str, str]:
        """The kind and id of the part that has each test example's `lengths`."""

    @abstractmethod
    def load(self, store: Store, part_id: str) -> Corpus: ...

    def divided(self, loaded: Corpus) -> Corpus:
        """Several kinds may share what `load` gives."""
        return loaded

    def of_new(self, own: Divided, inputs: Any, divide: Any) -> Divided:
        """From the same examples in their form's own units. `divide` is the model's."""
        return own

    def to_score(self, divide: Any) -> Any:
        """One that will do where nothing is to be explained."""
        return divide

    def spans(self, store: Store, task: TaskEntry, model: ImportedEntry | None) -> dict[str, np.ndarray]:
        """The task's `evidence` and `explanations` in these units, where it has them."""
        return {}

    def spread(self, store: Store, task: TaskEntry, model: ImportedEntry | None) -> Spread:
        return lambda _, values: values

    def index(self, task: TaskEntry) -> pd.Index:
        """In a grid, the places that `spread` gives values for, by `hour`, by `variable` or by both."""
        raise NotImplementedError


class Form(ABC):
    """Notes, series or a table's columns: how such a task is entered in a plan, stored and read back."""

    case: ClassVar[str]
    """What a reader calls one example."""
    section: ClassVar[str]
    """Of a space, for the models that are trained on it."""
    is_text: ClassVar[bool] = False
    """If not, an example is drawn as a grid."""
    removal: ClassVar[str] = ""
    """For a paper: what it is to remove a unit, if that needs saying."""
    without: ClassVar[str] = "Without"
    """For a screen: the same, before "this sentence"."""
    own_units: ClassVar[str]

    def prepared(self, cohort: Any, request: Request) -> Any:
        """As the space would have it read."""
        return cohort

    def checked(self, cohort: Any, request: Request) -> list[Finding]:
        """Warnings about a table, whatever its splits."""
        return []

    def beside(self, cohort: Any, others: Sequence[Any]) -> Any:
        """For trying a model that will be given the `others` too."""
        return cohort

    def with_explanations(self, cohort: Any, request: Request, warnings: list[Finding]) -> Any:
        return cohort

    @abstractmethod
    def entry_fields(self, cohort: Any, request: Request, models: Mapping[str, Imported]) -> dict[str, Any]:
        """Those of its `TaskEntry` that depend on the form."""

    @abstractmethod
    def lengths(self, cohort: Any, request: Request) -> np.ndarray:
        """About how many of its own units each example has."""

    @abstractmethod
    def store(self, store: Store, task: TaskEntry, cohort: Any) -> None:
        """What takes no work to speak of."""

    def prepare(  # noqa: B027
        self,
        store: Store,
        cohorts: Sequence[tuple[TaskEntry, Any]],
        models: Mapping[tuple[str, str], Imported],
        request: Request,
        mapper: Mapper,
    ) -> None:
        """The rest, for all of a sweep's tasks of this form. `models` are by task and model id."""

    def inputs(self, cohort: Any) -> Any:
        """As its `reader` takes them."""
        return cohort

    def one_of(self, inputs: Any, row: int) -> Any:
        return inputs.taken(np.array([row]))

    @abstractmethod
    def reader(self, store: Store, task: TaskEntry, tokens: str) -> Callable[[Any], Divided]:
        """Puts new examples in its own units, by what was learnt from the task's. `tokens` is the key of `notes`."""

    @abstractmethod
    def test_set(self, store: Store, task: TaskEntry) -> Any:
        """As a cohort."""

    def inputs_in_words(self, task: TaskEntry) -> str:
        """For the log, where they were learnt from a table and so are worth a look."""
        return ""

    def unknown_share(self, store: Store, task: TaskEntry) -> float | None:
        """Of the test set's inputs, those that the task's models could not have learnt from."""
        return None

    def values(self, cohort: Any) -> np.ndarray:
        """Unless it is text: (examples, hours, variables), NaN where nothing was measured."""
        raise NotImplementedError

    def grids(self, store: Store, task: TaskEntry) -> np.ndarray:
        """The test set's `values`."""
        return self.values(self.test_set(store, task))

    @abstractmethod
    def statements(self, store: Store, task: TaskEntry) -> Statements: ...
