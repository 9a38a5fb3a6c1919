"""What the tests by retraining share: the classifier whose recipe they follow, and the label that they test."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from raysweep.arrays.corpus import Corpus
from raysweep.audit.documents import sampled_labels
from raysweep.audit.methods import METHODS
from raysweep.cards.card import Card
from raysweep.families.cards import without_analyses
from raysweep.findings import Finding
from raysweep.jobs.base import LATER, Estimate, Plan, Trial
from raysweep.jobs.search import Search
from raysweep.models.capabilities import Capability
from raysweep.space.sections import Retraining

_CHEAP_DELETION_PASSES = 10
_PASSES_AN_EPOCH = 2.2  # three over the training documents, and one over those for validation


@dataclass(frozen=True)
class Tests:
    """Those that one section of a space asks for."""

    plan: Plan
    section: str
    following: Callable[[Plan, Card, int | None], Iterable[Trial]]
    """The trials that test one classifier on a label, which is None for the commonest."""

    @property
    def asked(self) -> Retraining | None:
        return getattr(self.plan.space, self.section)

    def planned(self) -> Iterator[Trial]:
        return self._of(self.plan.manifest.cards)

    def foreseen(self) -> Iterator[Estimate]:
        """A search's defaults stand in for its winners."""
        plan, known = self.plan, {card.title for card in self.plan.manifest.cards}
        winners = (card for search in plan.manifest.of(Search) for card in search.winners(plan, {}))
        trials = self._of(card for card in winners if card.title not in known)
        return (Estimate(LATER, trial.title, trial.cost(plan), task=trial.task) for trial in trials)

    def warnings(self) -> Iterator[Finding]:
        if not (asked := self.asked):
            return
        if not (any(self.planned()) or any(self.foreseen())):
            yield Finding(
                "nothing_retrained",
                "The section `{section}` tests no model. It needs one that is trained here, and that has what its keys "
                "name; the `trials` table gives each one's encoder and attention.",
                section=self.section,
            )
        elif asked.label and not any(asked.label in task.labels for task in self.plan.manifest.tasks.values()):
            unknown = "No task has the label that {section}.label names, so each one's commonest is tested."
            yield Finding("unknown_label", unknown, section=self.section)

    def _of(self, cards: Iterable[Card]) -> Iterator[Trial]:
        for card in cards:
            task, asked = self.plan.manifest.task(card.task), self.asked
            is_open = card.trains and task.is_tested_further and not card.source_id
            if asked and is_open and asked.covers(card.encoder, card.attention):
                label = task.labels.index(asked.label) if asked.label in task.labels else None
                yield from self.following(self.plan, without_analyses(card), label)


def labels_in_turn(corpus: Corpus, asked: int | None) -> np.ndarray:
    """The one to test, and then the others from the commonest in training."""
    labels = sampled_labels(corpus.labels, corpus.rows("train"), "all")
    return labels[np.argsort(labels != asked, kind="stable")]


def method_settings(methods: Iterable[str], audit: dict[str, Any]) -> dict[str, Any]:
    return {"seed": audit["seed"]} | {key.name: audit[key.name] for name in methods for key in METHODS[name].settings}


def refit_seconds(plan: Plan, card: Card) -> float:
    return (cost := plan.cost(card)).refit_seconds or cost.training_seconds


def explaining_seconds(plan: Plan, card: Card, method: str, settings: dict[str, Any]) -> float:
    """For every document of the task."""
    work = plan.workload(card)
    passes = METHODS[method].passes(settings, int(work.units["test"] / work.task.test_documents))
    if method == "loo" and Capability.DELETE_CHEAPLY in card.capabilities:
        passes = _CHEAP_DELETION_PASSES
    by_epochs = refit_seconds(plan, card) / (_PASSES_AN_EPOCH * card.settings.get("epochs", 1))
    return passes * (plan.cost(card).pass_seconds or by_epochs)
