"""What every section of a space shares."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from raysweep import limits
from raysweep._util.wording import plain_name, suggestion
from raysweep.errors import InputError

T = TypeVar("T")

_IN_THOUSANDS = re.compile(r"[1-9]\d{0,2}([., ]\d{3})+")
_WITH_COMMA = re.compile(r"\d+,\d+([eE][-+]?\d+)?")
_AMBIGUOUS_COMMA = "this comma could be read in two ways; write decimals with a point, and a list as [0.5, 1]"


class UnevenList(list):
    """Digits with commas that may not all divide them, as in [0,5, 1]. What the list holds can settle that."""

    def __init__(self, items: list[str], after_commas: list[str], place: str) -> None:
        super().__init__(items)
        self._after_commas, self._place = after_commas, place

    def check(self, values: Any) -> None:
        in_thousands = any(len(item) == 3 or (item[0] == "0" and item != "0") for item in self._after_commas)
        if any(isinstance(value, float) or (isinstance(value, int) and in_thousands) for value in values):
            raise self.refusal()

    def refusal(self) -> InputError:
        return InputError(f"{self._place}: {_AMBIGUOUS_COMMA}.")


def plain_key(key: Any) -> str:
    return plain_name(str(key).replace("-", "_"))


def plain_keys(given: dict[Any, Any]) -> dict[str, Any]:
    _distinct([*map(plain_key, given)])
    return {plain_key(key): value for key, value in given.items()}


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, str_min_length=1, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, str):
            raise ValueError(f"expected a mapping of keys to values, such as {{{next(iter(cls.model_fields))}: …}}")
        if not isinstance(given, dict):
            return {} if given is None else given
        if unknown := [key for key in given if plain_key(key) not in cls.model_fields]:
            raise cls._with_other_faults(given, unknown)
        return plain_keys(given)

    @classmethod
    def _with_other_faults(cls, given: dict[Any, Any], unknown: list[Any]) -> ValidationError:
        """A key that is missing only because it is misspelt is no second fault."""
        faults: list[Any] = []
        meant: set[str] = set()
        for key in unknown:
            hint = suggestion(str(key), cls.model_fields)
            meant.update(close := re.findall("'(.*)'", hint))
            cause = f"unknown key '{key}'." + (hint or f" The keys here are {', '.join(cls.model_fields)}.")
            error = PydanticCustomError("unknown_key", "{cause}", {"keys": [plain_key(key), *close], "cause": cause})
            faults.append({"type": error, "loc": (), "input": None})
        try:
            cls.model_validate({key: value for key, value in given.items() if key not in unknown})
        except ValidationError as others:
            for fault in (fault for fault in others.errors() if fault["loc"] and fault["loc"][0] not in meant):
                error = PydanticCustomError(fault["type"], "{cause}", {"cause": fault["msg"]})
                faults.append({"type": error, "loc": fault["loc"], "input": None})
        return ValidationError.from_exception_data(cls.__name__, faults)

    @field_validator("*", mode="wrap")
    @classmethod
    def _as_people_write(cls, given: Any, read: Callable[[Any], Any], about: ValidationInfo) -> Any:
        """Thousands marks in a count; and, where the value fails as it is, decimal commas and capitals."""
        if isinstance(given, UnevenList):
            try:
                given.check(value := read(given))
            except ValidationError:
                raise given.refusal() from None  # as for the 0 of [0,5] where all must be positive
            return value
        in_thousands = isinstance(given, str) and _IN_THOUSANDS.fullmatch(given)
        with suppress(ValidationError):
            if in_thousands and type(count := read(re.sub(r"\D", "", given))) is int:
                usual = cls.model_fields[str(about.field_name)].default
                if given.count(".") == 1 and not (isinstance(usual, int) and usual >= 1000):
                    raise ValueError("this point could mark thousands or decimals; write the number with no mark")
                return count
        try:
            return read(given)
        except ValidationError as error:
            try:
                value = read([*map(_respelt, given)] if isinstance(given, list) else _respelt(given))
            except ValidationError:
                raise error from None
        texts = [text for text in (given if isinstance(given, list) else [given]) if isinstance(text, str)]
        if any(
            "," in text and (_IN_THOUSANDS.fullmatch(text) or (text is given and isinstance(value, list)))
            for text in texts
        ):
            raise ValueError(_AMBIGUOUS_COMMA)
        return value


def _respelt(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    return given.replace(",", ".") if _WITH_COMMA.fullmatch(given) else given.lower()


def _as_list(given: Any) -> Any:
    if isinstance(given, list | tuple) and len(given) > limits.LIST_LENGTH:
        raise ValueError(f"a list may have at most {limits.LIST_LENGTH:,} entries, and this has {len(given):,}")
    return given if isinstance(given, list | tuple) else [given]


def _distinct(values: list[T]) -> list[T]:
    seen: set[str] = set()
    for value in values:
        if repr(value) in seen:
            raise ValueError(f"{value} is listed twice")
        seen.add(repr(value))
    return values


# A single value stands for a list of one.
Several = Annotated[list[T], BeforeValidator(_as_list), AfterValidator(_distinct)]
Some = Annotated[list[T], BeforeValidator(_as_list), Field(min_length=1), AfterValidator(_distinct)]
Named = Annotated[dict[str, T], Field(min_length=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


def known_name(name: str, known: Collection[str]) -> str:
    if name.lower() not in known:
        hint = " A list goes in square brackets." if re.search("[,; ]", name) else suggestion(name, known)
        raise ValueError(f"'{name}' is not one of {', '.join(known)}.{hint}")
    return name.lower()


def one_of(known: Collection[str]) -> AfterValidator:
    return AfterValidator(lambda name: known_name(name, known))
