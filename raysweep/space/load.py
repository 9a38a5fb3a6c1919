"""From a name or file, and `--set` overrides, to a checked space."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from raysweep import limits
from raysweep.errors import InputError
from raysweep.space.base import plain_key
from raysweep.space.schema import Space
from raysweep.space.yaml_file import find_config, parse_yaml, read_yaml

Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Paths:
    """Where a space's relative paths start."""

    space: Path
    data: Path | None

    def __post_init__(self) -> None:
        if self.data is not None and not self.data.is_dir():
            raise InputError(f"{self.data}: --data must be a folder, and there is none of this name.")

    def locate(self, path: str) -> Path:
        found = (self.data or self.space.parent) / Path(path).expanduser()
        if not found.exists():
            start = "--data" if self.data else "the space file's folder, as no --data was given"
            raise InputError(f"{found}: there is no such file. Paths in {self.space.name} start from {start}.")
        return found

    def config_places(self, path: str) -> list[Path]:
        """Settings and models may lie beside the space or in the working folder, since --data is often read-only."""
        return [start / Path(path).expanduser() for start in (self.space.parent, Path(), self.data) if start]

    def locate_config(self, path: str) -> Path:
        return next((place for place in self.config_places(path) if place.is_file()), None) or self.locate(path)


def load_space(name: str, overrides: Sequence[str] = ()) -> tuple[Space, Path]:
    path = find_config(name, "spaces", "space")
    content = read_yaml(path)
    if not isinstance(content, dict):
        raise InputError(f"{path}: a space is a mapping with at least the key 'tasks'.")
    content = overridden(content, overrides)
    if isinstance(content.get(tasks := _as_spelt("tasks", content)), dict):
        content[tasks] = {name: task for name, task in content[tasks].items() if task is not None}
    return validated(Space, content, f"{path}{' with --set' if overrides else ''}"), path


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
    return key if key in content else next((own for own in content if plain_key(own) == plain_key(key)), key)
