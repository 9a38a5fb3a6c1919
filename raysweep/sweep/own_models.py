"""Opening the models that a task names, before its table is read: they may say what its classes are."""

from collections.abc import Sequence
from dataclasses import replace

from raysweep._util.spelling import plain_name
from raysweep.data.sources.outcomes import sorted_classes
from raysweep.data.tables.reader import read_table
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.pieces import Imported
from raysweep.errors import InputError
from raysweep.space.load import Paths
from raysweep.space.tasks import NotesTable, Task
from raysweep.trials.kinds import KINDS
from raysweep.trials.outputs import are_unnamed, assumed_order
from raysweep.trials.own import Opened, OwnTrial

_BY_CHOICE = {kind.choice: kind for kind in KINDS if issubclass(kind, OwnTrial)}


def open_models(task: Task, paths: Paths) -> tuple[Task, dict[str, Opened]]:
    """The task as its models would have it read, and the models by name."""
    if not (isinstance(task, NotesTable) and task.models):
        return task, {}
    opened = {choice.name: _BY_CHOICE[type(choice)].open(choice, paths) for choice in task.models}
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
    def for_cohort(cohort: Cohort, names: Sequence[str]) -> Imported:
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
