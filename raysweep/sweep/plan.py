"""Everything that can be checked and decided before any work starts."""

from dataclasses import replace
from pathlib import Path

from raysweep.data.hourly.labelled import SeriesCohort, telling_ends
from raysweep.data.hourly.priors import read_prior
from raysweep.data.hourly.series import Series, idle_variables
from raysweep.data.sources.reader import Sources
from raysweep.data.text.checks import check_classes, few_positives, repeated_texts
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.explanations import read_explanations
from raysweep.data.text.legibility import check_legible
from raysweep.data.text.parts import annotations_id
from raysweep.data.text.pieces import Imported
from raysweep.data.text.vectors import VectorFile
from raysweep.data.text.vocabulary import tokens_id
from raysweep.errors import InputError, UnsupportedTask, counted
from raysweep.space.departures import departures_from_paper_a, departures_from_paper_b
from raysweep.space.load import Paths
from raysweep.space.models import ModelChoice
from raysweep.space.schema import Space
from raysweep.space.tasks import HourlyKeys, NotesTable, Task
from raysweep.space.yaml_file import built_in
from raysweep.store.entries import SeriesEntry, TaskEntry
from raysweep.store.manifest import Manifest
from raysweep.sweep.dead_ends import dead_ends
from raysweep.sweep.own_models import open_models
from raysweep.trials.context import Plan
from raysweep.trials.kinds import KINDS, extend_plan
from raysweep.trials.own import Opened
from raysweep.trials.regression import regression_id
from raysweep.trials.series.own import import_series_model
from raysweep.trials.transformer import import_transformer
from raysweep.units.corpus import SPLITS

_CHARACTERS_PER_TOKEN = 5.0
_LEAST_PATIENTS = 4  # so that each fold has some to train on, to validate on and to hold out


def make_plan(space: Space, paths: Paths, scratch: Path) -> Plan:
    vectors = VectorFile(paths.locate_config(space.notes.vectors)) if space.notes.vectors else None
    plan = Plan(space, Manifest(space=space.model_dump(mode="json")), vectors)
    sources, manifest = Sources(paths, scratch, space.hospital), plan.manifest
    choices = [choice for choice in space.notes.encoders if choice.transformer]
    trains = any(not isinstance(task, HourlyKeys) and not getattr(task, "models", ()) for task in space.tasks.values())
    transformers = {choice.name: import_transformer(choice, paths) for choice in choices if trains}
    for name, task in space.tasks.items():
        try:
            task, own = open_models(task, paths)
            data = sources.read(name, task)
            if isinstance(data, Cohort):
                _add_text_task(plan, data, task, paths, transformers, own)
            elif isinstance(task, HourlyKeys) and isinstance(data, SeriesCohort):
                _add_labelled_series(plan, data, task, paths)
            elif isinstance(task, HourlyKeys) and isinstance(data, Series):
                _add_series(plan, data, task, paths)
        except UnsupportedTask as reason:
            # A user's own table is theirs to mend; a built-in cohort that MIMIC cannot fill is nobody's mistake.
            if task.source != "mimic":
                raise
            manifest.skipped[name] = str(reason)
    manifest.warnings += _unused_sections(space)
    extend_plan(plan)
    manifest.warnings += [warning for kind in KINDS for warning in kind.warnings(plan)]
    if not manifest.entries:
        raise InputError(f"The data supports none of the tasks. {' '.join(manifest.skipped.values())}")
    manifest.departures += (
        departures_from_paper_a(space) if any(task.trains_on_words for task in manifest.tasks.values()) else []
    )
    manifest.departures += departures_from_paper_b(space.temporal) if plan.series else []
    return plan


def _add_text_task(
    plan: Plan, cohort: Cohort, task: Task, paths: Paths, imported: dict[str, Imported], custom: dict[str, Opened]
) -> None:
    notes = plan.space.notes
    explanations = task.explanations if isinstance(task, NotesTable) else {}
    splits = ["test"] if custom else SPLITS
    warnings = cohort.warnings + check_classes(cohort, getattr(task, "min_positives", 1), splits)
    if isinstance(task, NotesTable):
        reads_words = not custom and not all(choice.transformer for choice in notes.encoders)
        warnings += check_legible(cohort, reads_words=reads_words)
    warnings += few_positives(cohort, splits) + repeated_texts(cohort)
    warnings += dead_ends(
        cohort, plan.space.audit.for_task(exclusive=cohort.exclusive), 1 if custom else len(notes.seeds)
    )
    if isinstance(task, NotesTable) and explanations:
        files = {name: paths.locate_config(path) for name, path in explanations.items()}
        cohort = replace(cohort, explanations=read_explanations(files, task, cohort, warnings))
    if custom:
        imported = {name: model.for_cohort(cohort, getattr(task, "class_names", ())) for name, model in custom.items()}
    warnings += [f"{name}: {warning}" for name, model in imported.items() for warning in model.warnings]
    if len({model.entry.model_id for model in imported.values()}) < len(imported):
        raise InputError(f"{paths.space}: among {', '.join(imported)}, one model is listed twice under two names.")
    plan.imported.update({(cohort.task, model.entry.model_id): model for model in imported.values()})
    tokens = tokens_id(cohort.id, min_documents=notes.min_documents, max_tokens=notes.most_tokens(trains=not custom))
    entry = TaskEntry(
        name=cohort.task,
        source=task.source,
        synthetic=cohort.synthetic,
        labels=list(cohort.labels),
        exclusive=cohort.exclusive,
        cohort_id=cohort.id,
        tokens_id=tokens,
        annotations_id=annotations_id(cohort),
        has_evidence=cohort.evidence is not None,
        published=cohort.published,
        vectors_id=plan.vectors.id_for(tokens) if plan.vectors and not custom else None,
        regression_id=regression_id(tokens, notes),
        test_documents=len(cohort.rows("test")),
        flow=cohort.flow,
        warnings=warnings,
        imported={name: model.entry_for(tokens) for name, model in imported.items()},
        explanations=list(explanations),
        threshold=getattr(task, "threshold", None),
    )
    plan.cohorts[entry.name], plan.manifest.tasks[entry.name] = cohort, entry
    plan.tokens[entry.name] = _token_counts(cohort, notes.most_tokens(trains=not custom))


def _unused_sections(space: Space) -> list[str]:
    of_hours = [task for task in space.tasks.values() if isinstance(task, HourlyKeys)]
    uses = {
        "notes": (len(of_hours) < len(space.tasks), "text tasks"),
        "series": (any(task.labels and not task.models for task in of_hours), "time-series tasks with `labels`"),
        "temporal": (not all(task.labels for task in of_hours), "time-series tasks with no `labels`"),
    }
    uses["challenge"] = uses["notes"][0] or space.challenge.models == "none", "text tasks"
    return [
        f"No task uses the section `{name}`, which is for {whose}."
        for name, (is_used, whose) in uses.items()
        if name in space.model_fields_set and not is_used
    ]


def _add_labelled_series(plan: Plan, cohort: SeriesCohort, task: HourlyKeys, paths: Paths) -> None:
    splits, seeds = (["test"], 1) if task.models else (SPLITS, len(plan.space.series.seeds))
    warnings = cohort.warnings + check_classes(cohort, 1, splits) + few_positives(cohort, splits) + telling_ends(cohort)
    own = {
        choice.name: import_series_model(choice, cohort, paths)
        for choice in task.models
        if isinstance(choice, ModelChoice)
    }
    plan.imported.update({(cohort.task, model.entry.model_id): model for model in own.values()})
    plan.examples[cohort.task], plan.manifest.tasks[cohort.task] = (
        cohort,
        TaskEntry(
            name=cohort.task,
            source=task.source,
            synthetic=cohort.synthetic,
            labels=list(cohort.labels),
            **dict.fromkeys(("cohort_id", "tokens_id", "annotations_id", "regression_id"), cohort.id),
            test_documents=len(cohort.rows("test")),
            flow=cohort.flow,
            warnings=warnings + dead_ends(cohort, plan.space.audit, seeds, "series"),
            imported={name: model.entry for name, model in own.items()},
            threshold=task.threshold,
            hours=task.max_hours,
            variables=cohort.variables,
            descriptors=cohort.descriptors,
        ),
    )


def _add_series(plan: Plan, series: Series, task: HourlyKeys, paths: Paths) -> None:
    temporal = plan.space.temporal
    if len(series.patients) < max(temporal.folds, _LEAST_PATIENTS):
        raise UnsupportedTask(
            f"{series.origin}: task '{series.task}' has {counted(len(series.patients), 'patient')}, and "
            f"{temporal.folds} folds (temporal.folds) need at least {max(temporal.folds, _LEAST_PATIENTS)}."
        )
    groups, warnings = {}, series.warnings + idle_variables(series)
    if task.prior:
        path = built_in("priors").get(task.prior) or paths.locate_config(task.prior)
        groups = read_prior(path, series.variables, getattr(task, "encoding", "utf-8"))
    elif temporal.lambda_aware:
        warnings.append("No `prior` is named, so temporal.lambda_aware does not apply and only the agnostic grid runs.")
    entry = SeriesEntry(
        name=series.task,
        source=task.source,
        synthetic=series.synthetic,
        series_id=series.id,
        variables=series.variables,
        groups=groups,
        outcome=series.outcome,
        patients=len(series.patients),
        hours=len(series.stays.values),
        max_hours=task.max_hours,
        flow=series.flow,
        warnings=warnings,
    )
    plan.series[entry.name], plan.manifest.series[entry.name] = series, entry


def _token_counts(cohort: Cohort, max_tokens: int) -> dict[str, float]:
    """Each split's tokens, judged from its characters."""
    characters = cohort.notes.groupby("example")["characters"].sum().to_numpy()
    tokens = (characters / _CHARACTERS_PER_TOKEN).clip(max=max_tokens)
    return {split: tokens[cohort.rows(split)].sum() for split in SPLITS}
