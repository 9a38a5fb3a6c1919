"""One sweep, from a checked space to stored results."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from raysweep._util.scratch import scratch_folder
from raysweep.data.hourly.labelled import store_grid
from raysweep.data.hourly.series import store_series
from raysweep.data.text.parts import store_cohort
from raysweep.results.frames import Results
from raysweep.space.load import Paths
from raysweep.space.schema import Space
from raysweep.store.files import ArrowFiles
from raysweep.store.parts import Store, create_store, is_store
from raysweep.sweep.description import log_tasks
from raysweep.sweep.events import Progress
from raysweep.sweep.plan import make_plan
from raysweep.sweep.repair import repair
from raysweep.sweep.verdicts import give_verdicts
from raysweep.trials.base import Conclusion, Trial
from raysweep.trials.context import Plan
from raysweep.trials.kinds import TABLES, extend_plan
from raysweep.trials.search import SearchEntry


@dataclass(frozen=True)
class Sweep:
    plan: Plan
    files: ArrowFiles
    scratch: Path

    @property
    def existing(self) -> Store | None:
        return Store(self.files) if is_store(self.files) else None

    def run(self, address: str | None, progress: Progress) -> Results:
        """Do what is missing from the results folder."""
        store, plan, manifest = create_store(self.files, TABLES), self.plan, self.plan.manifest
        for name, cohort in plan.cohorts.items():
            store_cohort(store, manifest.tasks[name], cohort)
        for name, examples in plan.examples.items():
            store_grid(store, manifest.tasks[name], examples)
        for series in plan.series.values():
            store_series(store, series)
        manifest.save(store)
        trials, searches = manifest.of(Trial), manifest.of(SearchEntry)
        for entry in (*(trial for trial in trials if trial.is_done(store)), *searches):
            # An earlier run may have stopped between a part and its rows, or have used other audit settings.
            entry.publish(store, manifest)
        searched = all(search.is_finished(search.candidates(store)) for search in searches)
        if not (searched and all(trial.is_complete(store) for trial in trials)):
            # These bring in torch.
            from raysweep.sweep.executors import open_executor
            from raysweep.sweep.stages import Stages

            with open_executor(address, plan.space.resources, self.scratch, progress) as executor:
                Stages(plan, self.files, executor, progress).run()
        for conclusion in manifest.of(Conclusion):
            conclusion.publish(store, manifest)
        give_verdicts(store, manifest, plan.space)
        return Results(store, manifest)


@contextmanager
def planned_sweep(space: Space, paths: Paths, out: str, *, dry_run: bool = False) -> Iterator[Sweep]:
    """Everything is read and checked here. Nothing is written, except to mend what is damaged."""
    files = ArrowFiles(out)
    is_store(files)
    with scratch_folder() as scratch:
        sweep = Sweep(make_plan(space, paths, scratch), files, scratch)
        log_tasks(sweep.plan)
        if (store := sweep.existing) and not dry_run:
            repair(files, sweep.plan)  # which extends the plan itself
        else:
            extend_plan(sweep.plan, store)
        yield sweep
