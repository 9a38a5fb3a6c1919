"""Ray Tune's part: one Tune trial for each of ours, an epoch a step, on reused workers."""

import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from ray import tune
from ray.tune.error import TuneError
from ray.tune.experiment import Trial

from raysweep.errors import StorageError
from raysweep.models.fitting import Diverged
from raysweep.store.entries import AutoencoderEntry, CandidateEntry, ChallengeEntry, ClassifierEntry, Entry
from raysweep.sweep.autoencoder_runs import autoencoder_fit, fit_pca, train_autoencoder
from raysweep.sweep.challenge_runs import train_challenge
from raysweep.sweep.classifier_runs import classifier_fit, score_custom_model, train_classifier, train_regression
from raysweep.sweep.epochs import checkpointed_epochs
from raysweep.sweep.process import prepare_process
from raysweep.sweep.worker import Context

Job = Entry | CandidateEntry

_RESTARTS = 10


def _epochs(job: Job, place: Context, device: torch.device) -> Iterator[dict[str, Any]]:
    match job:
        case CandidateEntry():
            yield from _candidate_epochs(job, place, device)
        case AutoencoderEntry(prior="pca"):
            fit_pca(job, place)
        case AutoencoderEntry():
            yield from train_autoencoder(job, place, device)
        case ChallengeEntry():
            yield from train_challenge(job, place, device)
        case ClassifierEntry(is_regression=True):
            train_regression(job, place)
        case ClassifierEntry(is_custom=True):
            score_custom_model(job, place, device)
        case ClassifierEntry():
            yield from train_classifier(job, place, device)


def _candidate_epochs(job: CandidateEntry, place: Context, device: torch.device) -> Iterator[dict[str, Any]]:
    """A candidate reports its validation scores to the search, and never sees test data."""
    model = job.model
    fit = (
        classifier_fit(model, place, device)
        if isinstance(model, ClassifierEntry)
        else autoencoder_fit(model, place, device)
    )
    try:
        for scores in checkpointed_epochs(fit, model.settings["epochs"], job.trial_id, place.store):
            yield {"epoch": scores["epoch"], "history": list(fit.history)}
    except Diverged:
        yield {"diverged": True, "history": fit.history}


class _Trainable(tune.Trainable):
    def setup(self, config: dict[str, Any], place: Context, needs: dict[str, float]) -> None:  # type: ignore[override]
        self._place = place
        self._device = prepare_process(int(needs["CPU"]), needs["GPU"] > 0)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._epochs = self._run(new_config["entry"])
        torch.cuda.empty_cache()  # other trials share this GPU
        return True

    def step(self) -> dict[str, Any]:
        try:
            return next(self._epochs, {"done": True})
        except StorageError as error:
            return {"done": True, "storage_error": str(error)}

    def _run(self, job: Job) -> Iterator[dict[str, Any]]:
        store = self._place.store
        try:
            # Another sweep may have finished it, or this one just before its worker was lost.
            if not store.has("trial", job.trial_id):
                yield from _epochs(job, self._place, self._device)
        except StorageError:
            raise
        except Exception as error:
            # A trial sees token ids and never text, so its errors are safe to keep.
            store.record_failure(job.trial_id, f"{type(error).__name__}: {error}", traceback.format_exc())
            if not isinstance(error, Diverged):
                return  # the cause may pass, so the next run carries on from the checkpoint
        store.drop_checkpoint(job.trial_id)


class Listener(tune.Callback):
    """Passes Tune's events on. `on_tick` is told whether any trial is running."""

    def __init__(
        self,
        *,
        on_epoch: Callable[[Job, int], None],
        on_end: Callable[[Any, str | None], None],
        on_tick: Callable[[bool], None],
    ) -> None:
        self._on_epoch, self._on_end, self._on_tick = on_epoch, on_end, on_tick

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self._on_tick(any(trial.status == Trial.RUNNING for trial in trials))

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **info: Any) -> None:
        if "epoch" in result:
            self._on_epoch(trial.config["entry"], result["epoch"])

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        if error := trial.last_result.get("storage_error"):
            raise StorageError(error)
        self._on_end(trial.config["entry"], None)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        cause = str(trial.get_pickled_error() or trial.get_error()).strip().splitlines()[-1]
        self._on_end(trial.config["entry"], f"Its worker was lost {_RESTARTS + 1} times. Ray's last word: {cause}")


def in_order(entries: Sequence[Entry]) -> dict[str, Any]:
    return {"config": {"entry": tune.grid_search(list(entries))}}


def run_trials(
    source: dict[str, Any], place: Context, needs: dict[str, float], scratch: Path, listener: Listener
) -> None:
    """Run the trials that the Tune options in `source` give, each with the resources in `needs`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            # Tuner would pickle the listener, which holds the live display and the audit pool.
            tune.run(
                tune.with_parameters(_Trainable, place=place, needs=needs),
                resources_per_trial=tune.PlacementGroupFactory([needs]),
                reuse_actors=True,
                max_failures=_RESTARTS,
                raise_on_failed_trial=False,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                storage_path=str(scratch / "tune"),
                trial_dirname_creator=lambda trial: trial.trial_id,
                callbacks=[listener],
                verbose=0,
                **source,
            )
        except TuneError as error:
            # Tune wraps whatever a listener raises.
            cause: BaseException | None = error
            while cause and not isinstance(cause, StorageError):
                cause = cause.__context__
            raise cause or error from None
