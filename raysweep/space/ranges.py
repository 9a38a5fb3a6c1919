"""The keys of a search: the values that each setting may take, and how many to try."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveInt, TypeAdapter, ValidationError, model_validator

from raysweep._util.spelling import suggestion
from raysweep.space.base import Section, Seed, Some, UnevenList


class Range(Section):
    low: float
    high: float
    log: bool | None = None

    @model_validator(mode="after")
    def _is_a_range(self) -> "Range":
        if self.low >= self.high:
            raise ValueError("`low` must be under `high`")
        if self.log and self.low <= 0:
            raise ValueError("a log scale needs `low` above 0")
        return self


def _range_or_choices(given: Any) -> Any:
    if isinstance(given, UnevenList):
        raise given.refusal()
    return Range.model_validate(given) if isinstance(given, dict) else TypeAdapter(Some[float]).validate_python(given)


class Search(Section):
    trials: Annotated[int, Field(ge=2, le=10_000)] = 20
    ranges: Annotated[
        dict[str, Annotated[Range | list[float], BeforeValidator(_range_or_choices)]], Field(min_length=1)
    ]
    parallel: PositiveInt = 4
    seed: Seed = 0

    def distributions(self, kinds: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        """Each range as `choices`, or as `low`, `high` and `log`, in the type that `kinds` gives its key."""
        found: dict[str, dict[str, Any]] = {}
        for key, values in self.ranges.items():
            if key not in kinds:
                raise ValueError(f"'{key}' cannot be searched.{suggestion(key, kinds)} These can: {', '.join(kinds)}.")
            typed = TypeAdapter(kinds[key]).validate_python
            try:
                if isinstance(values, Range):
                    log = values.low > 0 if values.log is None else values.log
                    found[key] = {"low": typed(values.low), "high": typed(values.high), "log": log}
                else:
                    found[key] = {"choices": [typed(value) for value in values]}
            except ValidationError as error:
                cause = error.errors()[0]["msg"].replace("Input should be", "expected")
                raise ValueError(f"in the range of '{key}', {cause}") from None
        return found


class HalvingSearch(Search):
    """A search on one score, by which weak trials can be stopped."""

    grace_epochs: PositiveInt = 1
    reduction: Annotated[int, Field(ge=2)] = 3
