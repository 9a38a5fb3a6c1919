"""Auditing a shard of test documents, from stored inputs to stored parts."""

import time
from collections.abc import Iterable, Mapping

import numpy as np

from raysweep.audit.analyses import ANALYSES
from raysweep.audit.documents import Extras
from raysweep.audit.run import audit_documents
from raysweep.audit.sampling import commonest_labels, sample_weights
from raysweep.models.pooled.base import PooledModel
from raysweep.store.entries import ClassifierEntry
from raysweep.store.shards import put_shard
from raysweep.sweep.classifier_runs import word_scores
from raysweep.sweep.epochs import placement
from raysweep.sweep.worker import Context, spans_key


def audit_shard(
    trial: ClassifierEntry, model: PooledModel, span: range, parts: Mapping[str, str], place: Context
) -> None:
    """Run the analyses named in `parts` on the test documents in `span`."""
    started = time.monotonic()
    results = audit_documents(
        model,
        place.corpus(trial),
        np.array(span),
        {name: trial.analyses[name].settings for name in parts},
        token_cap=place.token_cap_for(trial),
        extras=_extras(trial, parts, place),
    )
    # The analyses share one encoding, so each is given an equal part of the time.
    shared = {"trial_id": trial.trial_id, "seconds": (time.monotonic() - started) / len(results)}
    for name, rows in results.items():
        record = shared | trial.analyses[name].settings | placement(model.device)
        put_shard(place.store, name, parts[name], rows, record, model.labels if model.per_label else None)


def _extras(trial: ClassifierEntry, analyses: Iterable[str], place: Context) -> Extras:
    task = place.tasks[trial.task]
    found = dict(place.fetch(spans_key(task, trial.imported)))
    for name in analyses:
        if ANALYSES[name].reads == "word_scores":
            found["word_scores"] = word_scores(trial, place)
        if "sample" in (settings := trial.analyses[name].settings):
            corpus = place.fetch(task.tokens_id)
            labels = commonest_labels(corpus.labels[corpus.rows("train")], settings["sample_labels"])
            predictions = np.array(place.store.table("trial", trial.trial_id, "predictions")["predictions"].to_pylist())
            found["sample"] = sample_weights(predictions, labels, settings["sample"], settings["seed"])
    return Extras(**found)
