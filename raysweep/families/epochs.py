"""Training epoch by epoch, with checkpoints."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from raysweep.families.base import Scores
from raysweep.store.parts import Store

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


def fit_record(fit: "Fit") -> dict[str, Any]:
    return {name: value for name, value in fit.best_epoch.items() if name.startswith("validation_")} | {
        "best_epoch": fit.best_epoch["epoch"],
        "history": fit.history,
        "seconds": sum(scores["seconds"] for scores in fit.history),
    }


def best_record(history: Sequence[Scores]) -> dict[str, Any]:
    """For a model that is fitted once for each of several settings."""
    return max(history, key=lambda scores: scores["validation_roc_auc"]) | {"history": history}


def fields_of(kind: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    return {field.name: settings[field.name] for field in fields(kind) if field.name in settings}
