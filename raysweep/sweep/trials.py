"""Ray Tune's part: one Tune trial for each of ours, an epoch a step, on reused workers."""

import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from ray import tune
from ray.tune.experiment import Trial

from raysweep.errors import StorageError
from raysweep.fitting import Diverged
from raysweep.store.manifest import AutoencoderEntry, Entry
from raysweep.sweep.autoencoder_runs import fit_pca, train_autoencoder
from raysweep.sweep.classifier_runs import train_classifier, train_regression
from raysweep.sweep.worker import Workplace, prepare_process

_RESTARTS = 5


def _epochs(entry: Entry, place: Workplace, device: torch.device) -> Iterator[dict[str, Any]]:
    if isinstance(entry, AutoencoderEntry):
        if entry.prior == "pca":
            fit_pca(entry, place)
        else:
            yield from train_autoencoder(entry, place, device)
    elif entry.is_regression:
        train_regression(entry, place)
    else:
        yield from train_classifier(entry, place, device)


class _Trainable(tune.Trainable):
    def setup(  # type: ignore[override]
        self, config: dict[str, Any], place: Workplace, entries: Mapping[str, Entry], needs: dict[str, float]
    ) -> None:
        self._place, self._entries = place, entries
        self._device = prepare_process(int(needs["CPU"]), needs["GPU"] > 0)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._epochs = self._run(self._entries[new_config["trial_id"]])
        return True

    def step(self) -> dict[str, Any]:
        try:
            return next(self._epochs, {"done": True})
        except StorageError as error:
            return {"done": True, "storage_error": str(error)}

    def _run(self, entry: Entry) -> Iterator[dict[str, Any]]:
        store = self._place.store
        try:
            # Another sweep may have finished it, or this one just before its worker was lost.
            if not store.has("trial", entry.trial_id):
                yield from _epochs(entry, self._place, self._device)
        except StorageError:
            raise
        except Exception as error:
            # A trial sees token ids and never text, so its errors are safe to keep.
            store.record_failure(entry.trial_id, f"{type(error).__name__}: {error}", traceback.format_exc())
            if not isinstance(error, Diverged):
                return  # the cause may pass, so the next run carries on from the checkpoint
        store.drop_checkpoint(entry.trial_id)


class Listener(tune.Callback):
    """Passes Tune's events on, by our trial ids."""

    def __init__(
        self,
        *,
        on_epoch: Callable[[str, int], None],
        on_end: Callable[[str, str | None], None],
        on_tick: Callable[[], None],
    ) -> None:
        self._on_epoch, self._on_end, self._on_tick = on_epoch, on_end, on_tick

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self._on_tick()

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **info: Any) -> None:
        if "epoch" in result:
            self._on_epoch(trial.config["trial_id"], result["epoch"])

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        if error := trial.last_result.get("storage_error"):
            raise StorageError(error)
        self._on_end(trial.config["trial_id"], None)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        cause = str(trial.get_pickled_error() or trial.get_error()).strip().splitlines()[-1]
        self._on_end(trial.config["trial_id"], f"Its worker was lost {_RESTARTS + 1} times. Ray's last word: {cause}")


def run_trials(
    entries: Sequence[Entry], place: Workplace, needs: dict[str, float], scratch: Path, listener: Listener
) -> None:
    """Run `entries` in order, each with the resources in `needs`."""
    if not entries:
        return
    by_id = {entry.trial_id: entry for entry in entries}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Tuner would pickle the listener, which holds the live display and the audit pool.
        tune.run(
            tune.with_parameters(_Trainable, place=place, entries=by_id, needs=needs),
            config={"trial_id": tune.grid_search(list(by_id))},
            resources_per_trial=tune.PlacementGroupFactory([needs]),
            reuse_actors=True,
            max_failures=_RESTARTS,
            raise_on_failed_trial=False,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            storage_path=str(scratch / "tune"),
            callbacks=[listener],
            verbose=0,
        )
