"""What a worker does, under either executor: run a trial, or audit a shard of test documents."""

import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from raysweep.audit.run import audit_documents
from raysweep.errors import Diverged, StorageError
from raysweep.models.capabilities import Model
from raysweep.models.memory import Patience, patiently
from raysweep.store.shards import put_shard
from raysweep.sweep.extras import extras_for
from raysweep.trials.base import Trial
from raysweep.trials.classifier import ClassifierTrial
from raysweep.trials.context import Context
from raysweep.trials.epochs import placement
from raysweep.trials.search import CandidateTrial

Job = Trial | CandidateTrial
IN_AUDIT = "in its audit: "


def run_job(job: Job, context: Context, device: str) -> Iterator[dict[str, Any]]:
    """Gives each epoch's result. Any failure but the store's own is recorded there."""
    store = context.store
    try:
        # Another sweep may have finished it, or this one just before its worker was lost.
        patience = Patience()
        while not store.has("trial", job.trial_id):
            with patience:
                yield from job.run(context, device)
                break
            patience.wait()  # and then go on from its checkpoint
    except StorageError:
        raise
    except Exception as error:
        # A trial sees token ids and never text, so its errors are safe to keep.
        store.record_failure(job.trial_id, f"{type(error).__name__}: {error}", traceback.format_exc())
        if not isinstance(error, Diverged):
            return  # the cause may pass, so the next run carries on from the checkpoint
    store.drop_checkpoint(job.trial_id)


@dataclass
class Shard:
    trial: ClassifierTrial
    span: range
    parts: dict[str, str]
    """By analysis."""
    attempts: int = 0


class Auditor:
    """It keeps its last model, since a trial's shards come together."""

    def __init__(self) -> None:
        self._loaded: dict[tuple[str, str], Model] = {}

    def audit(self, shard: Shard, context: Context, device: str) -> str | None:
        """Returns why the shard failed, if it did."""
        try:
            if (key := (shard.trial.trial_id, device)) not in self._loaded:
                self._loaded.clear()
                self._loaded[key] = patiently(partial(shard.trial.load_model, context, device))
            _audit(shard, self._loaded[key], context, device)
        except StorageError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            context.store.record_failure(shard.trial.trial_id, IN_AUDIT + cause, traceback.format_exc())
            return cause
        return None


def _audit(shard: Shard, model: Model, context: Context, device: str) -> None:
    started, trial = time.monotonic(), shard.trial
    requests = {name: trial.analyses[name].settings for name in shard.parts}
    extras = extras_for(trial, model, context, requests, shard.span)
    corpus, cap = trial.corpus(context), trial.token_cap(context)
    results = audit_documents(model, corpus, np.array(shard.span), requests, token_cap=cap, extras=extras)
    # The analyses share one reading, so each is given an equal part of the time.
    shared = {"trial_id": trial.trial_id, "seconds": (time.monotonic() - started) / len(results)} | placement(device)
    for name, rows in results.items():
        put_shard(
            context.store,
            name,
            shard.parts[name],
            rows,
            shared | requests[name],
            model.labels if model.per_label else None,
        )
