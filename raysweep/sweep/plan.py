"""Everything that can be checked and decided before any work starts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from raysweep._util.ids import chained_id
from raysweep.arrays.corpus import SPLITS
from raysweep.audit.documents import sampled_labels
from raysweep.data.examples import Examples, cross_validated, tested_on, without_internal
from raysweep.data.prior import read_prior
from raysweep.data.series import Series, idle_variables
from raysweep.data.sources.reader import Sources
from raysweep.data.sources.visits_table import Visits
from raysweep.data.text.checks import check_classes, few_positives
from raysweep.data.text.statements import statements_in
from raysweep.data.text.vectors import VectorFile
from raysweep.errors import InputError, UnsupportedTask, counted
from raysweep.families.base import Opened, Shared
from raysweep.families.opening import open_model, open_models
from raysweep.findings import Finding
from raysweep.jobs import KINDS, extend_plan
from raysweep.jobs.base import Plan
from raysweep.jobs.statements import LABEL
from raysweep.space.departures import departures_from_paper_a, departures_from_paper_b
from raysweep.space.load import Paths, built_in, elsewhere
from raysweep.space.schema import Space
from raysweep.space.tasks import HourlyKeys, LabelledTable
from raysweep.store.entries import SeriesEntry, TaskEntry
from raysweep.store.manifest import Manifest
from raysweep.units import FORMS
from raysweep.units.base import Form, Imported, Request
from raysweep.verdict.terms import FIRST_LOOK

_LEAST_PATIENTS = 4  # so that each fold has some to train on, to validate on and to hold out


@dataclass
class LabelledTask:
    plan: Plan
    keys: Any
    sources: Sources
    opened: Mapping[str, Opened]
    """Its models from elsewhere, by name."""

    @property
    def form(self) -> Form:
        return FORMS[self.keys.form]

    @cached_property
    def request(self) -> Request:
        return Request(self.keys, self.plan.space, self.plan.paths, self.plan.vectors)

    def add(self, cohort: Examples) -> None:
        keys, manifest, cohort = self.keys, self.plan.manifest, self.form.prepared(cohort, self.request)
        whole, folds = cross_validated(cohort, keys.folds, keys.split_seed) if keys.folds else (cohort, [])
        trained, splits = folds or [whole], ["test"] if keys.own_models else SPLITS
        warnings = list(whole.warnings)
        for fold in trained:
            warnings += check_classes(fold, getattr(keys, "min_positives", 1), splits)
        warnings += self.form.checked(whole, self.request) + few_positives(whole, ["test"] if folds else splits)
        warnings += self._dead_ends(whole, trained[0].rows("train"))
        externals = {name: self._external(name, cohort, trained[0]) for name in keys.external}
        models = self._models(whole, [tested for tested, _ in externals.values()])
        warnings += [warning.about(name) for name, model in models.items() for warning in model.warnings]
        manifest.tasks[whole.task] = shown = self._entered(whole, models, warnings, folds=len(folds))
        shared = {"vectors": shown.vectors_id, "regression": shown.regression_id or shown.inputs_id}
        of_folds = {
            "parent": shown.name,
            "folds": len(folds),
            "folds_id": chained_id("folds", 1, shown.inputs_id, shared),
        }
        entries = [self._entered(fold, models, [], fold=number, **of_folds) for number, fold in enumerate(folds)]
        first = entries[0] if entries else shown
        for name, (tested, counts) in externals.items():
            about = {"parent": shown.name, "table": name, "models_of": first.name, "regression_id": first.regression_id}
            entries.append(self._entered(tested, models, [], **about, shared=counts))
            shown.warnings += [warning.about(f"In the external table {name}") for warning in tested.warnings]
        manifest.derived |= {entry.name: entry for entry in entries}

    def _models(self, cohort: Examples, externals: list[Examples]) -> dict[str, Imported]:
        scored, most = (cohort.examples["split"] != "train").sum(), self.plan.space.audit.max_calls
        if most and most < scored and any(model.scores_every_note for model in self.opened.values()):
            raise InputError(f"{cohort.task}: audit.max_calls is {most:,}. Scoring the table takes {scored:,} calls.")
        cohort = self.form.beside(cohort, externals) if self.keys.own_models else cohort
        names = getattr(self.keys, "class_names", ())
        models = {name: model.for_cohort(cohort, names) for name, model in self.opened.items()}
        if len({model.entry.model_id for model in models.values()}) < len(models):
            raise InputError(
                f"{self.plan.paths.space}: among {', '.join(models)}, one model is listed twice under two names."
            )
        return models

    def _entered(
        self, cohort: Examples, models: Mapping[str, Imported], warnings: list[Finding], **more: Any
    ) -> TaskEntry:
        """Its entry, once its data is in the plan."""
        plan, keys, rows = self.plan, self.keys, {split: cohort.rows(split) for split in SPLITS}
        if supplied := [] if cohort.is_external else list(getattr(keys, "explanations", ())):
            cohort = self.form.with_explanations(cohort, self.request, warnings)
        lengths = self.form.lengths(cohort, self.request)
        plan.cohorts[cohort.task] = cohort
        plan.sizes[cohort.task] = (
            {split: len(rows[split]) for split in rows},
            {split: lengths[rows[split]].sum() for split in rows},
        )
        plan.imported.update({(cohort.task, model.entry.model_id): model for model in models.values()})
        fields = {"imported": {name: model.entry for name, model in models.items()}}
        return TaskEntry(
            name=cohort.task,
            form=keys.form,
            source=keys.source,
            synthetic=cohort.synthetic,
            labels=list(cohort.labels),
            exclusive=cohort.exclusive,
            trains=not keys.own_models,
            cohort_id=cohort.id,
            test_documents=len(rows["test"]),
            flow=cohort.flow,
            conventions=cohort.conventions,
            warnings=list(dict.fromkeys(warnings)),
            threshold=keys.threshold,
            explanations=supplied,
            **fields | self.form.entry_fields(cohort, self.request, models) | more,
        )

    def _external(self, name: str, internal: Examples, trained: Examples) -> tuple[Examples, dict[str, int]]:
        """The cohort that has it as its test set, and how many of its patients and texts were internal ones."""
        keys = elsewhere(self.keys, self.keys.external[name], f"{self.plan.paths.space}, external table {name}")
        try:
            external = self.sources.read_like(f"{internal.task}, on {name}", keys, internal)
            # With no column of patients, the examples' ids are not theirs.
            has_ids = not isinstance(keys, LabelledTable) or bool(keys.group_column and self.keys.group_column)
            external, shared = without_internal(external, internal, same_ids=has_ids and keys.same_ids)
            tested = tested_on(trained, external)
            warnings = external.warnings + check_classes(tested, splits=["test"])
            warnings += self.form.checked(external.with_splits("test"), self.request)
        except UnsupportedTask as error:  # or the whole task would be skipped
            raise InputError(str(error)) from None
        return replace(tested, warnings=warnings), shared

    def _dead_ends(self, cohort: Examples, training: np.ndarray) -> Iterator[Finding]:
        """Settings and sizes that would leave a question open whatever the model."""
        audit, enough = self.plan.space.audit.for_task(exclusive=cohort.exclusive), 2 * FIRST_LOOK
        if "erasure" not in audit.analyses:
            return
        needs = f"Advice on what to show needs {FIRST_LOOK} patients in each predicted class that is judged"
        if (patients := cohort.examples["group_id"][cohort.examples["split"] != "train"].nunique()) < enough:
            few = "{needs}, and there are only {patients:held-out patient} in all. Expect “too few patients”."
            yield Finding("few_test_patients", few, needs=needs, patients=patients)
        elif audit.sample < enough:
            yield Finding(
                "small_sample",
                "{needs}, and audit.sample: {sample} draws about {half} of each. Expect “too few patients”, or leave "
                "it out, and the audit takes as many as it needs.",
                needs=needs,
                sample=str(audit.sample),
                half=str(audit.sample // 2),
            )
        if not self.keys.own_models and len(getattr(self.plan.space, self.form.section).seeds) == 2:
            yield Finding(
                "two_seeds",
                "With two seeds, `stable` cannot be decided and `helps` seldom is. Use three "
                "({section}.seeds). What to show is decided for each seed alone.",
                section=self.form.section,
            )
        chosen = sampled_labels(cohort.labels.to_numpy(), training, audit.sample_labels)
        if others := cohort.labels.shape[1] - len(chosen):
            yield Finding(
                "unjudged_labels",
                "Of {labels} labels, explanations are judged for {names}, and not for the other {others}. To judge "
                "them all, add --set audit.sample_labels=all.",
                labels=str(cohort.labels.shape[1]),
                names=", ".join(cohort.labels.columns[chosen]),
                others=str(others),
            )


def make_plan(space: Space, paths: Paths, scratch: Path) -> Plan:
    vectors = VectorFile(paths.locate_config(space.notes.vector_file)) if space.notes.vector_file else None
    plan = Plan(space, paths, Manifest(space=space.model_dump(mode="json"), places=paths.absolute()), vectors)
    sources, manifest = Sources(paths, scratch, space.hospital), plan.manifest
    on_words = {name for name, task in space.tasks.items() if task.is_of_notes and not task.own_models}
    encoders = {
        keys.name: open_model(keys, "notes", paths) for keys in space.notes.encoders if keys.transformer and on_words
    }
    for name, task in space.tasks.items():
        try:
            task, own = open_models(task, paths)
            if isinstance(data := sources.read(name, task), Visits):
                _add_visits(plan, data, own)
            elif isinstance(data, Examples):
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
        "notes": (any(task.is_of_notes for task in space.tasks.values()), "text tasks"),
        "series": (any(task.labels and not task.models for task in of_hours), "time-series tasks with `labels`"),
        "temporal": (not all(task.labels for task in of_hours), "time-series tasks with no `labels`"),
    }
    uses["challenge"] = uses["notes"][0] or space.challenge.models == "none", "text tasks"
    return [
        Finding("unused_section", "No task uses the section `{name}`, which is for {whose}.", name=name, whose=whose)
        for name, (is_used, whose) in uses.items()
        if name in space.model_fields_set and not is_used
    ]


def _add_visits(plan: Plan, visits: Visits, opened: Mapping[str, Opened]) -> None:
    from raysweep.models.custom.protocol import refusing

    if plan.space.audit.max_calls:
        raise InputError(f"{visits.task}: audit.max_calls cannot bound generated text. Give it fewer rows instead.")
    models = {name: model.for_cohort(visits, ()) for name, model in opened.items()}
    if len({model.entry.model_id for model in models.values()}) < len(models):
        raise InputError(f"{plan.paths.space}: among {', '.join(models)}, one model is listed twice under two names.")
    for name, model in models.items():
        plan.imported[visits.task, model.entry.model_id], writer = model, Shared.opened(model.for_workers)
        for visit in () if writer.is_remote else visits.examples.itertuples():
            with refusing(f"{visits.origin}, {visit.place}, for {name}"):
                writer.require_room(visit.source, [one.text for one in statements_in(visit.output or "")])
    plan.visits[visits.task] = visits
    plan.manifest.generated[visits.task] = TaskEntry(
        name=visits.task,
        form="visits",
        source="table",
        synthetic=visits.synthetic,
        labels=[LABEL],
        trains=False,
        writes=bool(visits.examples["output"].isna().all()),
        test_documents=len(visits.examples),
        flow=visits.flow,
        warnings=visits.warnings + [own.about(name) for name, model in models.items() for own in model.warnings],
        imported={name: model.entry for name, model in models.items()},
        cohort_id=visits.id,
        inputs_id=visits.id,
        annotations_id=visits.id,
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
