"""From a name, a file or a mapping, and `--set` overrides, to a checked space."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from raysweep import limits
from raysweep.errors import InputError
from raysweep.space.base import plain_key
from raysweep.space.schema import Space
from raysweep.space.tasks import NONE, AnyTask
from raysweep.space.yaml_file import find_config, parse_yaml, read_yaml

FRAME, IN_MEMORY = "<data frame>", "<given in memory>"
_OF_THE_MODELS = {"models", "features", "labels", "max_hours", "descriptors", "threshold", "folds", "external", "split"}
_OF_ONE_TABLE = {"folds", "external", "split", "subgroups", "evidence", "explanations", "sheet"}
NO_SPACE = Path("raysweep check")
"""Stands for the space of a user who wrote none."""
Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Paths:
    """Where a space's relative paths start."""

    space: Path
    data: Path | None
    frame: Any = field(default=None, repr=False)
    function: Any = field(default=None, repr=False)
    """A black box that was given in memory."""
    loaded: Any = field(default=None, repr=False)
    """The objects of a Hugging Face model that was given in memory."""
    scores: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Explanations that were given in memory, by name."""
    working: Path = field(default_factory=Path)

    def __post_init__(self) -> None:
        if self.data is not None and not self.data.is_dir():
            raise InputError(f"{self.data}: --data must be a folder, and there is none of this name.")

    def absolute(self) -> dict[str, str | None]:
        folders = {"space": self.space, "data": self.data, "working": self.working}
        return {name: None if path is None else str(path.absolute()) for name, path in folders.items()}

    def about(self, part: str) -> str:
        """Where a fault lies, for a message."""
        return part if self.space == NO_SPACE else f"{self.space}, {part}"

    def locate(self, path: str) -> Path:
        found = (self.data or self.space.parent) / Path(path).expanduser()
        if not found.exists():
            start = "the space file's folder, as no --data was given" if self.space.is_file() else "the working folder"
            start = "--data" if self.data else start
            raise InputError(f"{found}: there is no such file. Paths in {self.space.name} start from {start}.")
        return found

    def table(self, path: str) -> Any:
        return self.frame if path == FRAME and self.frame is not None else self.locate(path)

    def config_places(self, path: str) -> list[Path]:
        """Settings and models may lie beside the space or in the working folder, since --data is often read-only."""
        return [start / Path(path).expanduser() for start in (self.space.parent, self.working, self.data) if start]

    def locate_config(self, path: str) -> Path:
        return next((place for place in self.config_places(path) if place.is_file()), None) or self.locate(path)


def load_space(
    given: str | Mapping[str, Any],
    overrides: Sequence[str] = (),
    *,
    with_frame: bool = False,
    origin: Path = Path("the space"),
) -> tuple[Space, Path]:
    """`with_frame`, a table with no `path` is the caller's data frame. Messages call a mapping `origin`."""
    content, path = space_content(given, overrides, with_frame=with_frame, origin=origin)
    return validated(Space, content, f"{path}{' with --set' if overrides else ''}"), path


def space_content(
    given: str | Mapping[str, Any],
    overrides: Sequence[str],
    *,
    with_frame: bool = False,
    origin: Path = Path("the space"),
) -> tuple[dict[str, Any], Path]:
    """Before its keys are checked."""
    path = find_config(given, "spaces", "space") if isinstance(given, str) else origin
    content = read_yaml(path) if isinstance(given, str) else as_yaml_holds(given)
    if not isinstance(content, dict):
        raise InputError(f"{path}: a space is a mapping with at least the key 'tasks'.")
    content = overridden(content, overrides)
    if isinstance(content.get(tasks := _as_spelt("tasks", content)), dict):
        content[tasks] = {name: task for name, task in content[tasks].items() if task is not None}
        if with_frame:
            framed = {name: task | {"path": FRAME} for name, task in content[tasks].items() if _lacks_table(task)}
            if not framed:
                raise InputError(f"{path}: no task reads the data frame. Leave out the `path` of each that should.")
            content[tasks] |= framed
    return content, path


def as_yaml_holds(given: Any) -> Any:
    if isinstance(given, Mapping):
        return {key: as_yaml_holds(value) for key, value in given.items()}
    if hasattr(given, "tolist"):  # from NumPy or pandas
        given = given.tolist()
    if isinstance(given, list | tuple | range):
        return [*map(as_yaml_holds, given)]
    return str(given) if isinstance(given, PurePath) else given


def _lacks_table(task: Any) -> bool:
    keys = {plain_key(key): value for key, value in task.items()} if isinstance(task, dict) else {"path": None}
    return "path" not in keys and str(keys.get("source", "table")).lower() in ("table", "hourly", "events")


def overridden(content: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {override}: expected KEY=VALUE, such as notes.epochs=2.")
        if key.count(".") >= limits.YAML_DEPTH:
            raise InputError(f"--set: a key may be nested at most {limits.YAML_DEPTH} deep.")
        content = _with_value(content, key.strip().split("."), parse_yaml(value, f"--set {key}"), override)
    return content


def validated(model: type[Model], content: Any, origin: str) -> Model:
    """`content` as a `model`, or one message for its first fault."""
    try:
        return model.model_validate(content)
    except ValidationError as error:
        faults = error.errors()
    raise InputError.of([_in_words(fault, origin) for fault in faults])


def _in_words(fault: Any, origin: str) -> str:
    place = ".".join(map(str, fault["loc"]))
    cause = {
        "missing": "this key is required",
        "model_type": "expected a mapping of keys to values",
        "dict_type": "expected a mapping of names to settings",
        "too_short": "at least one entry is required",
    }.get(fault["type"], fault["msg"].removeprefix("Value error, ").replace("Input should be", "expected"))
    return f"{origin}{f', at {place}' if place else ''}: {cause}{'' if cause[-1] in '.?' else '.'}"


def elsewhere(task: Any, changes: str | Mapping[str, Any], origin: str) -> Any:
    """A task's keys as they apply to another table, whose rows all count as its test set."""
    changes = {"path": changes} if isinstance(changes, str) else {plain_key(key): changes[key] for key in changes}
    if fixed := sorted(changes.keys() & _OF_THE_MODELS):
        raise InputError(f"{origin}: `{fixed[0]}` cannot differ from the task's.")
    if "path" not in changes:
        raise InputError(f"{origin}: it needs a `path`.")
    if getattr(task, "outcomes", None) and "outcomes" not in changes:
        raise InputError(f"{origin}: it needs `outcomes` of its own, as in {{path: …, outcomes: …}}.")
    own = {key: getattr(task, key) for key in task.model_fields_set - _OF_ONE_TABLE - {"models"}}
    if "features" in own:  # such a task is refused without its models
        own["models"] = [model.model_dump(exclude_unset=True) for model in task.models]
    found = validated(AnyTask, own | {"source": task.source} | changes, origin).root
    if not task.own_models:
        return found
    return found.model_copy(update={"models": task.models} | ({"split": NONE} if hasattr(task, "split") else {}))


def _with_value(content: Any, keys: list[str], value: Any, override: str) -> Any:
    """A changed copy, since YAML anchors may share one mapping between tasks."""
    if not keys:
        return value
    if not isinstance(content, dict | None):
        raise InputError(f"--set {override}: what stands above '{keys[0]}' is not a mapping, so set it whole.")
    content = content or {}
    key = _as_spelt(keys[0], content)
    return content | {key: _with_value(content.get(key), keys[1:], value, override)}


def _as_spelt(key: str, content: dict[Any, Any]) -> Any:
    return (
        key if key in content else next((written for written in content if plain_key(written) == plain_key(key)), key)
    )
