"""Opening the models that a task names, before its table is read: they may say what its classes are."""

from raysweep.errors import InputError
from raysweep.space.load import Paths
from raysweep.space.tasks import NotesTable, Task
from raysweep.trials.kinds import KINDS
from raysweep.trials.own import Opened, OwnTrial

_BY_CHOICE = {kind.choice: kind for kind in KINDS if issubclass(kind, OwnTrial)}


def open_models(task: Task, paths: Paths) -> tuple[Task, dict[str, Opened]]:
    """The task as its models would have it read, and the models by name."""
    if not (isinstance(task, NotesTable) and task.models):
        return task, {}
    opened, names = {}, task.class_names
    for choice in task.models:
        opened[choice.name] = _BY_CHOICE[type(choice)].open(choice, paths, names)
        names = names or list(opened[choice.name].class_names)
    if names and len(task.labels) > 1:
        raise InputError(
            f"{paths.about('labels')}: the classes are exclusive ({', '.join(names[:12])}), so name the one column "
            "that holds each example's. If each output has its own sigmoid, set problem_type to "
            "multi_label_classification in the model's config.json."
        )
    as_classes = {"labels": [], "classes": task.outcome_columns[0]} if len(names) > 2 else {}
    return task.model_copy(update={"class_names": names} | as_classes), opened
