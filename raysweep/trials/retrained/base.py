"""What such trials share: the classifier whose recipe they follow, and the label that they test."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Self

import numpy as np
from pydantic import SerializeAsAny

from raysweep.audit.methods import METHODS
from raysweep.audit.sampling import sampled_labels
from raysweep.models.capabilities import Capability
from raysweep.space.retraining import Retraining
from raysweep.store.parts import Store
from raysweep.trials.base import LATER, Estimate, Inputs, Trial
from raysweep.trials.context import Context, Plan
from raysweep.trials.retrainable import Retrainable
from raysweep.trials.search import SearchEntry

_CHEAP_DELETION_PASSES = 10


class RetrainedTrial(Trial):
    original: SerializeAsAny[Retrainable]
    audit: dict[str, Any]
    """The keys of `audit` that the methods read."""
    label: int | None
    """The one to test, if it is not the commonest."""

    @classmethod
    @abstractmethod
    def section_of(cls, plan: Plan) -> Retraining | None: ...

    @classmethod
    @abstractmethod
    def following(cls, plan: Plan, original: Retrainable) -> Iterable[Self]:
        """The trials that test one classifier."""

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Self]:
        return cls._for_each(plan, plan.manifest.of(Retrainable))

    @classmethod
    def foreseen(cls, plan: Plan) -> Iterator[Estimate]:
        """A search's defaults stand in for its winners."""
        known = {trial.title for trial in plan.manifest.of(Retrainable)}
        winners = (one for search in plan.manifest.of(SearchEntry) for one in search.default.winners(plan, {}))
        waiting = [one for one in winners if isinstance(one, Retrainable) and one.title not in known]
        return (Estimate(LATER, trial.title, trial.cost(plan)) for trial in cls._for_each(plan, waiting))

    @classmethod
    def warnings(cls, plan: Plan) -> Iterator[str]:
        if (asked := cls.section_of(plan)) and not (plan.manifest.of(cls) or any(cls.foreseen(plan))):
            yield (
                f"The section `{cls.section}` tests no model. It needs one that is trained here, and that has what "
                "its keys name; the `trials` table gives each one's encoder and attention."
            )
        elif asked and asked.label and not any(asked.label in task.labels for task in plan.manifest.tasks.values()):
            yield f"No task has the label that {cls.section}.label names, so each one's commonest is tested."

    @classmethod
    def _for_each(cls, plan: Plan, originals: Iterable[Retrainable]) -> Iterator[Self]:
        asked = cls.section_of(plan)
        for original in originals:
            is_open = plan.manifest.task(original.task).is_tested_further and not original.is_view
            if asked and is_open and asked.covers(original.encoder, original.attention):
                yield from cls.following(plan, original.model_copy(update={"analyses": {}}))

    @classmethod
    def asked_label(cls, plan: Plan, original: Retrainable) -> int | None:
        asked, labels = cls.section_of(plan), plan.manifest.task(original.task).labels
        return labels.index(asked.label) if asked and asked.label in labels else None

    @property
    def task(self) -> str:
        return self.original.task

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        return self.original.inputs(plan, store)

    def labels(self, context: Context) -> np.ndarray:
        """The one to test, and then the others from the commonest in training."""
        corpus = self.original.plain_corpus(context)
        labels = sampled_labels(corpus.labels, corpus.rows("train"), "all")
        return labels[np.argsort(labels != self.label, kind="stable")]

    def explaining_seconds(self, plan: Plan, method: str) -> float:
        """For every document of the task."""
        original, task = self.original, plan.manifest.task(self.task)
        units = task.hours or int(plan.tokens[self.task]["test"] / task.test_documents)
        passes = METHODS[method].passes(self.audit, units)
        if method == "loo" and Capability.DELETE_CHEAPLY in original.capabilities:
            passes = _CHEAP_DELETION_PASSES
        return passes * original.pass_seconds(plan)


def method_settings(methods: Iterable[str], audit: dict[str, Any]) -> dict[str, Any]:
    return {"seed": audit["seed"]} | {key.name: audit[key.name] for name in methods for key in METHODS[name].settings}


def has_method(original: Retrainable, name: str) -> bool:
    return METHODS[name].needs in original.capabilities
