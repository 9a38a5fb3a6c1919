"""The keys of a model that a user already has, by its kind."""

import re
from pathlib import PurePath
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from raysweep._util.spelling import suggestion
from raysweep.models.pooled.encoders import ENCODERS
from raysweep.space.base import Section, Several, plain_keys
from raysweep.store.entries import REGRESSION


def not_built_in(name: str) -> str:
    if name.lower() in (REGRESSION, *ENCODERS):
        raise ValueError(f"'{name}' is a built-in model's name, so choose another `name`")
    return name


def _import_path(path: str) -> str:
    if not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", path) or ".py:" in path:
        raise ValueError(f"expected MODULE:NAME, such as models.coder:Coder for models/coder.py, and got '{path}'")
    return path


def _name(given: dict[str, Any], key: str) -> Any:
    name = PurePath(str(given.get(key))).name.rpartition(":")[2].strip(".") or key
    return given.get("name", f"own {name}" if name.lower() in (REGRESSION, *ENCODERS) else name)


class OwnModel(Section):
    name: Annotated[str, AfterValidator(not_built_in)]
    located_by: ClassVar[str]
    """The key that says where it is."""

    @model_validator(mode="before")
    @classmethod
    def _with_a_name(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        given, key = plain_keys(given), next(key for key, kind in MODEL_KINDS.items() if kind is cls)
        return given | {"name": _name(given, key)}

    def __str__(self) -> str:
        return self.name


class ModelChoice(OwnModel):
    """One that follows the protocol `AttentionModel`."""

    model: Annotated[str, AfterValidator(_import_path)]
    weights: str
    linear: bool | None = None
    located_by: ClassVar = "weights"


class _FromTransformers(OwnModel):
    revision: str | None = None
    tokenizer: str | None = None
    max_length: PositiveInt | None = None
    dtype: Literal["float32", "bfloat16"] | None = None


class ClassifierChoice(_FromTransformers):
    """A Hugging Face sequence classifier."""

    classifier: str
    long_notes: Literal["cut", "mean", "max"] = "cut"
    stride: NonNegativeInt = 0
    lowercase: bool | None = None
    function_to_apply: Literal["sigmoid", "softmax"] | None = None
    located_by: ClassVar = "classifier"

    @model_validator(mode="after")
    def _a_stride_has_windows(self) -> "ClassifierChoice":
        if self.stride and self.long_notes == "cut":
            raise ValueError("`stride` is the overlap of windows, so it needs `long_notes: mean` or `max`")
        return self


class PromptedChoice(_FromTransformers):
    """A language model, with a question."""

    llm: str
    prompt: str
    answers: Annotated[Several[str], Field(min_length=2)] = ["no", "yes"]
    units: Literal["sentences", "words"] = "sentences"
    citation_prompt: str | None = None
    chat: bool | None = None
    located_by: ClassVar = "llm"

    @model_validator(mode="after")
    def _the_note_has_one_place(self) -> "PromptedChoice":
        if (places := self.prompt.count("{text}")) != 1:
            raise ValueError(f"the prompt must hold {{text}} once, where the note goes, and holds it {places} times")
        if "{text}" in (self.citation_prompt or ""):
            raise ValueError("`citation_prompt` follows the prompt and its note, so leave {text} out of it")
        return self


class FunctionChoice(OwnModel):
    """A black box: a function from texts to probabilities, or an object with `predict_proba`."""

    function: Annotated[str, AfterValidator(_import_path)]
    units: Literal["sentences", "words"] = "sentences"
    located_by: ClassVar = "function"


MODEL_KINDS: dict[str, type[OwnModel]] = {
    "model": ModelChoice,
    "classifier": ClassifierChoice,
    "llm": PromptedChoice,
    "function": FunctionChoice,
}
"""By the key that names the model."""


def _by_kind(given: Any) -> Any:
    keys = plain_keys(given) if isinstance(given, dict) else {}
    if len(named := [key for key in MODEL_KINDS if key in keys]) != 1:
        hint = next(filter(None, (suggestion(key, MODEL_KINDS) for key in keys if not named)), "")
        raise ValueError(f"expected a mapping with just one of the keys {', '.join(MODEL_KINDS)}.{hint}")
    return MODEL_KINDS[named[0]].model_validate(given)


def _one_for_each_prompt(given: Any) -> Any:
    """A language model's prompts are numbered in its name, unless each is named."""
    entries: list[Any] = []
    for entry in given if isinstance(given, list | tuple) else [given]:
        keys = plain_keys(entry) if isinstance(entry, dict) else {}
        several = "llm" in keys and isinstance(keys.get("prompt"), list) and keys["prompt"]
        entries += [keys | {"prompt": prompt} for prompt in several] if several else [keys or entry]
    names = [_name(entry, "llm") if isinstance(entry, dict) and "llm" in entry else None for entry in entries]
    return [
        entry | {"name": f"{name}, prompt {names[: place + 1].count(name)}"}
        if name and names.count(name) > 1
        else entry
        for place, (entry, name) in enumerate(zip(entries, names, strict=True))
    ]


_AnyModel = Annotated[ModelChoice | ClassifierChoice | PromptedChoice | FunctionChoice, BeforeValidator(_by_kind)]
Models = Annotated[Several[_AnyModel], BeforeValidator(_one_for_each_prompt)]
