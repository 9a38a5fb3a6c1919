"""YAML as users mean it, with errors that name the line."""

from importlib.resources import files
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, ClassVar

import yaml

from raysweep import limits
from raysweep._util.spelling import suggestion
from raysweep.errors import InputError
from raysweep.space.base import UnevenList

_KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")
_ADVICE = {
    r"'\t'": " Use spaces in place of tabs.",
    "mapping values": " Check the indentation here. A title or a remark above must start with #.",
    "escape": " Put a Windows path in single quotes, or in none.",
}
_TOO_DEEP = f"values may be nested at most {limits.YAML_DEPTH} deep"


class _Refused(Exception):
    """Valid YAML that is not taken. Its arguments are the cause and the place."""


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
            raise _Refused(_TOO_DEEP, mark)
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if not hasattr(node, "extent"):
            inner = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
            extents = [] if isinstance(node, yaml.ScalarNode) else [child.extent for child in inner]
            if node.end_mark is None:  # an alias within its own anchor
                raise _Refused(_TOO_DEEP, mark)
            node.extent = 1 + max((depth for depth, _ in extents), default=0), 1 + sum(size for _, size in extents)
        if self._depth + node.extent[0] > limits.YAML_DEPTH:
            raise _Refused(_TOO_DEEP, mark)
        if node.extent[1] > limits.YAML_VALUES:
            raise _Refused(f"with its aliases written out, a file may hold at most {limits.YAML_VALUES:,} values", mark)
        return node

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
    return tight * (len(tight) < len(items) - 1 or any(len(item) > 1 and item[0] == "0" for item in tight))


def parse_yaml(content: bytes | str, origin: str) -> Any:
    try:
        loader = _TextLoader(content)
        loader.origin = origin
        return loader.get_single_data()
    except _Refused as refusal:
        raise InputError(f"{origin}, line {refusal.args[1].line + 1}: {refusal.args[0]}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = next((advice for fault, advice in _ADVICE.items() if fault in str(error.problem)), "")
        raise InputError(f"{origin}{line}: this is not valid YAML: {error.problem}.{hint}") from None
    except yaml.YAMLError:
        raise InputError(f"{origin}: this is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, KeyError, AttributeError):
        raise InputError(f"{origin}: a value does not fit the !!tag before it. Leave tags out.") from None


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as stream:
            content = stream.read(limits.YAML_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if len(content) > limits.YAML_BYTES:
        raise InputError(f"{path}: a YAML file may have at most {limits.YAML_BYTES:,} bytes. Is this the right file?")
    return parse_yaml(content, str(path))


def built_in(folder: str) -> dict[str, Path]:
    """The YAML files that ship in one folder of `configs/`, by name."""
    return {path.stem: path for path in sorted(Path(str(files("raysweep") / "configs" / folder)).glob("*.yaml"))}


def find_config(name: str, folder: str, noun: str, beside: Path = Path()) -> Path:
    """A built-in file by its name, or the user's own by its path."""
    known = built_in(folder)
    path = known.get(name, beside / Path(name).expanduser())
    if not path.is_file():
        raise InputError(
            f"{path}: there is no such file, and no built-in {noun} of that name.{suggestion(name, known)} "
            f"The built-in ones are {', '.join(known)}."
        )
    return path
