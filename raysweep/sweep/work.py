"""What a worker does, under either executor: run a trial, or audit a shard of test documents."""

import traceback
from collections.abc import Iterator
from functools import partial
from typing import Any

from raysweep.errors import Diverged, StorageError
from raysweep.families.base import Env
from raysweep.families.cards import Loaded
from raysweep.jobs.audit import Shard
from raysweep.jobs.base import Context, Trial
from raysweep.jobs.search import CandidateTrial
from raysweep.models.devices import Patience, patiently

Runnable = Trial | CandidateTrial
IN_AUDIT = "in its audit: "


def run_job(job: Runnable, context: Context) -> Iterator[dict[str, Any]]:
    """Gives each epoch's result. Any failure but the store's own is recorded there."""
    store = context.store
    try:
        # Another sweep may have finished it, or this one just before its worker was lost.
        patience = Patience()
        while not store.has("trial", job.trial_id):
            with patience:
                yield from job.run(context)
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


class Auditor:
    """It keeps its last model, since a trial's shards come together."""

    def __init__(self) -> None:
        self._loaded: dict[tuple[str, str], tuple[Env, Loaded]] = {}

    def audit(self, shard: Shard, context: Context) -> str | None:
        """Returns why the shard failed, if it did."""
        try:
            if (key := (shard.card.trial_id, context.device)) not in self._loaded:
                self._loaded.clear()
                env = context.env(shard.card)
                self._loaded[key] = env, patiently(partial(Loaded.of, shard.card, env))
            shard.run(context, *self._loaded[key])
        except StorageError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            context.store.record_failure(shard.card.trial_id, IN_AUDIT + cause, traceback.format_exc())
            return cause
        return None
