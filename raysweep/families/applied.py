"""A stored model, loaded once and given examples that are not its task's."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from raysweep.arrays.corpus import Corpus
from raysweep.cards.card import Card
from raysweep.families.base import Env
from raysweep.families.cards import Loaded
from raysweep.store.entries import TaskEntry
from raysweep.store.files import Files, MemoryFiles
from raysweep.store.parts import Store
from raysweep.units import FORMS
from raysweep.units.base import Divided


@dataclass(frozen=True)
class Read:
    loaded: Loaded
    examples: Corpus
    """In the task's own units."""
    places: pa.Table
    """Of the model's."""

    def logits(self) -> np.ndarray:
        return self.loaded.logits(self.examples.rows("test"))


@dataclass(frozen=True)
class Applied:
    """Nothing of the examples is kept."""

    card: Card
    store: Store
    task: TaskEntry
    tokens: str
    """The key of `notes`."""
    given: Callable[[], Any]
    divide: Any
    """These two are of a model from elsewhere."""
    device: str
    token_cap: int
    gpu_share: float
    cache: Files | None = None
    """Where an audit keeps the model's answers. Those for new patients are forgotten."""
    kept: list[Any] = field(default_factory=list)
    memories: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def _in_own_units(self) -> Callable[[Any], Divided]:
        return FORMS[self.task.form].reader(self.store, self.task, self.tokens)

    def read(self, inputs: Any, *, to_score: bool = False) -> Read:
        """`inputs` are as its task's form gives them. What was read before can no longer be scored."""
        own, units = self._in_own_units(inputs), self.card.units
        divided = units.of_new(own, inputs, units.to_score(self.divide) if to_score else self.divide)
        env = Env(
            store=self.store,
            task=self.task,
            examples=own.corpus,
            corpus=divided.corpus,
            given=self.given,
            cache=self.cache or MemoryFiles(),
            memories=self.memories if self.cache else {},
            device=self.device,
            token_cap=self.token_cap,
            gpu_share=self.gpu_share,
            kept=self.kept,
        )
        return Read(Loaded.of(self.card, env), own.corpus, divided.places)

    def keep_answers(self) -> None:
        for memory in self.memories.values():
            memory.sync()

    def log_odds(self, inputs: Any) -> np.ndarray:
        """(examples, labels)"""
        loaded = self.read(inputs, to_score=True).loaded
        return loaded.log_odds([*map(loaded.corpus.document, range(len(loaded.corpus.lengths)))])
