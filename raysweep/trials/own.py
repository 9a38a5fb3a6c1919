"""What trials share whose model a user already has, and which is scored and audited as it is."""

import time
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from raysweep.data.text.cohort import Cohort
from raysweep.data.text.pieces import Imported
from raysweep.space.load import Paths
from raysweep.space.models import OwnModel
from raysweep.store.entries import CUSTOM_ATTENTION
from raysweep.store.parts import Store
from raysweep.trials.base import Planned, Scores
from raysweep.trials.context import Context, Plan
from raysweep.trials.epochs import placement
from raysweep.trials.imported import ImportedTrial
from raysweep.verdict.terms import REVERSED

_WELL_UNDER_CHANCE = 0.4


@dataclass(frozen=True)
class Opened:
    """A user's model, as far as it can be checked without the table."""

    for_cohort: Callable[[Cohort, Sequence[str]], Imported]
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


class OwnTrial(ImportedTrial):
    trains: ClassVar = False
    choice: ClassVar[type[OwnModel]]
    family: ClassVar[str]
    """As in its models' entries."""

    @classmethod
    @abstractmethod
    def open(cls, choice: Any, paths: Paths) -> Opened: ...

    @classmethod
    def recognises(cls, stored: Mapping[str, Any]) -> bool:
        return stored.get("attention") == CUSTOM_ATTENTION and stored["imported"].get("family", "") == cls.family

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Planned]:
        for task in plan.manifest.modelled:
            names = (name for name, model in task.imported.items() if model.own and model.family == cls.family)
            yield from (cls.of(task, plan.space, name, CUSTOM_ATTENTION, 0, {}) for name in names)

    def fitted(self, context: Context, device: str) -> Iterable[Scores]:
        started, model = time.monotonic(), self.load_model(context, device)
        try:
            logits, record = self.measure_logits(context, model), self.described(context, model)
        finally:
            model.keep_answers()
        self.put_logits(context, model, logits, record | {"seconds": time.monotonic() - started} | placement(device))
        return ()

    def described(self, context: Context, model: Any) -> dict[str, Any]:
        """What its record holds besides its scores."""
        return {}

    def remarks(self, record: dict[str, Any]) -> Iterator[str]:
        """Warnings from its record, which are worth having before a long audit."""
        if record["roc_auc"] < _WELL_UNDER_CHANCE:
            yield f"{self.encoder} is worse than chance, with a ROC AUC of {record['roc_auc']:.2f}. {REVERSED}"

    def cut_advice(self) -> str:
        """What follows the warning that it did not read every word."""
        return ""
