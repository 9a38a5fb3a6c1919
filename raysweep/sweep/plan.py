"""Everything that can be checked and decided before any work starts."""

from pathlib import Path

from raysweep.data.examples import Examples
from raysweep.data.hourly.priors import read_prior
from raysweep.data.hourly.series import Series, idle_variables
from raysweep.data.sources.reader import Sources
from raysweep.data.text.vectors import VectorFile
from raysweep.errors import InputError, UnsupportedTask, counted
from raysweep.families.opening import open_model, open_models
from raysweep.findings import Finding
from raysweep.jobs import KINDS, extend_plan
from raysweep.jobs.base import Plan
from raysweep.space.departures import departures_from_paper_a, departures_from_paper_b
from raysweep.space.load import Paths
from raysweep.space.schema import Space
from raysweep.space.tasks import HourlyKeys
from raysweep.space.yaml_file import built_in
from raysweep.store.entries import SeriesEntry
from raysweep.store.manifest import Manifest
from raysweep.sweep.labelled import LabelledTask

_LEAST_PATIENTS = 4  # so that each fold has some to train on, to validate on and to hold out


def make_plan(space: Space, paths: Paths, scratch: Path) -> Plan:
    vectors = VectorFile(paths.locate_config(space.notes.vectors)) if space.notes.vectors else None
    plan = Plan(space, paths, Manifest(space=space.model_dump(mode="json"), places=paths.absolute()), vectors)
    sources, manifest = Sources(paths, scratch, space.hospital), plan.manifest
    on_words = {name for name, task in space.tasks.items() if task.form == "notes" and not task.own_models}
    encoders = {
        keys.name: open_model(keys, "notes", paths) for keys in space.notes.encoders if keys.transformer and on_words
    }
    for name, task in space.tasks.items():
        try:
            task, own = open_models(task, paths)
            if isinstance(data := sources.read(name, task), Examples):
                LabelledTask(plan, task, sources, encoders if name in on_words else own).add(data)
            elif isinstance(task, HourlyKeys):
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
    manifest.warnings += [warning for kind in KINDS.values() for warning in kind.warnings(plan)]
    if not manifest.jobs:
        raise InputError(f"The data supports none of the tasks. {' '.join(manifest.skipped.values())}")
    if any(task.trains_on_words for task in manifest.tasks.values()):
        manifest.departures += departures_from_paper_a(space)
    manifest.departures += departures_from_paper_b(space.temporal) if plan.series else []
    return plan


def _unused_sections(space: Space) -> list[Finding]:
    of_hours = [task for task in space.tasks.values() if isinstance(task, HourlyKeys)]
    uses = {
        "notes": (any(task.form == "notes" for task in space.tasks.values()), "text tasks"),
        "series": (any(task.labels and not task.models for task in of_hours), "time-series tasks with `labels`"),
        "temporal": (not all(task.labels for task in of_hours), "time-series tasks with no `labels`"),
    }
    uses["challenge"] = uses["notes"][0] or space.challenge.models == "none", "text tasks"
    return [
        Finding("unused_section", "No task uses the section `{name}`, which is for {whose}.", name=name, whose=whose)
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
        unused = "No `prior` is named, so temporal.lambda_aware does not apply and only the agnostic grid runs."
        warnings.append(Finding("no_prior", unused))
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
