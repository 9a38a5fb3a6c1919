"""Training an adversary or a diagnostic MLP, from stored inputs to stored parts."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import pyarrow as pa
import torch

from raysweep.models.fitting import seeded
from raysweep.models.memory import TokenCap
from raysweep.models.pooled.architecture import Architecture
from raysweep.models.pooled.classifier import Classifier
from raysweep.models.pooled.guided import AdversaryFit, GuidedCorpus, diagnostic_mlp
from raysweep.models.pooled.training import ClassifierFit, TrainingSettings
from raysweep.store.entries import ChallengeEntry
from raysweep.sweep.classifier_runs import load_classifier
from raysweep.sweep.epochs import Scores, checkpointed_epochs, fields_of, fit_record
from raysweep.sweep.worker import Context

# Added to the audited model's seed, so that a challenger does not start from that model's own first weights.
_FRESH = 2**31


def train_challenge(trial: ChallengeEntry, place: Context, device: torch.device) -> Iterator[Scores]:
    """Yields each epoch's scores, and stores the trial when it runs out."""
    fit = _fit(trial, place, device)
    yield from checkpointed_epochs(fit, fit.settings.epochs, trial.trial_id, place.store)
    rows = fit.corpus.rows("test")
    record = trial.model_dump() | fit_record(fit, device)
    contents: dict[str, Any] = {}
    if isinstance(fit, AdversaryFit):
        predictions, distances = fit.distances(rows)
        record["architecture"], contents["weights"] = asdict(fit.model.architecture), fit.best_arrays()
    else:
        predictions, distances = fit.predictions(rows), {}
    record |= fit.predictive_scores(rows, predictions) | {name: values.mean() for name, values in distances.items()}
    table = pa.table({"predictions": predictions.tolist(), **distances})
    place.store.put("trial", trial.trial_id, record, predictions=table, **contents)


def _fit(trial: ChallengeEntry, place: Context, device: torch.device) -> ClassifierFit:
    task, target = place.tasks[trial.task], trial.target
    corpus = place.fetch(task.tokens_id)
    if trial.guide_id:
        guide = load_classifier(place.store, trial.guide_id, device)
        corpus = TokenCap(place.token_cap).run(partial(GuidedCorpus.of, corpus, guide))
    architecture = Architecture(**place.store.record("trial", target.trial_id)["architecture"])
    seed, settings = (target.seed + _FRESH) % 2**32, TrainingSettings(**fields_of(TrainingSettings, target.settings))
    with seeded(seed):
        if trial.test == "adversary":
            model = Classifier(architecture)
        else:
            pooling = "additive" if trial.weights == "learned" else "uniform"
            plain = replace(architecture, encoder="projection", attention=pooling)
            model = diagnostic_mlp(plain, imposed=trial.guide_id is not None)
    model.to(device).start_from(vectors=place.fetch(task.vectors_id) if task.vectors_id else None)
    if trial.test == "adversary":
        return AdversaryFit(model, corpus, settings, strength=trial.strength or 0, seed=seed, token_cap=place.token_cap)
    return ClassifierFit(model, corpus, settings, seed=seed, token_cap=place.token_cap)
