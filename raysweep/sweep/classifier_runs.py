"""Training a classifier, or scoring a user's own, from stored inputs to stored parts."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from raysweep._util.scores import predictive_scores
from raysweep.models.fitting import seeded
from raysweep.models.memory import TokenCap
from raysweep.models.pooled.architecture import Architecture
from raysweep.models.pooled.base import PooledModel
from raysweep.models.pooled.classifier import Classifier
from raysweep.models.pooled.regression import Regression, bag_of_words, fit_regression
from raysweep.models.pooled.training import ClassifierFit, TrainingSettings
from raysweep.models.pretrained.encoder import Transformer
from raysweep.store.entries import ClassifierEntry
from raysweep.store.parts import Store
from raysweep.sweep.epochs import Scores, checkpointed_epochs, fields_of, fit_record, placement
from raysweep.sweep.worker import Context
from raysweep.units.corpus import Corpus


def train_regression(trial: ClassifierEntry, place: Context) -> None:
    started = time.monotonic()
    corpus: Corpus = place.fetch(place.tasks[trial.task].tokens_id)
    if not corpus.in_regression.any():
        raise ValueError("no word but stop words is common enough for the vocabulary; lower notes.min_documents")
    model, history = fit_regression(corpus, **trial.settings)
    best = max(history, key=lambda scores: scores["validation_roc_auc"])
    record = best | {"history": history, "seconds": time.monotonic() - started} | placement(torch.device("cpu"))
    predictions = model.predict(bag_of_words(corpus, corpus.rows("test")))
    _put_trial(place.store, trial, corpus, predictions, asdict(model), record)


def classifier_fit(trial: ClassifierEntry, place: Context, device: torch.device) -> ClassifierFit:
    task, corpus = place.tasks[trial.task], place.corpus(trial)
    pretrained = place.transformer(trial.imported) if trial.imported else None
    vectors = place.fetch(task.vectors_id) if task.vectors_id and not pretrained else None
    sizes = fields_of(Architecture, trial.settings) | ({} if vectors is None else {"embedding_size": vectors.shape[1]})
    if pretrained:
        sizes |= {"embedding_size": pretrained.embedding_size, "hidden_size": pretrained.hidden_size}
    architecture = Architecture(
        encoder=trial.encoder,
        attention=trial.attention,
        vocabulary_size=corpus.vocabulary_size,
        labels=len(task.labels),
        **sizes,
    )
    with seeded(trial.seed):
        model = Classifier(architecture, pretrained).to(device)
    model.start_from(vectors=vectors, word_scores=word_scores(trial, place) if trial.attention == "logodds" else None)
    settings = TrainingSettings(**fields_of(TrainingSettings, trial.settings))
    token_cap = place.token_cap_for(trial) if pretrained and not pretrained.frozen else place.token_cap
    return ClassifierFit(model, corpus, settings, seed=trial.seed, token_cap=token_cap)


def train_classifier(trial: ClassifierEntry, place: Context, device: torch.device) -> Iterator[Scores]:
    """Yields each epoch's scores, and stores the trial when it runs out."""
    fit = classifier_fit(trial, place, device)
    yield from checkpointed_epochs(fit, fit.settings.epochs, trial.trial_id, place.store)
    predictions = fit.predictions(fit.corpus.rows("test"))
    record = fit_record(fit, device) | {"architecture": asdict(fit.model.architecture)}
    _put_trial(place.store, trial, fit.corpus, predictions, fit.best_arrays(), record)


def score_custom_model(trial: ClassifierEntry, place: Context, device: torch.device) -> None:
    started, corpus, model = time.monotonic(), place.corpus(trial), load_model(trial, place, device)
    predictions = TokenCap(place.token_cap_for(trial)).run(partial(model.predict, corpus, corpus.rows("test")))
    record = {"seconds": time.monotonic() - started} | placement(device)
    _put_trial(place.store, trial, corpus, predictions, None, record)


def load_model(trial: ClassifierEntry, place: Context, device: torch.device) -> PooledModel:
    if trial.imported is None:
        return load_classifier(place.store, trial.trial_id, device)
    if trial.is_custom:
        return place.fetch(trial.imported.model_id).unpack().to(device)
    return load_classifier(place.store, trial.trial_id, device, place.transformer(trial.imported))


def load_classifier(
    store: Store, trial_id: str, device: torch.device | str = "cpu", pretrained: Transformer | None = None
) -> Classifier:
    model = Classifier(Architecture(**store.record("trial", trial_id)["architecture"]), pretrained)
    weights = store.arrays("trial", trial_id, "weights")
    model.load_state_dict(model.state_dict() | {name: torch.tensor(weights[name]) for name in model.trained_weights()})
    return model.requires_grad_(False).to(device)


def word_scores(trial: ClassifierEntry, place: Context) -> np.ndarray:
    """The log odds of each of the trial's token ids: each label's own, or their mean where labels share attention."""
    task = place.tasks[trial.task]
    if not place.store.has("trial", task.regression_id):
        raise ValueError("log odds need the task's regression, which failed")
    regression = Regression(**place.store.arrays("trial", task.regression_id, "weights"))
    scores = regression.word_scores(place.fetch(task.tokens_id).in_regression)
    scores = scores if trial.per_label else scores.mean(axis=0)
    return place.fetch(trial.imported.pieces_id).scores(scores) if trial.imported else scores


def _put_trial(
    store: Store,
    trial: ClassifierEntry,
    corpus: Corpus,
    predictions: np.ndarray,
    weights: Mapping[str, np.ndarray] | None,
    record: dict[str, Any],
) -> None:
    scores = predictive_scores(corpus.labels[corpus.rows("test")], predictions)
    contents = {"predictions": pa.table({"predictions": predictions.tolist()})} | (
        {"weights": weights} if weights else {}
    )
    identity = trial.model_dump(exclude={"analyses"})
    store.put("trial", trial.trial_id, identity | record | scores, **contents)
