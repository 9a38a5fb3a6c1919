"""Rough costs, for `--dry-run` and for starting the longest work first."""

from collections.abc import Mapping
from dataclasses import dataclass

from raysweep.arrays.corpus import BATCH_TOKEN_BYTES
from raysweep.cards.card import Card
from raysweep.models.pooled.encoders import ENCODERS
from raysweep.space.schema import Audit, Space
from raysweep.store.entries import TaskEntry
from raysweep.verdict.terms import FIRST_LOOK, LAST_LOOK

PROCESS_BYTES = 600e6
# For a sampled document, in its own lengths: every ranking deleted, kept and replaced, and the search for the limit.
ERASURE_PASSES, ERASURE_GRADIENTS = 100, 12
PIECES_PER_TOKEN = 1.2
LIGHT_SECONDS = ENCODERS["projection"].seconds_per_token[0]
SECONDS_PER_PARAMETER = 4e-11  # a forward pass on a token
COSTLY_SAMPLE = 2 * FIRST_LOOK
"""The fixed sample of a model whose passes are dear: the same documents as its first look."""
USUALLY_AUDITED = 200
_MEASURED = 0.2  # of a series' cells


@dataclass(frozen=True)
class Cost:
    training_seconds: float
    audit_seconds: float
    memory: float
    """A worker's peak, in bytes."""
    disk: float
    calls: int = 0
    """Of a model that is given text."""
    tokens: int = 0
    """That those send to a server."""
    pass_seconds: float | None = None
    """Of scoring every document, where that does not follow from an epoch's time."""
    refit_seconds: float | None = None
    """Where that is not `training_seconds`."""
    epochs: int = 1


@dataclass(frozen=True)
class Workload:
    task: TaskEntry
    space: Space
    audit: Audit
    examples: Mapping[str, int]
    """By split."""
    units: Mapping[str, float]
    """By split: about how many of the task's own there are."""

    @property
    def sampled(self) -> float:
        """How many labels' samples a test document is in, on average, if its looks are as many as is usual."""
        return min(1, min(self.most_audited, USUALLY_AUDITED) / self.task.test_documents) * self.labels_sampled

    @property
    def labels_sampled(self) -> int:
        labels, asked = len(self.task.labels), self.audit.sample_labels
        return labels if asked == "all" else min(labels, asked)

    @property
    def most_audited(self) -> int:
        """Documents for one label, but for subgroups."""
        return self.space.audit.cap or 2 * LAST_LOOK

    @property
    def vocabulary_size(self) -> float:
        return 4 * self.units["train"] ** 0.5  # Heaps' law, roughly as in paper A's table 3

    @property
    def units_an_epoch(self) -> float:
        return self.units["train"] + self.units["validation"] / 3


def forward_seconds(card: Card) -> float:
    """For each token."""
    return PIECES_PER_TOKEN * (LIGHT_SECONDS + SECONDS_PER_PARAMETER * _parameters(card))


def cost_of_scoring(card: Card, work: Workload) -> Cost:
    """And of auditing, for a network from elsewhere."""
    labels, passes = len(work.task.labels), float(card.is_heavy)
    if gradient := card.analyses.get("gradient"):
        share = work.sampled / (labels if card.per_label else 1) if gradient.settings.get("sampled") else 1
        passes += min(1, share) * (1 + 3 * labels)
    if "erasure" in card.analyses:
        passes += work.sampled * (2 * (2 * work.audit.integration_steps + ERASURE_GRADIENTS) + ERASURE_PASSES)
    memory = 2 * PROCESS_BYTES + 8 * _parameters(card) + BATCH_TOKEN_BYTES * work.space.resources.token_cap
    one_pass = forward_seconds(card) * work.units["test"]
    return Cost(one_pass, passes * one_pass if card.analyses else 0, memory, 0)


def cost_of_series(card: Card, work: Workload, seconds_per_hour: float) -> Cost:
    """`seconds_per_hour` is of a forward pass."""
    task, one_pass = work.task, seconds_per_hour * work.task.hours
    units = task.hours * len(task.variables) * _MEASURED if card.by == "cells" else task.hours
    passes = 3 * (work.audit.integration_steps + ERASURE_GRADIENTS) + ERASURE_PASSES + units
    training = 0 if card.is_view else 3 * card.settings.get("epochs", 1) * work.examples["train"]
    memory = PROCESS_BYTES + 32 * sum(work.units.values()) * len(task.variables)
    return Cost(one_pass * training, one_pass * task.test_documents * (5 + work.sampled * passes), memory, 1e6)


def _parameters(card: Card) -> int:
    return card.imported.parameters if card.imported else 0
