"""Adding a task with labels to a plan: itself, its folds, and its external tables."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from raysweep.data.hourly.labelled import SeriesCohort, telling_ends
from raysweep.data.resplit import cross_validated, tested_on, without_internal
from raysweep.data.sources.reader import Sources
from raysweep.data.text.checks import check_classes, few_positives
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.explanations import read_explanations
from raysweep.data.text.legibility import check_legible
from raysweep.data.text.parts import annotations_id
from raysweep.data.text.pieces import Imported
from raysweep.data.text.vocabulary import tokens_id
from raysweep.errors import InputError, UnsupportedTask
from raysweep.space.load import elsewhere
from raysweep.space.models import ModelChoice
from raysweep.space.tasks import NotesTable
from raysweep.store.entries import TaskEntry
from raysweep.store.ids import chained_id
from raysweep.sweep.dead_ends import dead_ends
from raysweep.trials.context import Plan
from raysweep.trials.own import Opened
from raysweep.trials.regression import regression_id
from raysweep.trials.series.own import import_series_model
from raysweep.units.corpus import SPLITS

_CHARACTERS_PER_TOKEN = 5.0


@dataclass
class ClassifiedTask(ABC):
    """What differs between notes and series is in its two subclasses."""

    plan: Plan
    task: Any
    sources: Sources

    @abstractmethod
    def checked(self, cohort: Any) -> list[str]:
        """Warnings about a table, whatever its splits."""

    @abstractmethod
    def models(self, cohort: Any, externals: list[Any]) -> dict[str, Imported]: ...

    @abstractmethod
    def entered(self, cohort: Any, models: Mapping[str, Imported], warnings: list[str]) -> TaskEntry:
        """Its entry, once its data is in the plan."""

    def add(self, cohort: Any) -> None:
        task, manifest, own = self.task, self.plan.manifest, bool(getattr(self.task, "models", ()))
        whole, folds = cross_validated(cohort, task.folds, task.split_seed) if task.folds else (cohort, [])
        trained, splits = folds or [whole], ["test"] if own else SPLITS
        warnings = list(whole.warnings)
        for one in trained:
            warnings += check_classes(one, getattr(task, "min_positives", 1), splits)
        warnings += self.checked(whole) + few_positives(whole, ["test"] if folds else splits)
        section, audit = "series" if isinstance(whole, SeriesCohort) else "notes", self.plan.space.audit
        seeds = 1 if own else len(getattr(self.plan.space, section).seeds)
        warnings += dead_ends(
            whole, audit.for_task(exclusive=whole.exclusive), seeds, section, trained[0].rows("train")
        )
        externals = {name: self._external(name, cohort, trained[0]) for name in task.external}
        models = self.models(whole, [tested for tested, _ in externals.values()])
        warnings += [f"{name}: {warning}" for name, model in models.items() for warning in model.warnings]

        manifest.tasks[whole.task] = shown = self._entered(whole, models, warnings, folds=len(folds))
        shown.warnings = list(dict.fromkeys(shown.warnings))
        alike = chained_id(
            "folds", 1, shown.tokens_id, {"vectors": shown.vectors_id, "regression": shown.regression_id}
        )
        entries = [
            self._entered(one, models, [], parent=shown.name, folds=len(folds), fold=number, folds_id=alike)
            for number, one in enumerate(folds)
        ]
        first = entries[0] if entries else shown
        for name, (tested, shared) in externals.items():
            about = {"parent": shown.name, "table": name, "models_of": first.name, "regression_id": first.regression_id}
            entries.append(self._entered(tested, models, [], **about, shared=shared))
            shown.warnings += [f"In the external table {name}: {warning}" for warning in tested.warnings]
        manifest.derived |= {entry.name: entry for entry in entries}

    def _entered(self, cohort: Any, models: Mapping[str, Imported], warnings: list[str], **more: Any) -> TaskEntry:
        self.plan.imported.update({(cohort.task, model.entry.model_id): model for model in models.values()})
        return self.entered(cohort, models, warnings).model_copy(update=more)

    def _external(self, name: str, internal: Any, trained: Any) -> tuple[Any, dict[str, int]]:
        """The cohort that has it as its test set, and how many of its patients and texts were internal ones."""
        task = elsewhere(self.task, self.task.external[name], f"{self.sources.paths.space}, external table {name}")
        try:
            external = self.sources.read_like(f"{internal.task}, on {name}", task, internal)
            # With no column of patients, the examples' ids are not theirs.
            has_ids = not isinstance(task, NotesTable) or bool(task.group_column and self.task.group_column)
            external, shared = without_internal(external, internal, same_ids=has_ids and task.same_ids)
            tested = tested_on(trained, external)
            warnings = (
                external.warnings + check_classes(tested, splits=["test"]) + self.checked(external.with_splits("test"))
            )
        except UnsupportedTask as error:  # or the whole task would be skipped
            raise InputError(str(error)) from None
        return replace(tested, warnings=warnings), shared


@dataclass
class TextTask(ClassifiedTask):
    transformers: dict[str, Imported]
    own: dict[str, Opened]

    def add(self, cohort: Cohort) -> None:
        super().add(cohort.with_tokens(self.plan.space.notes.tokens))

    def checked(self, cohort: Cohort) -> list[str]:
        reads_words = not self.own and not all(choice.transformer for choice in self.plan.space.notes.encoders)
        return check_legible(cohort, reads_words=reads_words) if isinstance(self.task, NotesTable) else []

    def models(self, cohort: Cohort, externals: list[Cohort]) -> dict[str, Imported]:
        if self.own:
            cohort = replace(cohort, notes_elsewhere=[note for table in externals for note in table.telling_notes()])
        notes, most = (cohort.examples["split"] != "train").sum(), self.plan.space.audit.max_calls
        if most and most < notes and any(model.scores_every_note for model in self.own.values()):
            raise InputError(f"{cohort.task}: audit.max_calls is {most:,}. Scoring the table takes {notes:,} calls.")
        names = getattr(self.task, "class_names", ())
        found = {name: model.for_cohort(cohort, names) for name, model in self.own.items()} or self.transformers
        if len({model.entry.model_id for model in found.values()}) < len(found):
            space = self.sources.paths.space
            raise InputError(f"{space}: among {', '.join(found)}, one model is listed twice under two names.")
        return found

    def entered(self, cohort: Cohort, models: Mapping[str, Imported], warnings: list[str]) -> TaskEntry:
        plan, task, notes = self.plan, self.task, self.plan.space.notes
        supplied = {} if cohort.is_external else getattr(task, "explanations", {})
        if files := {name: self.sources.paths.locate_config(path) for name, path in supplied.items()}:
            cohort = replace(cohort, explanations=read_explanations(files, task, cohort, warnings))
        most = notes.most_tokens(trains=not self.own)
        tokens = tokens_id(cohort.id, min_documents=notes.min_documents, max_tokens=most, tokens=cohort.tokens)
        lengths = (cohort.characters / _CHARACTERS_PER_TOKEN).clip(max=most)
        plan.cohorts[cohort.task] = cohort
        plan.tokens[cohort.task] = {split: lengths[cohort.rows(split)].sum() for split in SPLITS}
        return TaskEntry(
            **_of_any_task(cohort, task, warnings),
            tokens_id=tokens,
            annotations_id=annotations_id(cohort),
            has_evidence=cohort.evidence is not None,
            published=cohort.published,
            whole_times=cohort.whole_times,
            vectors_id=plan.vectors.id_for(tokens) if plan.vectors and not self.own else None,
            regression_id=regression_id(tokens, notes),
            imported={name: model.entry_for(tokens) for name, model in models.items()},
            explanations=list(supplied),
        )


class SeriesTask(ClassifiedTask):
    def checked(self, cohort: SeriesCohort) -> list[str]:
        return telling_ends(cohort)

    def models(self, cohort: SeriesCohort, externals: list[SeriesCohort]) -> dict[str, Imported]:
        choices = (choice for choice in self.task.models if isinstance(choice, ModelChoice))
        return {choice.name: import_series_model(choice, cohort, self.sources.paths) for choice in choices}

    def entered(self, cohort: SeriesCohort, models: Mapping[str, Imported], warnings: list[str]) -> TaskEntry:
        self.plan.examples[cohort.task] = cohort
        return TaskEntry(
            **_of_any_task(cohort, self.task, warnings),
            **dict.fromkeys(("tokens_id", "annotations_id", "regression_id"), cohort.id),
            imported={name: model.entry for name, model in models.items()},
            hours=self.task.max_hours,
            variables=cohort.variables,
            descriptors=cohort.descriptors,
            codebook=cohort.codebook,
        )


def _of_any_task(cohort: Any, task: Any, warnings: list[str]) -> dict[str, Any]:
    return {
        "name": cohort.task,
        "source": task.source,
        "synthetic": cohort.synthetic,
        "labels": list(cohort.labels),
        "exclusive": cohort.exclusive,
        "cohort_id": cohort.id,
        "test_documents": len(cohort.rows("test")),
        "flow": cohort.flow,
        "conventions": cohort.conventions,
        "warnings": warnings,
        "threshold": task.threshold,
    }
