"""Training and auditing a classifier, from stored inputs to stored parts."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from raysweep.audit.analyses import ANALYSES, audit_documents
from raysweep.audit.encoded import Extras
from raysweep.audit.sampling import commonest_labels, sample_weights
from raysweep.fitting import seeded
from raysweep.notes.classifier import Architecture, Classifier
from raysweep.notes.corpus import Corpus
from raysweep.notes.regression import Regression, bag_of_words, fit_regression
from raysweep.notes.training import ClassifierFit, Schedule
from raysweep.scores import predictive_scores
from raysweep.store.manifest import ClassifierEntry, TaskEntry
from raysweep.store.parts import Store
from raysweep.store.shards import put_shard
from raysweep.sweep.epochs import Scores, checkpointed_epochs, fields_of, fit_record, whereabouts
from raysweep.sweep.worker import Workplace


def train_regression(trial: ClassifierEntry, place: Workplace) -> None:
    started = time.monotonic()
    corpus: Corpus = place.fetch(place.tasks[trial.task].tokens_id)
    if not corpus.in_regression.any():
        raise ValueError("no word but stop words is common enough for the vocabulary; lower notes.min_documents")
    model, history = fit_regression(corpus, **trial.settings)
    best = max(history, key=lambda scores: scores["validation_roc_auc"])
    record = best | {"history": history, "seconds": time.monotonic() - started} | whereabouts(torch.device("cpu"))
    predictions = model.predict(bag_of_words(corpus, corpus.rows("test")))
    _put_trial(place.store, trial, corpus, predictions, asdict(model), record)


def classifier_fit(trial: ClassifierEntry, place: Workplace, device: torch.device) -> ClassifierFit:
    task = place.tasks[trial.task]
    corpus: Corpus = place.fetch(task.tokens_id)
    vectors = place.fetch(task.vectors_id) if task.vectors_id else None
    sizes = fields_of(Architecture, trial.settings) | ({} if vectors is None else {"embedding_size": vectors.shape[1]})
    architecture = Architecture(
        encoder=trial.encoder,
        attention=trial.attention,
        vocabulary_size=corpus.vocabulary_size,
        labels=len(task.labels),
        **sizes,
    )
    with seeded(trial.seed):
        model = Classifier(architecture).to(device)
    word_scores = _word_scores(place, task) if trial.attention == "logodds" else None
    model.start_from(vectors=vectors, word_scores=word_scores)
    schedule = Schedule(**fields_of(Schedule, trial.settings))
    return ClassifierFit(model, corpus, schedule, seed=trial.seed, token_cap=place.token_cap)


def train_classifier(trial: ClassifierEntry, place: Workplace, device: torch.device) -> Iterator[Scores]:
    """Yields each epoch's scores, and stores the trial when it runs out."""
    fit = classifier_fit(trial, place, device)
    yield from checkpointed_epochs(fit, fit.schedule.epochs, trial.trial_id, place.store)
    predictions = fit.predictions(fit.corpus.rows("test"))
    record = fit_record(fit, device) | {"architecture": asdict(fit.model.architecture)}
    _put_trial(place.store, trial, fit.corpus, predictions, fit.best_arrays(), record)


def load_classifier(store: Store, trial_id: str, device: torch.device | str = "cpu") -> Classifier:
    model = Classifier(Architecture(**store.record("trial", trial_id)["architecture"]))
    weights = store.arrays("trial", trial_id, "weights")
    model.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return model.requires_grad_(False).to(device)


def audit_shard(
    trial: ClassifierEntry, model: Classifier, span: range, parts: Mapping[str, str], place: Workplace
) -> None:
    """Run the analyses named in `parts` on the test documents in `span`."""
    task, started = place.tasks[trial.task], time.monotonic()
    results = audit_documents(
        model,
        place.fetch(task.tokens_id),
        np.array(span),
        {name: trial.analyses[name].settings for name in parts},
        token_cap=place.token_cap,
        extras=_extras(trial, parts, place),
    )
    # The analyses share one encoding, so each is given an equal part of the time.
    shared = {"trial_id": trial.trial_id, "seconds": (time.monotonic() - started) / len(results)}
    for name, rows in results.items():
        record = shared | trial.analyses[name].settings | whereabouts(model.device)
        put_shard(place.store, name, parts[name], rows, record)


def _extras(trial: ClassifierEntry, analyses: Iterable[str], place: Workplace) -> Extras:
    task, found = place.tasks[trial.task], {}
    for name in analyses:
        if ANALYSES[name].needs_regression:
            found["word_scores"] = _word_scores(place, task)
        if ANALYSES[name].needs_evidence:
            found["evidence"] = place.fetch(task.annotations_id)
        if ANALYSES[name].sampled:
            corpus, settings = place.fetch(task.tokens_id), trial.analyses[name].settings
            labels = commonest_labels(corpus.labels[corpus.rows("train")], settings["sample_labels"])
            predictions = np.array(place.store.table("trial", trial.trial_id, "predictions")["predictions"].to_pylist())
            found["sample"] = sample_weights(predictions, labels, settings["sample"], settings["seed"])
    return Extras(**found)


def _word_scores(place: Workplace, task: TaskEntry) -> np.ndarray:
    if not place.store.has("trial", task.regression_id):
        raise ValueError("log odds need the task's regression, which failed")
    regression = Regression(**place.store.arrays("trial", task.regression_id, "weights"))
    return regression.word_scores(place.fetch(task.tokens_id).in_regression)


def _put_trial(
    store: Store,
    trial: ClassifierEntry,
    corpus: Corpus,
    predictions: np.ndarray,
    weights: Mapping[str, np.ndarray],
    record: dict[str, Any],
) -> None:
    scores = predictive_scores(corpus.labels[corpus.rows("test")], predictions)
    table = pa.table({"predictions": predictions.tolist()})
    identity = trial.model_dump(exclude={"analyses"})
    store.put("trial", trial.trial_id, identity | record | scores, weights=weights, predictions=table)
