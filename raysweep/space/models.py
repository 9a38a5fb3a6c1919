"""The keys of a model that a user already has, by its kind."""

import re
from pathlib import PurePath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, PositiveInt, model_validator

from raysweep._util.spelling import suggestion
from raysweep.models.pooled.encoders import ENCODERS
from raysweep.space.base import Section, plain_keys
from raysweep.store.entries import REGRESSION


def not_built_in(name: str) -> str:
    if name.lower() in (REGRESSION, *ENCODERS):
        raise ValueError(f"'{name}' is a built-in model's name, so choose another `name`")
    return name


def _import_path(path: str) -> str:
    if not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", path) or ".py:" in path:
        raise ValueError(f"expected MODULE:NAME, such as models.coder:Coder for models/coder.py, and got '{path}'")
    return path


class OwnModel(Section):
    name: Annotated[str, AfterValidator(not_built_in)]

    @model_validator(mode="before")
    @classmethod
    def _with_a_name(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        given, key = plain_keys(given), next(key for key, kind in MODEL_KINDS.items() if kind is cls)
        name = PurePath(str(given.get(key))).name.rpartition(":")[2].strip(".") or key
        return {"name": f"own {name}" if name.lower() in (REGRESSION, *ENCODERS) else name} | given

    def __str__(self) -> str:
        return self.name


class ModelChoice(OwnModel):
    """One that follows the protocol `AttentionModel`."""

    model: Annotated[str, AfterValidator(_import_path)]
    weights: str
    linear: bool | None = None


class ClassifierChoice(OwnModel):
    """A Hugging Face sequence classifier."""

    classifier: str
    revision: str | None = None
    tokenizer: str | None = None
    max_length: PositiveInt | None = None
    long_notes: Literal["cut", "mean", "max"] = "cut"
    lowercase: bool | None = None


MODEL_KINDS: dict[str, type[OwnModel]] = {"model": ModelChoice, "classifier": ClassifierChoice}
"""By the key that names the model."""


def _by_kind(given: Any) -> Any:
    keys = plain_keys(given) if isinstance(given, dict) else {}
    if len(named := [key for key in MODEL_KINDS if key in keys]) != 1:
        hint = next(filter(None, (suggestion(key, MODEL_KINDS) for key in keys if not named)), "")
        raise ValueError(f"expected a mapping with just one of the keys {', '.join(MODEL_KINDS)}.{hint}")
    return MODEL_KINDS[named[0]].model_validate(given)


AnyModel = Annotated[ModelChoice | ClassifierChoice, BeforeValidator(_by_kind)]
