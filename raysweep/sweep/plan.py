"""Everything that can be checked and decided before any work starts."""

from pathlib import Path

from raysweep.data.hourly.labelled import SeriesCohort
from raysweep.data.hourly.priors import read_prior
from raysweep.data.hourly.series import Series, idle_variables
from raysweep.data.sources.reader import Sources
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.vectors import VectorFile
from raysweep.errors import InputError, UnsupportedTask, counted
from raysweep.space.departures import departures_from_paper_a, departures_from_paper_b
from raysweep.space.load import Paths
from raysweep.space.schema import Space
from raysweep.space.tasks import HourlyKeys
from raysweep.space.yaml_file import built_in
from raysweep.store.entries import SeriesEntry
from raysweep.store.manifest import Manifest
from raysweep.sweep.classified import SeriesTask, TextTask
from raysweep.sweep.own_models import open_models
from raysweep.trials.context import Plan
from raysweep.trials.kinds import KINDS, extend_plan
from raysweep.trials.transformer import import_transformer

_LEAST_PATIENTS = 4  # so that each fold has some to train on, to validate on and to hold out


def make_plan(space: Space, paths: Paths, scratch: Path) -> Plan:
    vectors = VectorFile(paths.locate_config(space.notes.vectors)) if space.notes.vectors else None
    plan = Plan(space, Manifest(space=space.model_dump(mode="json"), places=paths.absolute()), vectors)
    sources, manifest = Sources(paths, scratch, space.hospital), plan.manifest
    choices = [choice for choice in space.notes.encoders if choice.transformer]
    trains = any(not isinstance(task, HourlyKeys) and not getattr(task, "models", ()) for task in space.tasks.values())
    transformers = {choice.name: import_transformer(choice, paths) for choice in choices if trains}
    for name, task in space.tasks.items():
        try:
            task, own = open_models(task, paths)
            data = sources.read(name, task)
            if isinstance(data, Cohort):
                TextTask(plan, task, sources, transformers, own).add(data)
            elif isinstance(data, SeriesCohort):
                SeriesTask(plan, task, sources).add(data)
            elif isinstance(task, HourlyKeys) and isinstance(data, Series):
                _add_series(plan, data, task, paths)
        except UnsupportedTask as reason:
            # A user's own table is theirs to mend; a built-in cohort that MIMIC cannot fill is nobody's mistake.
            if task.source != "mimic":
                raise
            manifest.skipped[name] = str(reason)
    if taken := manifest.derived.keys() & space.tasks.keys():
        raise InputError(f"{paths.space}: a task may not be named '{min(taken)}', as a fold or an external table is.")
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
        codebook=series.codebook,
        conventions=series.conventions,
        groups=groups,
        outcome=series.outcome,
        patients=len(series.patients),
        hours=len(series.stays.values),
        max_hours=task.max_hours,
        flow=series.flow,
        warnings=warnings,
    )
    plan.series[entry.name], plan.manifest.series[entry.name] = series, entry
