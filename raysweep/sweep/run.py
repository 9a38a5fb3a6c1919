"""One sweep, from a checked space to stored results."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import starmap
from pathlib import Path
from typing import Any

from raysweep._util.ids import digest
from raysweep._util.log import log
from raysweep._util.scratch import scratch_folder
from raysweep._util.wording import marked
from raysweep.arrays.corpus import SPLITS
from raysweep.data.examples import store_validation
from raysweep.data.series import store_series
from raysweep.errors import counted
from raysweep.jobs import TABLES, extend_plan, load_manifest
from raysweep.jobs.base import Plan, Trial
from raysweep.jobs.search import Search
from raysweep.results.frames import Results
from raysweep.space.load import Paths
from raysweep.space.schema import Space
from raysweep.store.entries import ImportedEntry, SeriesEntry, TaskEntry, dropped
from raysweep.store.files import ArrowFiles, side_by_side
from raysweep.store.manifest import Manifest, sweep_ids
from raysweep.store.parts import Store, create_store, is_store
from raysweep.store.schemas import JUDGEMENTS
from raysweep.store.snapshot import Snapshot, as_it_is_now
from raysweep.sweep import repeats
from raysweep.sweep.events import Progress
from raysweep.sweep.plan import make_plan
from raysweep.sweep.repair import repair
from raysweep.sweep.turns import in_its_turn
from raysweep.sweep.verdicts import give_verdicts
from raysweep.units import FORMS, UNITS
from raysweep.verdict.terms import RULE


def log_tasks(plan: Plan) -> None:
    manifest = plan.manifest
    for task in manifest.tasks.values():
        for line in _of_task(plan, task):
            log.info(line)
    for task in (task for task in manifest.derived.values() if task.table):
        size = counted(task.test_documents, "example")
        log.info(f"{task.parent}: the external table {task.table} has {size}.{_lost(task)}")
    for card in manifest.cards:
        if (cost := plan.cost(card)).calls:
            sent = f"{cost.calls:,} model calls" + (f" and {cost.tokens:,} prompt tokens" if cost.tokens else "")
            log.info(f"{card.title}: up to about {sent} in all, which audit.max_calls can bound.")
    for task in manifest.generated.values():
        log.info(f"{_name(task)}: {counted(task.test_documents, 'visit')}.{_lost(task)}")
    for series in manifest.series.values():
        sizes = f"{series.patients:,} patients, {series.hours:,} hours and {len(series.variables)} variables"
        log.info(f"{_name(series)}: {sizes}.{_lost(series)}")
    _log_warnings(plan)


def _log_warnings(plan: Plan) -> None:
    manifest, notes = plan.manifest, plan.space.notes
    for warning in (
        *(own.about(task.name) for task in manifest.all_tasks for own in task.warnings),
        *manifest.warnings,
    ):
        log.warning(warning)
    for name, reason in manifest.skipped.items():
        log.warning(f"{name} is skipped. {reason}")
    if not any(task.trains_on_words for task in manifest.tasks.values()):
        return
    if len(notes.seeds) == 1 and notes.seeds[0] > 1:
        log.warning(f"notes.seeds is one seed, numbered {notes.seeds[0]}. For several, list them, as in [0, 1, 2].")
    if notes.expect_vectors and not notes.vector_file:
        log.warning(
            "No vectors are given, where Jain et al. start from ones that were trained on other text. "
            "Give a word2vec, GloVe or fastText file with --set notes.vectors=FILE."
        )


def _of_task(plan: Plan, task: TaskEntry) -> Iterator[str]:
    cohort = plan.cohorts[task.name]
    train, validation, test = (len(cohort.rows(split)) for split in SPLITS)
    in_test = cohort.labels.iloc[cohort.rows("test")].sum()
    positives = f", with {counted(in_test.iloc[0], 'test positive')}" if len(in_test) == 1 else ""
    trained = f"{train:,} training, {validation:,} validation and " if task.trains else ""
    trained = f"{task.folds} folds, with " if task.folds else trained
    yield f"{_name(task)}: {trained}{test:,} test examples{positives}.{_lost(task)}"
    for name, model in task.imported.items():
        if about := plan.imported[task.name, model.model_id].about:
            yield f"{task.name}: {name} {about}."
    if inputs := FORMS[task.form].inputs_in_words(task):
        yield f"{task.name}: {inputs}"
    for number, spans in () if cohort.explanations is None else cohort.explanations.groupby("explanation"):
        yield f"{task.name}: {task.explanations[number]} covers {counted(spans['document'].nunique(), 'test example')}."


def _name(task: TaskEntry | SeriesEntry) -> str:
    return marked(task.name, task.synthetic)


def _lost(task: TaskEntry | SeriesEntry) -> str:
    """MIMIC's rules are the cohort's definition."""
    return "" if task.source == "mimic" else dropped(task.flow)


@dataclass(frozen=True)
class Sweep:
    plan: Plan
    files: ArrowFiles
    at_first: ArrowFiles
    """The same folder, for as long as no worker writes to it."""
    scratch: Path
    asked: str
    """A hash of all that decides its rows."""
    inputs: str | None = None
    """The state of what its plan was read from."""
    is_repeat: bool = False

    @property
    def existing(self) -> Store | None:
        return Store(self.at_first) if is_store(self.at_first) else None

    @property
    def sealed(self) -> dict[str, Any] | None:
        """What this very sweep left when it finished, if nothing has changed since."""
        found = self.at_first.sealed if isinstance(self.at_first, Snapshot) else None
        return found if found and found["asked"] == self.asked else None

    def run(self, address: str | None, progress: Progress) -> Results:
        """Do what is missing from the results folder."""
        manifest = self.plan.manifest
        if sealed := self.sealed:
            for table, judgement in JUDGEMENTS.items():
                judgement.parts(manifest).update(sealed[table])
        if sealed or self.is_repeat:
            manifest.save(store := Store(self.at_first))
            return Results(store, manifest)
        create_store(self.at_first, TABLES)
        with in_its_turn(self.files, manifest, progress):  # another sweep may have had its turn meanwhile
            return self._finished(Store(as_it_is_now(self.files)), address, progress)

    def _finished(self, store: Store, address: str | None, progress: Progress) -> Results:
        self._open(store)
        extend_plan(self.plan, store)
        if not _has_nothing_to_do(store, manifest := self.plan.manifest):
            # These bring in torch.
            from raysweep.sweep.executors import open_executor
            from raysweep.sweep.stages import Stages, foresee

            unaudited = [one for one in manifest.of(Trial) if one.is_done(store) and not one.is_complete(store)]
            foresee(self.plan, store, progress)
            with open_executor(address, self.plan.space.resources, self.scratch, progress) as executor:
                Stages(self.plan, self.files, executor, progress).run()
            store = Store(as_it_is_now(self.files))
            for trial in unaudited:  # another sweep may have done its audits, and this one overwritten its rows
                trial.publish(store, manifest)
        for job in (job for job in manifest.jobs.values() if not isinstance(job, Trial | Search)):
            job.publish(store, manifest)
        give_verdicts(store, manifest, self.plan.space)
        if isinstance(store.files, Snapshot) and _has_nothing_to_do(store, manifest):
            store.files.seal({"asked": self.asked} | {table: one.parts(manifest) for table, one in JUDGEMENTS.items()})
        if self.inputs and self.files.is_local and _has_nothing_to_do(store, manifest):
            repeats.remember(self.files, manifest, list(self.plan.paths.read), self.inputs)
        return Results(store, manifest)

    def _open(self, store: Store) -> None:
        """Store the data, the manifest, and the rows of all that is already done."""
        plan, manifest = self.plan, self.plan.manifest
        for name, cohort in plan.cohorts.items():
            FORMS[manifest.task(name).form].store(store, manifest.task(name), cohort)
            store_validation(store, manifest.task(name), cohort)
        for visits in plan.visits.values():
            visits.store(store)
        for series in plan.series.values():
            store_series(store, series)
        manifest.save(store)
        # An earlier run may have stopped between a part and its rows, or have used other audit settings.
        done = *(trial for trial in manifest.of(Trial) if trial.is_done(store)), *manifest.of(Search)
        for card in (card for card in manifest.cards if card.is_done(store) and not card.is_complete(store)):
            for table in JUDGEMENTS:  # or they would stand beside the rows of another audit
                store.publish(table, card.config_id if "verdicts" in table else card.trial_id, None)
        list((map if self.files.is_local else side_by_side)(lambda entry: entry.publish(store, manifest), done))


def _has_nothing_to_do(store: Store, manifest: Manifest) -> bool:
    searched = all(search.is_finished(search.candidates(store)) for search in manifest.of(Search))
    # No finished trial needs these, but the report and `predict` do.
    read = {card.units_part(manifest.task(card.task)) for card in manifest.cards}
    read |= {UNITS[FORMS[task.form].own_units].part(task, None) for task in manifest.tasks.values()}
    return searched and all(trial.is_complete(store) for trial in manifest.of(Trial)) and all(starmap(store.has, read))


def _digest_of(manifest: Manifest) -> str:
    jobs = [job.model_dump_json() for job in manifest.jobs.values()]
    return digest(
        [manifest.model_dump_json(exclude={"sweep_id", "places"})],
        ["".join(jobs)],
        [RULE],
        [*map(str, TABLES.values())],
    )


def _earlier_models(files: ArrowFiles) -> list[ImportedEntry]:
    sweeps = reversed(sweep_ids(Store(files))) if is_store(files) else []
    manifests = (load_manifest(Store(files), files.location, sweep) for sweep in sweeps)
    tasks = (task for manifest in manifests for task in (manifest.tasks | manifest.generated).values())
    return [model for task in tasks for model in task.imported.values()]


@contextmanager
def planned_sweep(space: Space, paths: Paths, out: str, *, dry_run: bool = False) -> Iterator[Sweep]:
    """Everything is read and checked here. Nothing is written, except to mend what is damaged."""
    files = ArrowFiles(out)
    is_store(files)
    paths = replace(paths, earlier=cache(partial(_earlier_models, files)))
    with scratch_folder() as scratch:
        if files.is_local and not dry_run and (manifest := repeats.repeated(files, space, paths)):
            log.info("Neither the data nor the results have changed since this sweep last finished.")
            _log_warnings(plan := Plan(space, paths, manifest, None))
            yield Sweep(plan, files, files, scratch, "", is_repeat=True)
            return
        began, plan = time.time_ns(), make_plan(space, paths, scratch)
        inputs = repeats.state_of(space, paths, paths.read, before=began)
        sweep = Sweep(plan, files, as_it_is_now(files), scratch, _digest_of(plan.manifest), inputs)
        log_tasks(sweep.plan)
        if (store := sweep.existing) and not dry_run and not sweep.sealed:
            repair(sweep.at_first, sweep.plan)  # which extends the plan itself
        else:
            extend_plan(sweep.plan, store)
        yield sweep
