"""One sweep, from a space's name to stored results."""

from collections.abc import Sequence
from pathlib import Path

from raysweep._util.scratch import scratch_folder
from raysweep.data.hourly.series import store_series
from raysweep.data.text.parts import store_cohort
from raysweep.space.load import Paths, load_space
from raysweep.store.files import ArrowFiles
from raysweep.store.parts import Store, create_store, is_store
from raysweep.store.searches import is_finished, read_candidates
from raysweep.store.shards import missing_shards
from raysweep.store.tables import declare_tables, publish, publish_search
from raysweep.sweep.derived import add_derived_trials
from raysweep.sweep.dry_run import show_dry_run
from raysweep.sweep.plan import Plan, make_plan
from raysweep.sweep.progress import Progress
from raysweep.sweep.session import ray_session
from raysweep.sweep.summary import show_summary, show_tasks
from raysweep.sweep.verdicts import give_verdicts


def run_sweep(
    space_name: str, *, data: Path | None, out: str, address: str | None, overrides: Sequence[str], dry_run: bool
) -> bool:
    """Do what is missing from `out`. Returns whether everything finished."""
    space, path = load_space(space_name, overrides)
    files = ArrowFiles(out)
    existing = Store(files) if is_store(files) else None
    with scratch_folder() as scratch:
        plan = make_plan(space, Paths(path, data), scratch)
        show_tasks(plan)
        if existing:
            add_derived_trials(plan, existing)
        if dry_run:
            show_dry_run(plan, existing)
            return True
        progress = _carry_out(plan, files, address, scratch)
    return show_summary(plan.manifest, Store(files), out, trained=progress.trained, audited=progress.audited)


def _carry_out(plan: Plan, files: ArrowFiles, address: str | None, scratch: Path) -> Progress:
    store, manifest = create_store(files), plan.manifest
    declare_tables(store)
    for name, cohort in plan.cohorts.items():
        store_cohort(store, manifest.tasks[name], cohort)
    for series in plan.series.values():
        store_series(store, series)
    manifest.save(store)
    trained = [trial for trial in manifest.trials if store.has("trial", trial.trial_id)]
    for trial in trained:
        # An earlier run may have stopped between a part and its rows, or have used other audit settings.
        publish(store, manifest, trial)

    searching = False
    for search in manifest.searches:
        candidates = read_candidates(store, search)
        publish_search(store, manifest, search, candidates)
        searching |= not is_finished(search, candidates)

    progress = Progress()
    if searching or len(trained) < len(manifest.trials) or any(missing_shards(store, trial) for trial in trained):
        with ray_session(address, scratch) as session, progress:
            from raysweep.sweep.stages import Stages

            Stages(plan, files, session, progress).run()
    give_verdicts(store, manifest, plan.space)
    return progress
