"""Mending a results folder before a sweep relies on it."""

from contextlib import suppress

from raysweep._util.log import log
from raysweep.errors import StorageError, counted
from raysweep.jobs import TABLES, extend_plan, load_manifest
from raysweep.jobs.base import Plan, Trial
from raysweep.store.damage import ID, Damage, cut_short
from raysweep.store.files import ArrowFiles
from raysweep.store.judgements import JUDGEMENTS
from raysweep.store.parts import Store

_MOST_NAMED = 5


def repair(files: ArrowFiles, plan: Plan) -> None:
    """The plan is extended on the way, since what is stored decides some of what it needs."""
    damage, reopened = Damage(files), []
    for _ in range(2):
        listed = (part.model_dump_json() for part in (plan.manifest, *plan.manifest.jobs.values()))
        reopened += damage.reopen(set(ID.findall(" ".join(listed))), {one.id for one in plan.manifest.of(Trial)})
        extend_plan(plan, Store(files))
    if reopened:
        log.warning(f"Missing, cut off or damaged, and so done again: {_named(reopened)}.")
    if others := [path for path in damage.faults if path not in reopened]:
        log.warning(f"Missing, cut off or damaged, and left for the sweep that needs it: {_named(others)}.")
    for path in (faults := cut_short(files, ["cache", "checkpoints", "embeddings", *TABLES])):
        files.remove(path)
        files.remove(path.replace(".tokens", ".index"))  # or the pack would still be found
    if faults:
        log.warning(f"Cut off or damaged, and so made again: {_named(faults)}.")
        _publish(files, " ".join(faults))


def _named(paths: list[str]) -> str:
    more = len(paths) - _MOST_NAMED
    return ", ".join(paths[:_MOST_NAMED]) + (f" and {counted(more, 'more file')}" if more > 0 else "")


def _publish(files: ArrowFiles, paths: str) -> None:
    """The rows of whoever is named in `paths`, in any sweep. A later sweep's replace an earlier one's."""
    store = Store(files)
    for name in files.names("sweeps"):
        with suppress(StorageError):  # its parts are damaged too, and it publishes them when it runs again
            manifest = load_manifest(store, files.location, name.removesuffix(".json"))
            for job in manifest.jobs.values():
                if job.id in paths or f"embeddings/{getattr(job, 'config_id', None)}" in paths:
                    job.publish(store, manifest)
            for table, judgement in JUDGEMENTS.items():
                for owner in filter(paths.__contains__, parts := judgement.parts(manifest)):
                    store.publish(table, owner, judgement.rows(store, parts[owner]))
