"""How long a sweep takes on many workers, by the scheduler's own order and a simulated clock.

python -m analysis.simulated_cluster full 64       # at the sizes of Jain et al.'s table 3, by the plan's estimates
python -m analysis.simulated_cluster RESULTS 2     # a finished sweep's training, by the times that it recorded

Challenges are taken to be of the costliest model. Audits take the cores that no trial wants, in shards.
"""

import heapq
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import raysweep
from raysweep._util.scratch import scratch_folder
from raysweep.jobs import estimates
from raysweep.jobs.base import LATER, Trial
from raysweep.space.load import Paths, load_space
from raysweep.sweep.agenda import GAIN_OF_TWO_CORES, Agenda, needs_two_cores
from raysweep.sweep.on_ray.session import MOST_WAITING
from raysweep.sweep.plan import make_plan

# Training and test notes, and their mean tokens. A tenth of the first are for validation.
SIZES = {
    "readmission": (29_289, 5_000, 3_865),
    "mortality": (26_022, 5_000, 3_901),
    "phenotyping": (31_075, 5_000, 3_641),
    "hip": (3_650, 794, 2_624),
    "knee": (2_988, 630, 2_586),
}
_SHARDS = 20


@dataclass(frozen=True)
class Work:
    trial_id: str
    task: str
    expected: float
    """The plan's estimate, by which it is ordered."""
    seconds: float
    audit_seconds: float = 0
    is_later: bool = False
    follows: None = None


def finishing_time(works: Sequence[Work], workers: int) -> float:
    later, shards = [work for work in works if work.is_later], deque[float]()
    unended = {work for work in works if not work.is_later}

    def foreseen() -> Mapping[str, float]:
        return {work.task: work.expected for work in sorted(later, key=lambda work: work.expected)}

    def ended(work: Any, _: str | None) -> None:
        unended.discard(work)
        shards.extend([work.audit_seconds / _SHARDS] * (_SHARDS if work.audit_seconds else 0))

    def add_next() -> None:
        busy = {work.task for work in unended}
        ready: Any = [work for work in later if work.task not in busy]
        later[:] = [work for work in later if work.task in busy]
        agenda.add(ready, foreseen())

    agenda = Agenda(lambda work: work.expected, lambda work: work.task, ended, add_next)
    agenda.add([work for work in works if not work.is_later], foreseen())  # type: ignore[misc]
    now, started, free, waiting = 0.0, 0, workers, deque[tuple[Any, int]]()
    running: list[tuple[float, int, Any, int]] = []
    unstarted = sum(work.expected + work.audit_seconds for work in works)
    while True:
        while len(waiting) < MOST_WAITING and (drawn := agenda.start_next()):  # as Tune draws them
            left = unstarted + sum(cores * (end - now) for end, _, _, cores in running)
            waiting.append((drawn, 2 if needs_two_cores(agenda.cpu_seconds(drawn), left, workers) else 1))
        fits = next((pair for pair in waiting if pair[1] <= free), None)
        if fits or (free and shards and not waiting):
            work, cores = fits or (None, 1)
            seconds = work.seconds / (GAIN_OF_TWO_CORES if cores == 2 else 1) if work else shards.popleft()
            waiting = deque(pair for pair in waiting if pair is not fits)
            free, unstarted = free - cores, unstarted - (work.expected if work else seconds)
            heapq.heappush(running, (now + seconds, started := started + 1, work, cores))
        elif running:
            now, _, work, cores = heapq.heappop(running)
            free += cores
            if work:
                agenda.ended(work, None)
        else:
            return now


def at_mimics_size(space: str) -> list[Work]:
    loaded, path = load_space(space)
    with scratch_folder() as scratch:
        plan = make_plan(loaded, Paths(path, None), scratch)
    for name, (training, test, tokens) in SIZES.items():
        examples = {"train": training * 9 // 10, "validation": training // 10, "test": test}
        plan.sizes[name] = examples, {split: count * tokens for split, count in examples.items()}
        plan.manifest.tasks[name].test_documents = test
    return [
        Work(
            str(number),
            line.task if line.trial_id == LATER else plan.manifest.jobs[line.trial_id].task,
            line.training_seconds,
            line.training_seconds,
            line.audit_seconds,
            is_later=bool(line.task),
        )
        for number, line in enumerate(estimates(plan, None))
    ]


def _of_a_space(space: str, workers: int) -> None:
    works, rng = at_mimics_size(space), np.random.default_rng(0)
    total = sum(work.seconds + work.audit_seconds for work in works)
    print(f"{len(works)} trials, and {total / 3600:,.0f} core-hours: {total / 3600 / workers:.1f} hours a worker.")
    print(f"With exact estimates it takes {finishing_time(works, workers) * workers / total:.2f} times that.")
    ratios = []
    for factors in rng.lognormal(-0.005, 0.1, (20, len(works))):
        varied = [Work(**vars(one) | {"seconds": one.seconds * by}) for one, by in zip(works, factors, strict=True)]
        ratios.append(
            finishing_time(varied, workers) * workers / sum(one.seconds + one.audit_seconds for one in varied)
        )
    print(f"With trials that vary by 10%, a median of {np.median(ratios):.2f} times, and at most {max(ratios):.2f}.")


def _of_results(folder: Path, workers: int) -> None:
    results = raysweep.open_results(folder)
    trials = [trial for trial in results.manifest.of(Trial) if not trial.is_preliminary]
    seconds = np.array([trial.record(results.store)["seconds"] for trial in trials])
    ends = np.array([(folder / "parts/trial" / trial.trial_id / "done.json").stat().st_mtime for trial in trials])
    works = [
        Work(trial.trial_id, trial.task, took, took, is_later=not trial.cards)
        for trial, took in zip(trials, seconds.tolist(), strict=True)
    ]
    print(f"Simulated: {finishing_time(works, workers):.0f} s. Measured: {ends.max() - (ends - seconds).min():.0f} s.")


def main(source: str, workers: str) -> None:
    if Path(source).is_dir():
        _of_results(Path(source), int(workers))
    else:
        _of_a_space(source, int(workers))


if __name__ == "__main__":
    main(*sys.argv[1:])
