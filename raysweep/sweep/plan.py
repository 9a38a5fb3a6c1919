"""Everything that can be checked and decided before Ray starts."""

from dataclasses import dataclass
from pathlib import Path

from raysweep.data.cohort import Cohort, check_classes
from raysweep.data.sources import Sources
from raysweep.data.text_parts import annotations_id
from raysweep.data.vectors import VectorFile
from raysweep.data.vocabulary import tokens_id
from raysweep.errors import InputError, UnsupportedTask
from raysweep.space.classifiers import expand_classifiers, regression_id
from raysweep.space.departures import departures_from_paper_a
from raysweep.space.load import Paths
from raysweep.space.schema import Space
from raysweep.space.tasks import Task
from raysweep.store.manifest import Manifest, TaskEntry
from raysweep.sweep.costs import Cost, classifier_cost, token_counts


@dataclass(frozen=True)
class Plan:
    space: Space
    manifest: Manifest
    cohorts: dict[str, Cohort]
    vectors: VectorFile | None
    costs: dict[str, Cost]
    """By trial id."""


def make_plan(space: Space, paths: Paths, scratch: Path) -> Plan:
    vectors = VectorFile(paths.locate_config(space.notes.vectors)) if space.notes.vectors else None
    manifest = Manifest(space=space.model_dump(mode="json"), departures=departures_from_paper_a(space))
    sources, cohorts = Sources(paths, scratch, space.hospital), {}
    for name, task in space.tasks.items():
        try:
            cohort = sources.read(name, task)
            manifest.tasks[name] = _task_entry(cohort, task, space, vectors)
        except UnsupportedTask as reason:
            # A user's own table is theirs to mend; a built-in cohort that MIMIC cannot fill is nobody's mistake.
            if task.source != "mimic":
                raise
            manifest.skipped[name] = str(reason)
            continue
        cohorts[name] = cohort
        manifest.classifiers += expand_classifiers(manifest.tasks[name], space)
    if not manifest.tasks:
        raise InputError(f"The data supports none of the tasks. {' '.join(manifest.skipped.values())}")
    tokens = {name: token_counts(cohort, space.notes.max_tokens) for name, cohort in cohorts.items()}
    costs = {
        trial.trial_id: classifier_cost(trial, tokens[trial.task], len(manifest.tasks[trial.task].labels), space)
        for trial in manifest.classifiers
    }
    return Plan(space, manifest, cohorts, vectors, costs)


def _task_entry(cohort: Cohort, task: Task, space: Space, vectors: VectorFile | None) -> TaskEntry:
    warnings = cohort.warnings + check_classes(cohort, getattr(task, "min_positives", 1))
    tokens = tokens_id(cohort.id, min_documents=space.notes.min_documents, max_tokens=space.notes.max_tokens)
    return TaskEntry(
        name=cohort.task,
        source=task.source,
        synthetic=cohort.synthetic,
        labels=list(cohort.labels),
        cohort_id=cohort.id,
        tokens_id=tokens,
        annotations_id=annotations_id(cohort),
        vectors_id=vectors.id_for(tokens) if vectors else None,
        regression_id=regression_id(tokens, space.notes),
        test_documents=len(cohort.rows("test")),
        flow=cohort.flow,
        warnings=warnings,
    )
