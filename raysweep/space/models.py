"""A task's `models`. Each family declares its own keys."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import PurePath
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, SerializeAsAny, model_validator

from raysweep._util.wording import suggestion
from raysweep.models.pooled.encoders import ENCODERS
from raysweep.space.base import Section, Several, Some, plain_keys
from raysweep.store.entries import REGRESSION


def not_built_in(name: str) -> str:
    if name.lower() in (REGRESSION, *ENCODERS):
        raise ValueError(f"'{name}' is a built-in model's name, so choose another `name`")
    return name


def _import_path(path: str) -> str:
    if not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", path) or ".py:" in path:
        raise ValueError(f"expected MODULE:NAME, such as models.coder:Coder for models/coder.py, and got '{path}'")
    return path


ImportPath = Annotated[str, AfterValidator(_import_path)]


class OwnModel(Section):
    name: Annotated[str, AfterValidator(not_built_in)]
    named_by: ClassVar[str]
    """The key that tells its family."""
    located_by: ClassVar[str] = ""
    """The key that says where it is, if that is another."""

    @model_validator(mode="before")
    @classmethod
    def _with_a_name(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        keys = plain_keys(given)
        return keys | {"name": cls.name_in(keys)}

    @classmethod
    def name_in(cls, given: Mapping[str, Any]) -> Any:
        name = cls.default_name(given)
        return given.get("name", f"own {name}" if name.lower() in (REGRESSION, *ENCODERS) else name)

    @classmethod
    def default_name(cls, given: Mapping[str, Any]) -> str:
        return PurePath(str(given.get(cls.named_by))).name.rpartition(":")[2].strip(".") or cls.named_by

    @property
    def place_key(self) -> str:
        return self.located_by or self.named_by

    def __str__(self) -> str:
        return self.name


def model_keys(form: str) -> dict[str, type[OwnModel]]:
    """Of each family whose models a user may bring to such a task, by the key that tells it."""
    from raysweep.families import FAMILIES  # they import the space's other sections

    declared = (family.keys for family in FAMILIES.values() if family.form == form)
    return {keys.named_by: keys for keys in declared if keys and issubclass(keys, OwnModel)}


def _by_family(form: str, given: Any) -> Any:
    keys, known = plain_keys(given) if isinstance(given, dict) else {}, model_keys(form)
    if len(named := [key for key in known if key in keys]) != 1:
        hint = next(filter(None, (suggestion(key, known) for key in keys if not named)), "")
        raise ValueError(f"expected a mapping with just one of the keys {', '.join(known)}.{hint}")
    return known[named[0]].model_validate(given)


def _one_for_each_prompt(given: Any) -> Any:
    """A language model's prompts are numbered in its name, unless each is named."""
    entries: list[Any] = []
    names: list[Any] = []
    for entry in given if isinstance(given, list | tuple) else [given]:
        keys = plain_keys(entry) if isinstance(entry, dict) else {}
        kinds = (kind for key, kind in model_keys("notes").items() if key in keys and "prompt" in kind.model_fields)
        kind = next(kinds, None)
        several = keys["prompt"] if kind and isinstance(keys.get("prompt"), list) else []
        entries += [keys | {"prompt": prompt} for prompt in several] if several else [keys or entry]
        names += [kind and kind.name_in(keys)] * (len(entries) - len(names))
    for place, name in enumerate(names):
        if name and names.count(name) > 1:
            entries[place] |= {"name": f"{name}, prompt {names[: place + 1].count(name)}"}
    return entries


def _each_named_once(models: list[OwnModel]) -> list[OwnModel]:
    if len({model.name for model in models}) < len(models):
        raise ValueError("two models need a different `name` each")
    return models


_NAMED = BeforeValidator(_one_for_each_prompt), AfterValidator(_each_named_once)
_Any = SerializeAsAny[OwnModel]
NotesModels = Annotated[Several[Annotated[_Any, BeforeValidator(partial(_by_family, "notes"))]], *_NAMED]
ModelsOfColumns = Annotated[Some[Annotated[_Any, BeforeValidator(partial(_by_family, "columns"))]], *_NAMED]
ModelsOfVisits = Annotated[Some[Annotated[_Any, BeforeValidator(partial(_by_family, "visits"))]], *_NAMED]
ModelsOfSeries = Annotated[Several[Annotated[_Any, BeforeValidator(partial(_by_family, "series"))]], *_NAMED]
