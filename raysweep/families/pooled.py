"""One of paper A's classifiers, trained from word embeddings up."""

from collections.abc import Generator, Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from raysweep.arrays.corpus import BATCH_TOKEN_BYTES, NEW_WORDS, Corpus
from raysweep.cards.card import Card, Traits
from raysweep.data.text.learnt_vectors import of_size
from raysweep.families.base import Env, Family, Fitted, Recipe, Scores, checkpointed_epochs, fields_of, fit_record
from raysweep.families.costs import ERASURE_GRADIENTS, ERASURE_PASSES, PROCESS_BYTES, Cost, Workload
from raysweep.families.regression import regression_on, word_scores
from raysweep.models.capabilities import Capability
from raysweep.models.pooled import ATTENTION, Architecture, pooled_capabilities
from raysweep.models.pooled.encoders import ENCODERS
from raysweep.models.pooled.regression import log_odds
from raysweep.space.schema import EncoderChoice, Notes, Space
from raysweep.store.entries import TaskEntry
from raysweep.store.parts import Store

if TYPE_CHECKING:
    from raysweep.models.pooled.classifier import Classifier
    from raysweep.models.pooled.training import ClassifierFit

_SECONDS_PER_SEARCH_STEP = 0.1e-6
_SECONDS_PER_TIGHT_BOUND = 1.0


class Pooled(Family):
    def settings_of(self, notes: Notes, encoder: EncoderChoice) -> set[str] | None:
        """The keys that bear on this encoder alone, or None if it is another family's."""
        if encoder.transformer:
            return None
        return {"hidden_size"} if notes.vector_file else {"hidden_size", "embedding_size"}

    def recipes(self, task: TaskEntry, space: Space) -> Iterator[Recipe]:
        notes = space.notes
        for order, encoder in enumerate(notes.encoders, start=1):
            if (keys := self.settings_of(notes, encoder)) is None:
                continue
            for attention in encoder.attention or notes.attention:
                names = {"epochs", "batch_size", "learning_rate", "weight_decay", *keys, *ATTENTION[attention].settings}
                settings = notes.model_dump(include=names) | encoder.model_dump(include=names, exclude_none=True)
                search = notes.search if notes.search and names & notes.search.ranges.keys() else None
                yield Recipe(encoder.name, attention, settings, notes.seeds, order, search)

    def identity(self, task: TaskEntry, recipe: Recipe) -> dict[str, Any]:
        vectors = {"vectors": task.vectors_id} if task.vectors_id and recipe.encoder not in task.imported else {}
        return vectors | ({"regression": task.regression_id} if ATTENTION[recipe.attention].needs_regression else {})

    def describe(self, card: Card) -> Traits:
        reach = ENCODERS[card.encoder].reach if card.encoder in ENCODERS else None
        capabilities = pooled_capabilities(card.attention, reach) | Capability.RETRAIN
        return Traits(
            capabilities=capabilities,
            name=f"{card.encoder}, {card.attention} attention",
            is_judged=not ATTENTION[card.attention].is_baseline,
            can_be_challenged=Capability.LEARN_ATTENTION in capabilities,
        )

    def cost(self, card: Card, work: Workload) -> Cost:
        task, tokens, audit, labels = work.task, work.units["test"], work.audit, len(work.task.labels)
        train, gradient = ENCODERS[card.encoder].seconds_per_token
        per_token = train / 3 if card.analyses else 0
        if "gradient" in card.analyses:
            per_token += 3 * labels * gradient
        if "search" in card.analyses:
            per_token += audit.search_steps * _SECONDS_PER_SEARCH_STEP
        if "erasure" in card.analyses:
            per_token += work.sampled * 2 * (audit.integration_steps + 2) * gradient
            if Capability.CONTEXT_FREE not in card.capabilities:
                per_token += work.sampled * (ERASURE_GRADIENTS * gradient + ERASURE_PASSES * train / 3)
            if audit.slow_leave_one_out and Capability.DELETE_CHEAPLY not in card.capabilities:
                per_token += min(1, work.sampled) * tokens / task.test_documents * train / 3
        bounds = _SECONDS_PER_TIGHT_BOUND * task.test_documents if "tight" in card.analyses else 0
        weights = 4 * (work.vocabulary_size * work.space.notes.embedding_size + 500_000)
        bytes_a_token = (4 if card.analyses else 0) + (5 if "search" in card.analyses else 0)
        return Cost(
            card.settings["epochs"] * train * work.units_an_epoch,
            per_token * tokens + bounds,
            PROCESS_BYTES + 8 * weights + BATCH_TOKEN_BYTES * work.space.resources.token_cap,
            weights + tokens * bytes_a_token * (labels if card.per_label else 1),
        )

    def pretrained(self, card: Card, env: Env) -> Any:
        """The encoder, where it does not start at random."""

    def vectors(self, card: Card, env: Env) -> np.ndarray | None:
        """Those that its embeddings start from."""
        if card.imported or not env.task.vectors_id:
            return None
        vectors = env.store.arrays("vectors", env.task.vectors_id, "vectors")["vectors"]
        # A file's vectors set the size, so it is a setting only for those that were learnt.
        return of_size(vectors, card.settings["embedding_size"]) if "embedding_size" in card.settings else vectors

    def word_vectors(self, card: Card, env: Env) -> np.ndarray | None:
        """What it knew of each token id before training, if anything."""
        return self.vectors(card, env)

    def reading_new_words(self, card: Card, env: Env, corpus: Corpus) -> tuple[Corpus, Any]:
        """An altered corpus as training takes it, and any pretrained encoder."""
        return corpus, None

    def training_cap(self, card: Card, env: Env) -> int:
        return self.token_cap(card, env) if card.is_heavy else env.token_cap

    def load(self, card: Card, env: Env) -> "Classifier":
        return env.once(lambda: load_classifier(env.store, card.weights_id, self.pretrained(card, env)).to(env.device))

    def trainer(self, card: Card, env: Env) -> "ClassifierFit":
        scores = word_scores(card, env) if ATTENTION[card.attention].needs_regression else None
        return self._trainer(
            card, env, self.corpus(card, env), self.pretrained(card, env), self.vectors(card, env), scores
        )

    def fit(self, card: Card, env: Env) -> Generator[Scores, None, Fitted]:
        fit = self.trainer(card, env)
        yield from checkpointed_epochs(fit, fit.settings.epochs, card.trial_id, env.store)
        record = fit_record(fit) | {"architecture": asdict(fit.model.architecture)}
        return Fitted(fit.model, record, {"weights": fit.best_arrays()})

    def refit(self, card: Card, env: Env, corpus: Corpus, trial_id: str) -> Generator[Scores, None, "Classifier"]:
        vectors, scores = self.vectors(card, env), None
        if vectors is not None:
            vectors = np.pad(vectors, ((0, len(NEW_WORDS)), (0, 0)), constant_values=np.nan)
        if ATTENTION[card.attention].needs_regression:
            scores = log_odds(regression_on(env, corpus).beta, corpus.in_regression).mean(axis=0)
        fit = self._trainer(card, env, *self.reading_new_words(card, env, corpus), vectors, scores)
        yield from checkpointed_epochs(fit, fit.settings.epochs, trial_id, env.store)
        return fit.model.requires_grad_(False)

    def _trainer(
        self,
        card: Card,
        env: Env,
        corpus: Corpus,
        pretrained: Any,
        vectors: np.ndarray | None,
        scores: np.ndarray | None,
    ) -> "ClassifierFit":
        from raysweep.models.fitting import seeded
        from raysweep.models.pooled.classifier import Classifier
        from raysweep.models.pooled.training import ClassifierFit, TrainingSettings

        sizes = fields_of(Architecture, card.settings)
        if vectors is not None:
            sizes["embedding_size"] = vectors.shape[1]
        if pretrained:
            sizes |= {"embedding_size": pretrained.embedding_size, "hidden_size": pretrained.hidden_size}
        sizes |= {"vocabulary_size": corpus.vocabulary_size, "labels": corpus.labels.shape[1]}
        architecture = Architecture(
            encoder=card.encoder, attention=card.attention, exclusive=env.task.exclusive, **sizes
        )
        with seeded(card.seed):
            model = Classifier(architecture, pretrained).to(env.device)
        model.start_from(vectors=vectors, word_scores=scores)
        settings = TrainingSettings(**fields_of(TrainingSettings, card.settings))
        return ClassifierFit(model, corpus, settings, seed=card.seed, token_cap=self.training_cap(card, env))


def load_classifier(store: Store, trial_id: str, pretrained: Any = None) -> "Classifier":
    from raysweep.models.pooled.classifier import Classifier

    model = Classifier(Architecture(**store.record("trial", trial_id)["architecture"]), pretrained)
    return model.load_trained(store.arrays("trial", trial_id, "weights"))
