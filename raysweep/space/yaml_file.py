"""YAML as users mean it, with errors that name the line."""

from importlib.resources import files
from pathlib import Path
from typing import Any, ClassVar

import yaml

from raysweep.errors import InputError, suggestion

_KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the schema to convert, or a column named `no` or `007` would turn into a number."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [resolver for resolver in resolvers if resolver[0] in _KEPT_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def parse_yaml(content: bytes | str, origin: str) -> Any:
    try:
        return yaml.load(content, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{origin}{line}: this is not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{origin}: this is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{origin}: this is nested too deeply.") from None


def read_yaml(path: Path) -> Any:
    try:
        return parse_yaml(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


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
