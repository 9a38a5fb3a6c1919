"""For a dry run that has met one fault: every other that can be found in the space and its tables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from pydantic import ValidationError

from raysweep._util.scratch import scratch_folder
from raysweep.data.sources.reader import Sources
from raysweep.data.tables.table import MissingColumns, refusals_gathered
from raysweep.errors import InputError
from raysweep.families.opening import open_models
from raysweep.space.base import plain_key
from raysweep.space.load import Paths, elsewhere
from raysweep.space.schema import Space
from raysweep.space.tasks import NONE, AnyTask, NotesTable, TableFile
from raysweep.sweep.plan import make_plan

_MOST_LISTED = 50
# Without one of these, a sound table would seem faulty.
_CHANGE_THE_READING = {*TableFile.model_fields, "source", "class_names", "example", "repeats", "variables", "models"}


@contextmanager
def all_at_once(asked: bool, space: Callable[[], tuple[dict[str, Any], Paths]]) -> Iterator[None]:
    """`space` gives its content, unchecked."""
    try:
        yield
    except InputError as error:
        if not asked:
            raise
        found = list(error.faults)
        with suppress(InputError):
            found += _of_tasks(*space())
        if len(found := list(dict.fromkeys(found))) == 1:
            raise
        listed = "".join(f"\n- {fault}" for fault in found[:_MOST_LISTED]) + (
            "\n- …" if len(found) > _MOST_LISTED else ""
        )
        raise InputError(f"There are {len(found)} faults.{listed}") from None


def _of_tasks(content: dict[Any, Any], paths: Paths) -> Iterator[str]:
    sections = {plain_key(key): value for key, value in content.items()}
    tasks = sections.pop("tasks", None)
    for name, given in tasks.items() if isinstance(tasks, dict) else ():
        whole = _mended(AnyTask, given)
        if whole is None or (task := whole.root).source == "mimic":
            continue
        found: list[str] = []
        try:
            task, _ = open_models(task, paths)
        except InputError as error:
            found += error.faults
            task = task.model_copy(update={"class_names": [], "labels": [], "classes": None, "external": {}})
        found += _of_table(str(name), task, paths)
        for table, changes in task.external.items():
            try:
                other = elsewhere(task, changes, f"{paths.space}, external table {table}")
                if isinstance(other, NotesTable) and not other.classes:  # the rest are read as the first table decides
                    found += _of_table(table, other, paths)
            except InputError as error:
                found += error.faults
        # What is left needs the whole task, and the other sections as far as they are sound.
        if not found and (space := _mended(Space, sections | {"tasks": {name: given}})):
            try:
                with scratch_folder() as scratch:
                    make_plan(space, paths, scratch)
            except InputError as error:
                found += error.faults
        yield from found


def _mended(model: Any, given: Any) -> Any:
    """Without the keys that are at fault, or None if that leaves too little."""
    while isinstance(given, dict):
        try:
            return model.model_validate(given)
        except ValidationError as error:
            faulty = {key for fault in error.errors() for key in _keys_at(fault)}
        sound = {key: value for key, value in given.items() if plain_key(key) not in faulty}
        given = sound if len(sound) < len(given) and not faulty & _CHANGE_THE_READING else None
    return None


def _keys_at(fault: Any) -> Iterable[Any]:
    """An unknown key, and the one that may have been meant, or else the one under which the fault lies."""
    return fault["loc"][:1] or fault.get("ctx", {}).get("keys", ())


def _of_table(name: str, task: Any, paths: Paths) -> list[str]:
    with refusals_gathered() as found, scratch_folder() as scratch:
        try:
            Sources(paths, scratch).read(name, task)
        except MissingColumns as error:
            rest = _without(task, error.names)
            return [*found, *error.faults, *(_of_table(name, rest, paths) if rest else ())]
        except Exception as error:  # after a refusal, anything may go wrong for that very reason
            if not found and not isinstance(error, InputError):
                raise
            return found or list(getattr(error, "faults", ()))
    return found


def _without(task: Any, columns: Sequence[str]) -> Any:
    """A table of notes, as far as it can be read without these. Any column serves in place of the text."""
    if not isinstance(task, NotesTable) or {task.example, task.time, task.cutoff}.intersection(columns):
        return None
    changes: dict[str, Any] = {
        key: [name for name in getattr(task, key) if name not in columns] for key in ("labels", "subgroups")
    }
    changes |= {key: None for key in ("classes", "id", "evidence") if getattr(task, key) in columns}
    changes |= {key: NONE for key in ("group", "split") if getattr(task, key) in columns}
    task = task.model_copy(update=changes)
    if task.text not in columns:
        return task
    other = next(filter(None, (task.id, task.group, *task.outcome_columns)), None)
    return other and task.model_copy(update={"text": other, "evidence": None, "strip_markup": False})
