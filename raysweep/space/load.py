"""From a name, a YAML file or a mapping, and `--set` overrides, to a checked space; and where its paths start."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from itertools import chain, pairwise
from pathlib import Path, PurePath
from typing import Any, ClassVar, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from raysweep import limits
from raysweep._util.wording import suggestion
from raysweep.errors import InputError
from raysweep.space.base import UnevenList, plain_key
from raysweep.space.schema import Space
from raysweep.space.tasks import NONE, AnyTask
from raysweep.store.entries import ImportedEntry

_KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")
_ADVICE = {
    r"'\t'": " Use spaces in place of tabs.",
    "mapping values": " Check the indentation here. A title or a remark above must start with #.",
    "escape": " Put a Windows path in single quotes, or in none.",
}
_TOO_DEEP = f"values may be nested at most {limits.YAML_DEPTH} deep"
_TOO_MANY = f"with its aliases written out, a file may hold at most {limits.YAML_VALUES:,} values"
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
    earlier: Callable[[], Sequence[ImportedEntry]] = field(default=tuple, repr=False, compare=False)
    """The models from elsewhere that the results folder has seen, the latest first."""
    working: Path = field(default_factory=Path)
    read: dict[str, None] = field(default_factory=dict, repr=False, compare=False)
    """Each place that has been looked in, in order."""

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
        place = (self.data or self.space.parent) / Path(path).expanduser()
        self.read[str(place.absolute())] = None
        if not place.exists():
            start = "the space file's folder, as no --data was given" if self.space.is_file() else "the working folder"
            start = "--data" if self.data else start
            raise InputError(f"{place}: there is no such file. Paths in {self.space.name} start from {start}.")
        return place

    def table(self, path: str) -> Any:
        return self.frame if path == FRAME and self.frame is not None else self.locate(path)

    def config_places(self, path: str) -> list[Path]:
        """Settings and models may lie beside the space or in the working folder, since --data is often read-only."""
        places = [start / Path(path).expanduser() for start in (self.space.parent, self.working, self.data) if start]
        self.read.update(dict.fromkeys(str(place.absolute()) for place in places if path))
        return places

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
    path = _find_space(given) if isinstance(given, str) else origin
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


def _find_space(name: str) -> Path:
    """A built-in one by its name, or the user's own by its path."""
    known = built_in("spaces")
    path = known.get(name, Path(name).expanduser())
    if not path.is_file():
        raise InputError(
            f"{path}: there is no such file, and no built-in space of that name.{suggestion(name, known)} "
            f"The built-in ones are {', '.join(known)}."
        )
    return path


def built_in(folder: str) -> dict[str, Path]:
    """The YAML files that ship in one folder of `configs/`, by name."""
    return {path.stem: path for path in sorted(Path(str(files("raysweep") / "configs" / folder)).glob("*.yaml"))}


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
        content = _with_value(content, key.strip().split("."), _parse_yaml(value, f"--set {key}"), override)
    return content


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
    if key in content:
        return key
    return next((written for written in content if plain_key(written) == plain_key(key)), key)


def validated(model: type[Model], content: Any, origin: str) -> Model:
    """`content` as a `model`, or a message for each fault."""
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
    kept = {key: getattr(task, key) for key in task.model_fields_set - _OF_ONE_TABLE - {"models"}}
    if "features" in kept:  # such a task is refused without its models
        kept["models"] = [model.model_dump(exclude_unset=True) for model in task.models]
    other = validated(AnyTask, kept | {"source": task.source} | changes, origin).root
    if not task.own_models:
        return other
    return other.model_copy(update={"models": task.models} | ({"split": NONE} if hasattr(task, "split") else {}))


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as stream:
            content = stream.read(limits.YAML_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if len(content) > limits.YAML_BYTES:
        raise InputError(f"{path}: a YAML file may have at most {limits.YAML_BYTES:,} bytes. Is this the right file?")
    return _parse_yaml(content, str(path))


def _parse_yaml(content: bytes | str, origin: str) -> Any:
    try:
        loader = _TextLoader(content)
        loader.origin = origin
        return loader.get_single_data()
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = next((advice for fault, advice in _ADVICE.items() if fault in str(error.problem)), "")
        raise InputError(f"{origin}{line}: this is not valid YAML: {error.problem}.{hint}") from None
    except yaml.YAMLError:
        raise InputError(f"{origin}: this is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, KeyError, AttributeError):
        raise InputError(f"{origin}: a value does not fit the !!tag before it. Leave tags out.") from None


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the schema to convert, or a column named `no` or `007` would turn into a number."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [resolver for resolver in resolvers if resolver[0] in _KEPT_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    _depth, origin = 0, ""

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Each node learns its `extent`: its depth and its number of values, with aliases written out."""
        mark = self.peek_event().start_mark
        self._depth += 1
        if self._depth > limits.YAML_DEPTH:
            raise self._refusal(_TOO_DEEP, mark)
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if not hasattr(node, "extent"):
            inner = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
            extents = [] if isinstance(node, yaml.ScalarNode) else [child.extent for child in inner]
            if node.end_mark is None:  # an alias within its own anchor
                raise self._refusal(_TOO_DEEP, mark)
            node.extent = 1 + max((depth for depth, _ in extents), default=0), 1 + sum(size for _, size in extents)
        if self._depth + node.extent[0] > limits.YAML_DEPTH:
            raise self._refusal(_TOO_DEEP, mark)
        if node.extent[1] > limits.YAML_VALUES:
            raise self._refusal(_TOO_MANY, mark)
        return node

    def _refusal(self, cause: str, mark: yaml.Mark) -> InputError:
        return InputError(f"{self.origin}, line {mark.line + 1}: {cause}.")

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_list(self, node: yaml.SequenceNode) -> list[Any]:
        items = self.construct_sequence(node, deep=True)
        if node.flow_style and (doubtful := _after_doubtful_commas(node.value)):
            return UnevenList(items, doubtful, f"{self.origin}, line {node.start_mark.line + 1}")
        return items


_TextLoader.add_constructor("tag:yaml.org,2002:seq", _TextLoader.construct_list)


def _after_doubtful_commas(items: list[yaml.Node]) -> list[str]:
    """As in [0,5, 1], where only some commas lack a space, or in [0,001]."""
    if len(items) < 2 or not all(isinstance(item, yaml.ScalarNode) and item.value.isdecimal() for item in items):
        return []
    tight = [after.value for before, after in pairwise(items) if after.start_mark.index == before.end_mark.index + 1]
    is_doubtful = len(tight) < len(items) - 1 or any(len(item) > 1 and item[0] == "0" for item in tight)
    return tight if is_doubtful else []


Overrides = Sequence[str] | Mapping[str, Any] | None


def as_assignments(overrides: Overrides) -> Sequence[str]:
    """As `--set` takes them."""
    if isinstance(overrides, Mapping):
        return [line for key, value in overrides.items() for line in _assignments(key, as_yaml_holds(value))]
    return [overrides] if isinstance(overrides, str) else overrides or ()


def _assignments(key: str, value: Any) -> list[str]:
    """A dict within a dict changes those keys of a section, and leaves its others."""
    if isinstance(value, dict) and value and all(str(inner).isidentifier() for inner in value):
        return [line for inner, its in value.items() for line in _assignments(f"{key}.{inner}", its)]
    return [f"{key}={json.dumps(value, ensure_ascii=False)}"]
