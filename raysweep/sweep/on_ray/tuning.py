"""Ray Tune's part: one Tune trial for each of ours, an epoch a step, on reused workers."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from ray import tune
from ray.tune.error import TuneError
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from raysweep._util.log import log
from raysweep.errors import StorageError
from raysweep.jobs.base import Context
from raysweep.models.devices import gpu_fault
from raysweep.models.process import on_device, prepare_process
from raysweep.sweep.events import Progress
from raysweep.sweep.executors import Queue
from raysweep.sweep.on_ray.resources import Needs, Placement
from raysweep.sweep.work import Runnable, run_job

_RESTARTS = 10


class _Trainable(tune.Trainable):
    """A worker is reused only for trials with the same needs."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([config["needs"]])

    def setup(self, config: dict[str, Any], context: Context) -> None:  # type: ignore[override]
        needs = config["needs"]
        self._context = on_device(context, prepare_process(int(needs["CPU"]), needs["GPU"] > 0), needs["GPU"])
        self._fault = gpu_fault() if needs["GPU"] else None
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._epochs = run_job(new_config["job"], self._context)
        torch.cuda.empty_cache()  # other trials share this GPU
        return True

    def step(self) -> dict[str, Any]:
        try:
            return next(self._epochs, {"done": True}) | {"gpu_fault": self._fault}
        except StorageError as error:
            return {"done": True, "storage_error": str(error)}


class _Proposer(Searcher):
    def __init__(self, queue: Queue, place: Callable[[Runnable], Needs | None]) -> None:
        super().__init__()
        self._queue, self._place = queue, place
        self._held: Runnable | None = None

    def suggest(self, trial_id: str) -> Any:
        if not (self._held or self._queue.left):
            return self.FINISHED
        job = self._held or self._queue.start_next()
        needs = self._place(job) if job else None
        self._held = None if needs else job
        return {"job": job, "needs": needs} if needs else None

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        """The listener passes this on."""

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        """The store holds all there is to keep."""


class _Stopper(FIFOScheduler):
    def __init__(self, queue: Queue) -> None:
        super().__init__()
        self._queue = queue

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict) -> str:
        return self.CONTINUE if self._queue.goes_on(trial.config["job"], result) else self.STOP


class _Listener(tune.Callback):
    def __init__(self, queue: Queue, placement: Placement, progress: Progress, on_tick: Callable[[int], None]) -> None:
        self._queue, self._placement, self._progress, self._on_tick = queue, placement, progress, on_tick

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self._on_tick(sum(trial.config["needs"]["CPU"] for trial in trials if trial.status == Trial.RUNNING))

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **info: Any) -> None:
        self._progress.epoch_ended(trial.config["job"].title, result)

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        if error := trial.last_result.get("storage_error"):
            raise StorageError(error)
        if fault := trial.last_result.get("gpu_fault"):
            node = trial.last_result["hostname"]
            self._progress.warn_once(f"The GPU of {node} cannot be used, so trials there run on its CPU. {fault}")
        self._placement.release(trial.config["needs"])
        self._queue.ended(trial.config["job"], None)

    def on_trial_recover(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        log.warning(f"The worker of {trial.config['job'].title} was lost. It restarts from its last epoch.")

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        cause = str(trial.get_pickled_error() or trial.get_error()).strip().splitlines()[-1]
        self._placement.release(trial.config["needs"])
        self._queue.ended(trial.config["job"], f"Its worker was lost {_RESTARTS + 1} times. Ray's last word: {cause}")


def run_trials(
    queue: Queue,
    context: Context,
    placement: Placement,
    small_seconds: float,
    scratch: Path,
    progress: Progress,
    on_tick: Callable[[int], None],
) -> None:
    """`on_tick` is called often, and told how many cores the running trials have."""

    def place(job: Runnable) -> Needs | None:
        seconds, work_left = queue.cpu_seconds(job), progress.pace.training.cost_left + progress.pace.audits.cost_left
        return placement.take(is_small=seconds < small_seconds, seconds=seconds, work_left=work_left)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            # Tuner would pickle the listener, which holds the live display and the audit pool.
            tune.run(
                tune.with_parameters(_Trainable, context=context),
                reuse_actors=True,
                max_failures=_RESTARTS,
                raise_on_failed_trial=False,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                storage_path=str(scratch / "tune"),
                trial_dirname_creator=lambda trial: trial.trial_id,
                callbacks=[_Listener(queue, placement, progress, on_tick)],
                verbose=0,
                search_alg=_Proposer(queue, place),
                scheduler=_Stopper(queue),
                num_samples=-1,
            )
        except TuneError as error:
            # Tune wraps whatever a listener raises.
            cause: BaseException | None = error
            while cause and not isinstance(cause, StorageError):
                cause = cause.__context__
            raise cause or error from None
