"""What the trials that go epoch by epoch share."""

import platform
from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from raysweep.store.parts import Store
from raysweep.trials.base import Scores

if TYPE_CHECKING:
    from raysweep.models.fitting import Fit


def checkpointed_epochs(fit: "Fit", epochs: int, trial_id: str, store: Store) -> Iterator[Scores]:
    """Carry on from the stored checkpoint, if any, and leave the model at its best epoch."""
    if checkpoint := store.checkpoint(trial_id):
        fit.resume(checkpoint)
    while len(fit.history) < epochs:
        scores = fit.run_epoch()
        if len(fit.history) < epochs:
            store.save_checkpoint(trial_id, fit.checkpoint())
        yield scores
    fit.keep_best()


def fit_record(fit: "Fit", device: str) -> dict[str, Any]:
    return {name: value for name, value in fit.best_epoch.items() if name.startswith("validation_")} | {
        "best_epoch": fit.best_epoch["epoch"],
        "history": fit.history,
        "seconds": sum(scores["seconds"] for scores in fit.history),
        **placement(device),
    }


def placement(device: str) -> dict[str, str]:
    return {"device": device, "node": platform.node()}


def fields_of(kind: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    return {field.name: settings[field.name] for field in fields(kind) if field.name in settings}
