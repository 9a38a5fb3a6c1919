"""Everything that can be checked and decided before Ray starts."""

from dataclasses import dataclass

from raysweep.data.cohort import Cohort, check_classes
from raysweep.data.sources import SOURCES
from raysweep.data.text_parts import annotations_id
from raysweep.data.vectors import VectorFile
from raysweep.data.vocabulary import tokens_id
from raysweep.space.classifiers import expand_classifiers, regression_id
from raysweep.space.departures import departures_from_paper_a
from raysweep.space.load import Paths
from raysweep.space.schema import Space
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


def make_plan(space: Space, paths: Paths) -> Plan:
    vectors = VectorFile(paths.locate(space.notes.vectors)) if space.notes.vectors else None
    manifest = Manifest(space=space.model_dump(mode="json"), departures=departures_from_paper_a(space))
    cohorts = {}
    for name, task in space.tasks.items():
        cohorts[name] = SOURCES[type(task)](name, task, paths)
        manifest.tasks[name] = _task_entry(cohorts[name], task.source, space, vectors)
        manifest.classifiers += expand_classifiers(manifest.tasks[name], space)
    tokens = {name: token_counts(cohort, space.notes.max_tokens) for name, cohort in cohorts.items()}
    costs = {
        trial.trial_id: classifier_cost(trial, tokens[trial.task], len(manifest.tasks[trial.task].labels), space)
        for trial in manifest.classifiers
    }
    return Plan(space, manifest, cohorts, vectors, costs)


def _task_entry(cohort: Cohort, source: str, space: Space, vectors: VectorFile | None) -> TaskEntry:
    warnings = cohort.warnings + check_classes(cohort)
    tokens = tokens_id(cohort.id, min_documents=space.notes.min_documents, max_tokens=space.notes.max_tokens)
    return TaskEntry(
        name=cohort.task,
        source=source,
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
