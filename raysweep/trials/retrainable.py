"""A classifier that raysweep trains, and so can train again on altered data."""

from abc import abstractmethod
from collections.abc import Generator

from raysweep.models.capabilities import Model
from raysweep.trials.base import Scores
from raysweep.trials.classifier import ClassifierTrial
from raysweep.trials.context import Context, Plan
from raysweep.units.corpus import Corpus

Refit = Generator[Scores, None, Model]
"""Gives each epoch's scores, and returns the model."""
_PASSES_AN_EPOCH = 2.2  # three over the training documents, and one over those for validation


class Retrainable(ClassifierTrial):
    @abstractmethod
    def refit(self, context: Context, device: str, corpus: Corpus, trial_id: str) -> Refit:
        """By its own recipe and seed, on a planted or masked `plain_corpus`. Only checkpoints are stored."""

    def plain_corpus(self, context: Context) -> Corpus:
        """Its documents, with nothing that was worked out from their units."""
        return self.corpus(context)

    def refit_seconds(self, plan: Plan) -> float:
        return self.cost(plan).training_seconds

    def pass_seconds(self, plan: Plan) -> float:
        """Of scoring every document."""
        return self.refit_seconds(plan) / (_PASSES_AN_EPOCH * self.settings.get("epochs", 1))
