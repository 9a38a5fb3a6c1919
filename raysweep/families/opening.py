"""Opening the models that a task names, before its table is read: they may say what its classes are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from raysweep._util.wording import plain_name
from raysweep.data.sources.labelled_rows import sorted_classes
from raysweep.data.tables.reader import read_table
from raysweep.errors import InputError
from raysweep.families import FAMILIES
from raysweep.families.base import Opened
from raysweep.families.outputs import are_unnamed, assumed_order
from raysweep.space.load import Paths
from raysweep.space.tasks import LabelledTable, Task
from raysweep.units.base import Imported


def open_model(keys: Any, form: str, paths: Paths) -> Opened:
    name, family = next(pair for pair in FAMILIES.items() if (pair[1].keys, pair[1].form) == (type(keys), form))
    opened = family.open(keys, paths)

    def for_cohort(cohort: Any, names: Sequence[str]) -> Imported:
        imported = opened.for_cohort(cohort, names)
        return replace(imported, entry=imported.entry.model_copy(update={"family": name}))

    return replace(opened, for_cohort=for_cohort)


def open_models(task: Task, paths: Paths) -> tuple[Task, dict[str, Opened]]:
    """The task as its models would have it read, and the models by name."""
    opened = {keys.name: open_model(keys, task.form, paths) for keys in task.own_models}
    if not (opened and isinstance(task, LabelledTable)):
        return task, opened
    naming = [one for one in opened.values() if not (one.may_be_labels and len(task.labels) > 1)]
    names = task.class_names or _shared_names([list(one.class_names) for one in naming if one.class_names], paths)
    if not names and len(task.outcome_columns) == 1 and any(one.has_unnamed_classes for one in opened.values()):
        (column,) = task.outcome_columns
        if names := sorted_classes(
            read_table(paths.table(task.path), [column], **task.reading), column, task.unknown_labels
        ):
            opened = {name: _assuming(one, names) if one.has_unnamed_classes else one for name, one in opened.items()}
    if names and len(task.labels) > 1:
        raise InputError(
            f"{paths.about('labels')}: the classes are exclusive ({', '.join(names[:12])}), so name the one column "
            "that holds each example's. If each output has its own sigmoid, set problem_type to "
            "multi_label_classification in the model's config.json."
        )
    many = len(names) > 2 or (len(task.labels) == 1 and any(one.has_many_classes for one in opened.values()))
    as_classes = {"labels": [], "classes": task.outcome_columns[0]} if many else {}
    return task.model_copy(update={"class_names": names} | as_classes), opened


def _assuming(model: Opened, classes: list[str]) -> Opened:
    def for_cohort(cohort: Any, names: Sequence[str]) -> Imported:
        imported = model.for_cohort(cohort, names)
        return replace(imported, warnings=[*imported.warnings, assumed_order(classes)])

    return replace(model, for_cohort=for_cohort)


def _shared_names(orders: list[list[str]], paths: Paths) -> list[str]:
    """A table may hold indices, which mean nothing if two models number the same classes differently."""
    first, *others = sorted(orders, key=are_unnamed) or [[]]
    for keys in ([*map(plain_name, order)] for order in others):
        if sorted(keys) == sorted(map(plain_name, first)) and keys != [*map(plain_name, first)]:
            raise InputError(
                f"{paths.about('models')}: two have the same classes in different orders. Give the table's order as "
                f"`class_names`, such as [{', '.join(first[:12])}]."
            )
    return first
