"""What every section of a space shares."""

from collections.abc import Collection
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from raysweep.errors import suggestion

T = TypeVar("T")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, str_min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return {} if given is None else given
        for key in given:
            if key not in cls.model_fields:
                hint = suggestion(str(key), cls.model_fields) or f" The keys here are {', '.join(cls.model_fields)}."
                raise ValueError(f"unknown key '{key}'.{hint}")
        return given


def _as_list(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


def _distinct(values: list[T]) -> list[T]:
    for place, value in enumerate(values):
        if value in values[:place]:
            raise ValueError(f"{value} is listed twice")
    return values


# A single value stands for a list of one.
Several = Annotated[list[T], BeforeValidator(_as_list), Field(max_length=10_000), AfterValidator(_distinct)]
Some = Annotated[list[T], BeforeValidator(_as_list), Field(min_length=1, max_length=10_000), AfterValidator(_distinct)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


def known_name(name: str, known: Collection[str]) -> str:
    if name.lower() not in known:
        raise ValueError(f"'{name}' is not one of {', '.join(known)}.{suggestion(name, known)}")
    return name.lower()


def one_of(known: Collection[str]) -> AfterValidator:
    return AfterValidator(lambda name: known_name(name, known))
