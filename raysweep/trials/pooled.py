"""One of paper A's classifiers, trained from word embeddings up."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from raysweep.models.capabilities import Capability
from raysweep.models.pooled import ATTENTION, pooled_capabilities
from raysweep.models.pooled.architecture import Architecture
from raysweep.models.pooled.encoders import ENCODERS
from raysweep.models.pooled.regression import log_odds
from raysweep.space.schema import SEARCHED_NOTES, EncoderChoice, Notes, Space
from raysweep.store.entries import REGRESSION, TaskEntry
from raysweep.store.parts import Store
from raysweep.trials.base import PROCESS_BYTES, Cost, Inputs, Planned, Scores
from raysweep.trials.classifier import ERASURE_GRADIENTS, ERASURE_PASSES, samples_per_document, vocabulary_size
from raysweep.trials.context import Context, Plan
from raysweep.trials.epochs import checkpointed_epochs, fields_of, fit_record
from raysweep.trials.regression import regression_on
from raysweep.trials.retrainable import Refit, Retrainable
from raysweep.trials.search import Searchable, SearchEntry
from raysweep.units.corpus import BATCH_TOKEN_BYTES, NEW_WORDS, Corpus

if TYPE_CHECKING:
    from raysweep.models.pooled.classifier import Classifier
    from raysweep.models.pooled.training import ClassifierFit

_SECONDS_PER_SEARCH_STEP = 0.1e-6
_SECONDS_PER_TIGHT_BOUND = 1.0


class PooledTrial(Retrainable, Searchable):
    has_one_score: ClassVar = True

    @classmethod
    def recognises(cls, stored: Mapping[str, Any]) -> bool:
        return stored.get("encoder", REGRESSION) != REGRESSION and not stored.get("imported") and "by" not in stored

    @classmethod
    def keys(cls, notes: Notes, encoder: EncoderChoice) -> set[str] | None:
        """The keys that bear on this encoder alone, or None if it is another kind's."""
        return None if encoder.transformer else {"hidden_size"} if notes.vectors else {"hidden_size", "embedding_size"}

    @classmethod
    def identity(cls, task: TaskEntry, encoder: str, attention: str) -> dict[str, Any]:
        found = {"vectors": task.vectors_id} if task.vectors_id and encoder not in task.imported else {}
        return found | ({"regression": task.regression_id} if ATTENTION[attention].needs_regression else {})

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Planned]:
        """Each encoder and attention type: its seeds, or a search if a searched key bears on it."""
        notes, tasks = plan.space.notes, [task for task in plan.manifest.modelled if task.trains_on_words]
        for task, encoder in product(tasks, notes.encoders):
            if (keys := cls.keys(notes, encoder)) is None:
                continue
            for attention in encoder.attention or notes.attention:
                names = {"epochs", "batch_size", "learning_rate", "weight_decay", *keys, *ATTENTION[attention].settings}
                settings = notes.model_dump(include=names) | encoder.model_dump(include=names, exclude_none=True)
                default = cls.of(task, plan.space, encoder.name, attention, min(notes.seeds), settings)
                if not (notes.search and names & notes.search.ranges.keys()):
                    yield from default.winners(plan, {})
                    continue
                ranges = {
                    key: values for key, values in notes.search.distributions(SEARCHED_NOTES).items() if key in names
                }
                yield (search := SearchEntry.over(default.model_copy(update={"analyses": {}}), ranges, notes.search))
                for winner in search.chosen(search.candidates(store)):
                    yield from default.winners(plan, winner.values)

    def winners(self, plan: Plan, values: dict[str, Any]) -> Iterator[Self]:
        for seed in plan.space.notes.seeds:
            yield self.of(
                plan.manifest.task(self.task), plan.space, self.encoder, self.attention, seed, self.settings | values
            )

    def order(self, space: Space) -> int:
        return 1 + [encoder.name for encoder in space.notes.encoders].index(self.encoder)

    @property
    def capabilities(self) -> Capability:
        reach = ENCODERS[self.encoder].reach if self.encoder in ENCODERS else None
        return pooled_capabilities(self.attention, reach) | Capability.RETRAIN

    @property
    def is_judged(self) -> bool:
        return not ATTENTION[self.attention].is_baseline

    @property
    def model_name(self) -> str:
        return f"{self.encoder}, {self.attention} attention"

    @property
    def title(self) -> str:
        return f"{self.task}: {self.model_name}, seed {self.seed}"

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        inputs = super().inputs(plan, store)
        if vectors := plan.manifest.task(self.task).vectors_id:
            inputs[vectors] = lambda: store.arrays("vectors", vectors, "vectors")["vectors"]
        return inputs

    def cost(self, plan: Plan) -> Cost:
        task, tokens, space = plan.manifest.task(self.task), plan.tokens[self.task], plan.space
        labels, audit, (train, gradient) = (
            len(task.labels),
            self.audit(task, space),
            ENCODERS[self.encoder].seconds_per_token,
        )
        per_test_token = train / 3 if self.analyses else 0
        if "gradient" in self.analyses:
            per_test_token += 3 * labels * gradient
        if "search" in self.analyses:
            per_test_token += audit.search_steps * _SECONDS_PER_SEARCH_STEP
        if "erasure" in self.analyses:
            sampled = samples_per_document(task, audit)
            per_test_token += sampled * 2 * (audit.integration_steps + 2) * gradient
            if Capability.CONTEXT_FREE not in self.capabilities:
                per_test_token += sampled * (ERASURE_GRADIENTS * gradient + ERASURE_PASSES * train / 3)
            if audit.slow_leave_one_out and Capability.DELETE_CHEAPLY not in self.capabilities:
                per_test_token += min(1, sampled) * tokens["test"] / task.test_documents * train / 3
        weights = 4 * (vocabulary_size(tokens["train"]) * space.notes.embedding_size + 500_000)
        stored = (4 * bool(self.analyses) + 5 * ("search" in self.analyses)) * (labels if self.per_label else 1)
        return Cost(
            self.settings["epochs"] * train * (tokens["train"] + tokens["validation"] / 3),
            per_test_token * tokens["test"]
            + ("tight" in self.analyses) * _SECONDS_PER_TIGHT_BOUND * task.test_documents,
            PROCESS_BYTES + 8 * weights + BATCH_TOKEN_BYTES * space.resources.token_cap,
            weights + tokens["test"] * stored,
        )

    def pretrained(self, context: Context) -> Any:
        """The encoder, where it does not start at random."""

    def vectors(self, context: Context) -> np.ndarray | None:
        return context.fetch(part) if (part := context.tasks[self.task].vectors_id) and not self.imported else None

    def word_vectors(self, context: Context) -> np.ndarray | None:
        """What it knew of each token id before training, if anything."""
        return self.vectors(context)

    def fit(self, context: Context, device: str) -> "ClassifierFit":
        word_scores = self.word_scores(context) if ATTENTION[self.attention].needs_regression else None
        return self._fit(
            context, device, self.corpus(context), self.pretrained(context), self.vectors(context), word_scores
        )

    def refit(self, context: Context, device: str, corpus: Corpus, trial_id: str) -> Refit:
        vectors, word_scores = self.vectors(context), None
        if vectors is not None:
            vectors = np.pad(vectors, ((0, len(NEW_WORDS)), (0, 0)), constant_values=np.nan)
        if ATTENTION[self.attention].needs_regression:
            word_scores = log_odds(regression_on(context, self.task, corpus).beta, corpus.in_regression).mean(axis=0)
        fit = self._fit(context, device, *self.reading_new_words(context, corpus), vectors, word_scores)
        yield from checkpointed_epochs(fit, fit.settings.epochs, trial_id, context.store)
        return fit.model.requires_grad_(False)

    def reading_new_words(self, context: Context, corpus: Corpus) -> tuple[Corpus, Any]:
        """An altered corpus as training takes it, and any pretrained encoder."""
        return corpus, None

    def _fit(
        self,
        context: Context,
        device: str,
        corpus: Corpus,
        pretrained: Any,
        vectors: np.ndarray | None,
        word_scores: np.ndarray | None,
    ) -> "ClassifierFit":
        from raysweep.models.fitting import seeded
        from raysweep.models.pooled.classifier import Classifier
        from raysweep.models.pooled.training import ClassifierFit, TrainingSettings

        sizes = fields_of(Architecture, self.settings) | (
            {} if vectors is None else {"embedding_size": vectors.shape[1]}
        )
        if pretrained:
            sizes |= {"embedding_size": pretrained.embedding_size, "hidden_size": pretrained.hidden_size}
        sizes |= {"vocabulary_size": corpus.vocabulary_size, "labels": corpus.labels.shape[1]}
        sizes["exclusive"] = context.tasks[self.task].exclusive
        with seeded(self.seed):
            model = Classifier(Architecture(encoder=self.encoder, attention=self.attention, **sizes), pretrained).to(
                device
            )
        model.start_from(vectors=vectors, word_scores=word_scores)
        settings = TrainingSettings(**fields_of(TrainingSettings, self.settings))
        return ClassifierFit(model, corpus, settings, seed=self.seed, token_cap=self.training_cap(context))

    def training_cap(self, context: Context) -> int:
        return self.token_cap(context) if self.costly_to_read else context.token_cap

    def fitted(self, context: Context, device: str) -> Iterator[Scores]:
        fit = self.fit(context, device)
        yield from checkpointed_epochs(fit, fit.settings.epochs, self.trial_id, context.store)
        record = fit_record(fit, device) | {"architecture": asdict(fit.model.architecture)}
        self.put_logits(context, fit.model, self.measure_logits(context, fit.model), record, weights=fit.best_arrays())

    def load_model(self, context: Context, device: str) -> "Classifier":
        model = load_classifier(context.store, self.weights_id, self.pretrained(context))
        if self.source_id and self.imported and ATTENTION[self.attention].needs_regression:
            model.with_word_scores(self.word_scores(context))  # other documents have other token ids
        return model.to(device)


def load_classifier(store: Store, trial_id: str, pretrained: Any = None) -> "Classifier":
    from raysweep.models.pooled.classifier import Classifier

    model = Classifier(Architecture(**store.record("trial", trial_id)["architecture"]), pretrained)
    return model.load_trained(store.arrays("trial", trial_id, "weights"))
