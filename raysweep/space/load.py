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
from raysweep.space.yaml_file import find_config, parse_yaml, read_yaml

_FRAME = "<data frame>"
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

    def __post_init__(self) -> None:
        if self.data is not None and not self.data.is_dir():
            raise InputError(f"{self.data}: --data must be a folder, and there is none of this name.")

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
        return self.frame if path == _FRAME and self.frame is not None else self.locate(path)

    def config_places(self, path: str) -> list[Path]:
        """Settings and models may lie beside the space or in the working folder, since --data is often read-only."""
        return [start / Path(path).expanduser() for start in (self.space.parent, Path(), self.data) if start]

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
    path = find_config(given, "spaces", "space") if isinstance(given, str) else origin
    content = read_yaml(path) if isinstance(given, str) else _as_yaml_holds(given)
    if not isinstance(content, dict):
        raise InputError(f"{path}: a space is a mapping with at least the key 'tasks'.")
    content = overridden(content, overrides)
    if isinstance(content.get(tasks := _as_spelt("tasks", content)), dict):
        content[tasks] = {name: task for name, task in content[tasks].items() if task is not None}
        if with_frame:
            framed = {name: task | {"path": _FRAME} for name, task in content[tasks].items() if _lacks_table(task)}
            if not framed:
                raise InputError(f"{path}: no task reads the data frame. Leave out the `path` of each that should.")
            content[tasks] |= framed
    return validated(Space, content, f"{path}{' with --set' if overrides else ''}"), path


def _as_yaml_holds(given: Any) -> Any:
    if isinstance(given, Mapping):
        return {key: _as_yaml_holds(value) for key, value in given.items()}
    if hasattr(given, "tolist"):  # from NumPy or pandas
        given = given.tolist()
    if isinstance(given, list | tuple | range):
        return [*map(_as_yaml_holds, given)]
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
        fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"]))
    cause = {
        "missing": "this key is required",
        "model_type": "expected a mapping of keys to values",
        "dict_type": "expected a mapping of names to settings",
        "too_short": "at least one entry is required",
    }.get(fault["type"], fault["msg"].removeprefix("Value error, ").replace("Input should be", "expected"))
    raise InputError(f"{origin}{f', at {place}' if place else ''}: {cause}{'' if cause[-1] in '.?' else '.'}")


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
